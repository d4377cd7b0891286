import pLimit from 'p-limit';
import { isSameUuid } from '../mongo/database.js';
import type { Members } from '../series/members.js';
import type { Series } from '../series/series.js';
import { readExportRecords, type ExportRecord } from './records.js';
import { inspectExport, openStore } from './stores/open.js';
import type { Inspection } from './stores/store.js';

export interface AuditedExport extends ExportRecord, Inspection {
  /** Its archive is gone, so there is no other copy. */
  isOnlyCopy: boolean;
}

/** Looks for every recorded export, without reading it. */
export async function auditExports(series: Series, members: Members): Promise<AuditedExport[]> {
  const entries = await readExportRecords(series);
  const calendar = series.calendar.withAllUnits();

  /** The exports may have been moved along with `exportTo`, or an erase may be replacing one. */
  async function lookInStore({ _id, period }: ExportRecord): Promise<Inspection> {
    const store = await openStore(series).catch(() => undefined);
    if (!store) return { missing: true };
    const { own, next } = store.at(_id, calendar.parse(period)!).generations!;
    // In this order, a rewrite that ends between two looks is seen by one of them.
    if (!(await inspectExport(series, next.location)).missing) return { missing: false };
    return inspectExport(series, own.location);
  }
  const finished = entries.filter(({ documents }) => documents !== undefined);
  return pLimit(4).map(finished, async (entry) => {
    const found = await inspectExport(series, entry.location);
    return {
      ...entry,
      ...(found.missing ? await lookInStore(entry) : found),
      isOnlyCopy: !members.archives.some(
        ({ uuid, name }) => isSameUuid(uuid, entry.source) || name === entry._id,
      ),
    };
  });
}
