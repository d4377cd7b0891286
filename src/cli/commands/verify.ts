import type { SeriesVerification, VerifiedExport } from '../../maintain/report.js';
import type { Report } from '../../rotator.js';
import { formatSize, plural, printable, withSubject } from '../../text.js';
import type { Invocation } from '../invocation.js';
import { conclude, openRotator, reportOfFailure } from '../maintenance.js';
import { print, printJson, style } from '../output.js';
import { ProgressDisplay } from '../progress.js';

function exportLine({ name, location, result, documents, bytes, reason }: VerifiedExport): string {
  const detail =
    result === 'ok'
      ? `${plural(documents!, 'document')}, ${formatSize(bytes!)}`
      : withSubject(location, reason ?? location);
  return `${style(result === 'ok' ? 'green' : 'red', result.padEnd(7))}  ${printable(`${name}: ${detail}`)}`;
}

export async function verify(invocation: Invocation): Promise<number> {
  const { PERIOD, json } = invocation.args;
  const progress = new ProgressDisplay();
  const rotator = await openRotator(invocation, { onProgress: progress.show });
  const report = await rotator
    .verify(PERIOD)
    .catch(reportOfFailure<Report<SeriesVerification>>)
    .finally(() => progress.stop());
  const { series } = report;
  const lines = series.flatMap(({ db, exports, notes }) =>
    [...exports.map(exportLine), ...notes.map(printable)].map((line) =>
      db === undefined ? line : `${printable(db)}: ${line}`,
    ),
  );
  if (json) await printJson(report);
  else if (lines.length > 0) await print(...lines);
  return conclude(series, false);
}
