import { record } from '../maintain/job.js';
import type { SeriesMaintainer } from '../maintain/maintainer.js';
import { overlaps } from '../model/period.js';
import { findCollection } from '../mongo/collections.js';
import { windowStart } from '../policies/rotate/retention.js';
import { recordRotation } from '../policies/rotate/settings.js';
import { PassError } from '../rotator.js';
import { appendHistory } from '../series/history.js';
import { heldPeriods } from '../series/holds.js';
import { withLease } from '../series/leases.js';
import { isRotating, type AnySeries } from '../series/series.js';
import { readRepairedState, repairState } from '../series/state-backup.js';
import { plural } from '../text.js';
import { importSources, type ImportOptions } from './import.js';
import type { Source } from './replay.js';
import type { ImportResult } from './sink.js';

export interface ImportReport extends Omit<ImportResult, 'collections'> {
  collections: Record<string, number>;
  notes: string[];
}

async function warnOfRetention(
  series: AnySeries,
  { collections }: ImportResult,
): Promise<string[]> {
  if (!isRotating(series)) return [];
  const now = await series.now();
  const cutoff = windowStart(series, now) ?? -Infinity;
  const held = heldPeriods(series.calendar, await readRepairedState(series), now);
  const expired = [...collections]
    .filter(
      ([, { period }]) =>
        period && period.end <= cutoff && !held.some((range) => overlaps(range, period)),
    )
    .map(([name]) => name);
  if (expired.length === 0) return [];
  return [
    `Already past retention, and so dropped at the next pass unless held with "mongo-rotate hold": ${expired.sort().join(', ')}.`,
  ];
}

/** Records a rotating series' settings, or creates any other's collection as its policy has it. */
async function prepareSeries(
  maintainer: SeriesMaintainer,
  { series, settings }: Awaited<ReturnType<SeriesMaintainer['open']>>,
): Promise<void> {
  const { db, name } = series;
  if (isRotating(series)) {
    await withLease(series, 'edit', async (lease) => {
      await repairState({ db, name });
      // Readers learn the period and the time field from the state.
      for (const step of recordRotation(
        series.config,
        settings,
        await readRepairedState({ db, name }),
      ))
        await record(step, lease);
    });
  } else if (!(await findCollection(db, name))) {
    const created = await maintainer.pass({ prune: true });
    if (created.error) throw new PassError({ series: [created] });
  }
}

/** Prepares the series, imports, and leaves a record of it. */
export async function importInto(
  maintainer: SeriesMaintainer,
  sources: Source[],
  options: ImportOptions,
): Promise<ImportReport> {
  const opened = await maintainer.open({ writes: !options.dryRun });
  const { series } = opened;
  const { db, name } = series;
  // Settings under which no line could be read are not recorded, so the next try may give others.
  let preparing: Promise<void> | undefined;
  const prepare = options.dryRun
    ? undefined
    : () => (preparing ??= prepareSeries(maintainer, opened));
  const result = await importSources(series, sources, { ...options, prepare });
  if (!options.dryRun && result.imported > 0) {
    const detail = `import ${name}: ${plural(result.imported, 'document')} from ${plural(sources.length, 'file')}`;
    await appendHistory(
      { db, name },
      { at: new Date(await series.now()), action: 'import', detail },
    );
  }
  const counts = [...result.collections].map(
    ([collection, { documents }]) => [collection, documents] as const,
  );
  return {
    ...result,
    collections: Object.fromEntries(counts.sort()),
    notes: await warnOfRetention(series, result),
  };
}
