import { RotateError } from '../errors.js';
import { isSameUuid } from '../mongo/database.js';
import type { Lease } from '../series/leases.js';
import type { Archive } from '../series/members.js';
import type { Series } from '../series/series.js';
import { deleteExportRecord, readExportRecords } from './records.js';
import { openStore } from './stores/open.js';
import type { ExportLocation } from './stores/store.js';

export interface UnfinishedExport {
  archive: Archive;
  place: ExportLocation;
}

/** The exports of these archives that were begun in the configured store, and never verified. */
export async function findUnfinished(
  series: Series,
  archives: Archive[],
): Promise<UnfinishedExport[]> {
  const begun = (await readExportRecords(series)).flatMap((record) => {
    const archive = archives.find(({ uuid }) => isSameUuid(record.source, uuid));
    return archive && record.provisional && record.documents === undefined
      ? { record, archive }
      : [];
  });
  const store = begun.length > 0 && (await openStore(series).catch(() => undefined));
  if (!store) return [];
  return begun.flatMap(({ record, archive }) => {
    const place = store.at(record._id, archive.period);
    return place.location === record.location ? { archive, place } : [];
  });
}

/** Removes what an earlier try has left. Another deployment may have used the place since. */
export async function discardExport(
  series: Series,
  { archive, place }: UnfinishedExport,
  lease: Lease,
): Promise<void> {
  const manifest = await place.manifest().catch((error: unknown) => {
    // A store that does not answer has not said that there is no manifest.
    if (error instanceof RotateError && error.code === 'EXPORT') throw error;
  });
  if (!manifest?.source || manifest.source === archive.uuid.toString()) await place.remove(lease);
  await deleteExportRecord(series, place.name);
}

/** Looks again, as an export that was under way when the step was planned may have ended well. */
export async function discardUnfinished(
  series: Series,
  archive: Archive,
  lease: Lease,
): Promise<void> {
  for (const found of await findUnfinished(series, [archive]))
    await discardExport(series, found, lease);
}
