import pLimit from 'p-limit';
import { messageOf } from '../../../errors.js';
import type { AuditedExport } from '../../../export/audit.js';
import { listExports, sourceArchive, type ListedExport } from '../../../export/list.js';
import type { ExportRecord } from '../../../export/records.js';
import { storeOf } from '../../../export/stores/open.js';
import { toRotateError } from '../../../mongo/errors.js';
import type { Members } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import type { AgedExport, StoreFacts } from '../facts.js';
import { keepStart, spanOf } from '../keep-periods.js';

async function recordFor(
  series: Series,
  listed: ListedExport,
  { archives }: Members,
): Promise<ExportRecord> {
  const { name: _id, period, place } = listed;
  const { count: documents } = await place.manifest();
  const source = (await sourceArchive(series, listed, archives))?.uuid;
  const { location } = place;
  return { _id, period: period.key, location, source, provisional: false, documents, found: true };
}

async function withSpan(listed: ListedExport): Promise<AgedExport> {
  const { period, place } = listed;
  try {
    const manifest = await place.manifest();
    return { ...listed, span: spanOf(period, manifest), documents: manifest.count };
  } catch (error) {
    const isGone = !(await place.isTaken().catch(() => true));
    return { ...listed, span: spanOf(period), fault: isGone ? undefined : messageOf(error) };
  }
}

/** Finds the exports that only the store knows of, and those that `keepPeriods` may reach. */
export async function observeStore(
  series: Series,
  members: Members,
  audited: AuditedExport[],
  now: number,
): Promise<StoreFacts> {
  let listed: ListedExport[];
  try {
    listed = await listExports(series);
  } catch (error) {
    // Refiling and fencing go on while the store is out of reach. A drop fails by itself.
    const { code, message } = toRotateError(error);
    if (code === 'STATE_FORMAT') throw error;
    return { unrecorded: [], aged: [], halfDeleted: [], failure: message };
  }
  const limit = pLimit(8);
  const start = keepStart(series, now) ?? -Infinity;
  const [unrecorded, aged, halfDeleted] = await Promise.all([
    // A damaged export stays unrecorded. `status` and `verify` show it all the same.
    limit.map(
      listed.filter(({ record }) => !record),
      (one) => recordFor(series, one, members).catch(() => []),
    ),
    limit.map(
      listed.filter(({ period }) => period.end <= start),
      withSpan,
    ),
    limit.map(
      audited.filter(({ _id, deleting }) => deleting && !listed.some(({ name }) => name === _id)),
      async ({ missing, isOnlyCopy, expiring, ...record }): Promise<AgedExport> => {
        const period = series.calendar.withAllUnits().parse(record.period)!;
        const place = (await storeOf(series, record.location)).at(record._id, period);
        return { name: record._id, period, place, record, span: period };
      },
    ),
  ]);
  return { unrecorded: unrecorded.flat(), aged, halfDeleted };
}
