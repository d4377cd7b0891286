import { RotateError } from '../../errors.js';
import { exportsWithin, listExports, noExportOf, type ListedExport } from '../../export/list.js';
import { inspectExport, openStore } from '../../export/stores/open.js';
import { verify } from '../../export/verify.js';
import type { SeriesMaintainer } from '../../maintain/maintainer.js';
import type { SeriesVerification, VerifiedExport } from '../../maintain/report.js';
import { periodsLacking } from '../../model/period.js';
import { retryOnLayoutChange, toFailure, toRotateError } from '../../mongo/errors.js';
import { asRotating, isRotating, type Series } from '../../series/series.js';
import { listNames } from '../../text.js';

/** Undefined if it has expired meanwhile. */
async function verifyOne(
  series: Series,
  { name, period, place }: ListedExport,
): Promise<VerifiedExport | undefined> {
  const about = { name, period: period.key, location: place.location };
  try {
    const { count, bytes } = await retryOnLayoutChange(() => verify(series, place));
    return { ...about, result: 'ok', documents: count, bytes };
  } catch (error) {
    // A store that cannot be reached says nothing about the export.
    if (!(error instanceof RotateError) || error.code !== 'EXPORT') throw error;
    if (!(await listExports(series)).some((other) => other.name === name)) return undefined;
    const { missing } = await inspectExport(series, place.location);
    if (missing && !(await place.isTaken())) return { ...about, result: 'missing' };
    return { ...about, result: 'damaged', reason: toRotateError(error.cause ?? error).message };
  }
}

async function verifyInto(
  report: SeriesVerification,
  series: Series,
  text?: string,
): Promise<void> {
  const { name, config, calendar } = series;
  const range = text === undefined ? undefined : calendar.withAllUnits().readRange(text);
  const all = await listExports(series);
  const chosen = range ? exportsWithin(all, range) : all;
  if (range && chosen.length === 0) {
    await openStore(series);
    throw new RotateError('EXPORT', noExportOf(series, range, all));
  }
  const gaps = range ? periodsLacking(range, chosen) : [];
  if (gaps.length > 0) report.notes.push(`There is no export of ${listNames(gaps)}.`);
  if (chosen.length === 0)
    report.notes.push(`"${name}" has no ${config.exportTo ? 'exports' : 'exportTo'}.`);

  for (const listed of chosen) {
    const verified = await verifyOne(series, listed);
    if (verified) report.exports.push(verified);
  }
  const faults = (['missing', 'damaged'] as const).flatMap((fault) => {
    const names = report.exports.filter(({ result }) => result === fault).map(({ name }) => name);
    if (names.length === 0) return [];
    const [subject, verb] = names.length > 1 ? ['exports', 'are'] : ['export', 'is'];
    return `The ${subject} of ${listNames(names)} ${verb} ${fault === 'damaged' ? 'damaged or unreadable' : fault}.`;
  });
  if (faults.length > 0)
    throw new RotateError('EXPORT', `${faults.join(' ')} Put good copies in their place.`);
}

/** Reads exports back, and writes nothing. Never throws: a failure is part of the result. */
export async function verifySeries(
  maintainer: SeriesMaintainer,
  periods?: string,
): Promise<SeriesVerification> {
  const { name, policy, timezone } = maintainer.config;
  const report = { name, policy, timezone, steps: [], attention: [], notes: [], exports: [] };
  try {
    const { series } = await maintainer.open({ writes: false });
    Object.assign(report, { policy: series.config.policy, timezone: series.config.timezone });
    if (isRotating(series) || periods !== undefined)
      await verifyInto(report, asRotating(series), periods);
    return report;
  } catch (cause) {
    return { ...report, error: toFailure(cause) };
  }
}
