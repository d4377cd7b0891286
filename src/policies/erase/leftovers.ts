import type { Db, Document } from 'mongodb';
import type { ListedExport } from '../../export/list.js';
import { discardLoading } from '../../export/load.js';
import { deleteExportRecord, readExportRecords, type ExportRecord } from '../../export/records.js';
import { settleRewrite } from '../../export/rewrite.js';
import { inspectExport, openStore, storeOf } from '../../export/stores/open.js';
import { discardExport } from '../../export/unfinished.js';
import { isSameUuid } from '../../mongo/database.js';
import { changeLayout } from '../../series/change-layout.js';
import type { Lease } from '../../series/leases.js';
import { listMembers } from '../../series/members.js';
import { isRotating, type AnySeries, type Series } from '../../series/series.js';
import { readState, wasInterrupted } from '../../series/state.js';
import { forgetAllPartials } from '../../series/stored-results.js';
import { listNames } from '../../text.js';
import { dropStagingWith } from '../../write/output.js';
import { withoutValues } from './errors.js';

/* The places besides the series and its exports where this tool may have put a document. */

async function unfinishedExports(series: Series): Promise<ExportRecord[]> {
  return (await readExportRecords(series)).filter(({ documents }) => documents === undefined);
}

/** Whether a move, a load, an export or a rewrite is under way, or was when its process died. */
export async function hasUnfinishedWork(series: Series): Promise<boolean> {
  return wasInterrupted(await readState(series)) || (await unfinishedExports(series)).length > 0;
}

export async function clearUnfinishedWork(series: Series, lease: Lease): Promise<void> {
  await changeLayout(series, 'recover', () => discardLoading(series, lease));
  const { archives } = await listMembers(series);
  for (const { _id, period, location, source } of await unfinishedExports(series)) {
    const store = await storeOf(series, location);
    const place = store.at(_id, series.calendar.withAllUnits().parse(period)!);
    const archive = archives.find(({ uuid }) => isSameUuid(uuid, source));
    if (archive) {
      await discardExport(series, { archive, place }, lease);
      continue;
    }
    // What may be an only copy stays. Without its record, it is searched like any other export.
    if (!(await place.isTaken())) await place.remove(lease);
    await deleteExportRecord(series, _id);
  }
  await settleRewrite(series, lease);
}

/** Query results that may have been worked out from the erased documents. Call it last. */
export async function discardResults(db: Db, filter: Document, collation: Document): Promise<void> {
  await forgetAllPartials(db);
  await dropStagingWith(db, filter, collation).catch(withoutValues);
}

/** Only a rotating series has a store, so the exports that it made before a change of policy are not searched. */
async function earlierExports(series: AnySeries): Promise<string[]> {
  const { name, config } = series;
  const records = (await readExportRecords(series)).filter(({ writtenOff }) => !writtenOff);
  if (records.length === 0) return [];
  return [
    `The exports of ${listNames(records.map(({ _id }) => _id))} are left as they are, as "${name}" now has policy ${config.policy}. To erase from them, repeat this with the configuration that made them.`,
  ];
}

/** Notes on the copies that an erase does not reach. */
export async function copiesOutOfReach(
  series: AnySeries,
  exports: ListedExport[],
): Promise<string[]> {
  if (!isRotating(series)) return earlierExports(series);
  const notes = [];
  const keepsVersions = series.config.exportTo && (await openStore(series)).keepsVersions;
  const isVersioned = keepsVersions ? await keepsVersions() : false;
  if (isVersioned !== false) {
    const fact = isVersioned
      ? 'The bucket has versioning, and so keeps'
      : 'This user may not ask whether the bucket has versioning. If it has, it keeps';
    notes.push(
      `${fact} the erased documents in old versions of the exports. Delete those, or let a lifecycle rule expire noncurrent versions.`,
    );
  }
  for (const { record, place } of exports) {
    if (!record || record.location === place.location) continue;
    const { missing } = await inspectExport(series, record.location).catch(() => ({
      missing: true,
    }));
    if (!missing)
      notes.push(
        `${record.location} is outside exportTo now, and is left as it is. If it is another copy of ${place.location}, delete it.`,
      );
  }
  return notes;
}
