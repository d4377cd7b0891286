import { refile, type Filed } from '../../../series/moves/refile.js';
import type { Series } from '../../../series/series.js';
import { plural } from '../../../text.js';
import type { RefileStep, UnfiledStep } from '../facts.js';
import { expiredFilter, windowStart } from '../retention.js';
import { readScattered } from '../strays.js';

export function describeFiled({ archived, unfiled }: Filed): string {
  return `${plural(archived, 'document')} moved to archives${unfiled > 0 ? `, ${unfiled} to the unfiled` : ''}`;
}

export async function refileArchive(
  series: Series,
  step: RefileStep,
  rate?: number,
): Promise<string> {
  const { archive, open, total, scattered } = step;
  const filter = series.time.outside(archive.period, open);
  const rules = { closedUntil: open.start, rate, total, scattered };
  return describeFiled(await refile(series, archive, filter, rules));
}

/** Moves unfiled documents to the archives of their periods. Strays from before `until` stay together. */
export async function refileUnfiled(
  series: Series,
  { source, range, held }: UnfiledStep,
  rate?: number,
  { until = range.end, lenient = false } = {},
): Promise<string> {
  const filter = expiredFilter(series.time, range, held);
  const scattered = await readScattered(series, source, filter, until);
  const rules = { closedUntil: range.end, rate, lenient, scattered };
  return describeFiled(await refile(series, source, filter, rules));
}

/** Expired unfiled documents become an archive, to be exported and dropped like any other. */
export async function expireUnfiled(
  series: Series,
  step: UnfiledStep,
  rate?: number,
): Promise<string> {
  // Only retention by age is sure to drop an archive of strays whole.
  const until = windowStart(series, await series.now()) ?? -Infinity;
  return refileUnfiled(series, step, rate, { until, lenient: true });
}
