import type { Document } from 'mongodb';
import type { Period, Range } from '../model/period.js';
import { isSameUuid } from '../mongo/database.js';
import { spanFor } from '../export/blocks/format.js';
import { readExportRecords } from '../export/records.js';
import { mayMatch, timeBounds } from '../query/plan/time-bounds.js';
import type { RotatingCollection } from '../query/api/collection.js';
import { listMembers } from '../series/members.js';
import type { SeriesId, SeriesShape } from '../series/series.js';
import { plural } from '../text.js';
import { warn } from './output.js';

/** The keys of the periods that a query finds in the store, whatever the database has recorded. */
export async function periodsInStore(series: RotatingCollection): Promise<string[]> {
  const { exports = [] } = await series.find({}, { includeExports: true }).explain();
  return exports.map(({ period }) => period);
}

/** The periods with an export whose documents have left the database. */
async function exportedPeriods(
  shape: SeriesId & SeriesShape,
  /** For a database with no record of them, as a new one. */
  inStore?: RotatingCollection,
): Promise<{ period: Period; span?: Range }[]> {
  const records = await readExportRecords(shape);
  const calendar = shape.calendar.withAllUnits();
  if (records.length === 0)
    return inStore
      ? (await periodsInStore(inStore)).map((key) => ({ period: calendar.parse(key)! }))
      : [];
  const { archives } = await listMembers(shape);
  return records
    .filter(({ documents, writtenOff, deleting }) => documents && !writtenOff && !deleting)
    .filter(({ source }) => !archives.some(({ uuid }) => isSameUuid(uuid, source)))
    .flatMap((record) => {
      const period = calendar.parse(record.period);
      return period ? { period, span: spanFor(record.times, shape.time) } : [];
    });
}

/** An answer without the exports would otherwise look like one for the whole range. */
export async function warnOfExportsLeftOut(
  shape: SeriesId & SeriesShape,
  filter: Document,
  inStore?: RotatingCollection,
): Promise<void> {
  const bounds = timeBounds(filter, shape.time);
  // The query itself needs neither the records nor the store.
  const exports = await exportedPeriods(shape, inStore).catch(() => []);
  const oldest = Math.min(...exports.map(({ period }) => period.start));
  const inRange = exports.filter(({ period, span }) => {
    // The first archive of an adopted collection has all the periods before its own.
    const start = span?.start ?? (period.start === oldest ? -Infinity : period.start);
    return mayMatch(bounds, period) || mayMatch(bounds, { start, end: span?.end ?? period.end });
  });
  const keys = [...new Set(inRange.map(({ period }) => period.key))];
  if (keys.length === 0) return;
  const which = keys.length > 3 ? `${keys[0]} to ${keys.at(-1)}` : keys.join(', ');
  warn(
    `This answer leaves out ${plural(keys.length, 'exported period')} (${which}). Add --include-exports to read exports too.`,
  );
}
