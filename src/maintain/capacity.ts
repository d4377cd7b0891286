import { readExportRecords, type ExportRecord } from '../export/records.js';
import { storeOf } from '../export/stores/open.js';
import type { RotateConfig } from '../config/schema.js';
import { listMembers } from '../series/members.js';
import { readStats } from '../series/stats.js';
import type { SeriesMaintainer } from './maintainer.js';
import type { Maintained } from './policy.js';

/** How much a series has. A figure that does not apply, or cannot be read, is left out. */
export interface Capacity {
  documents: number;
  bytes: number;
  diskBytes: number;
  archives?: number;
  exports?: number;
  exportedDocuments?: number;
  exportedBytes?: number;
}

/** Each manifest is read once, and again after an erase has changed its count. */
async function exportedBytes(
  series: Maintained<RotateConfig>,
  records: ExportRecord[],
): Promise<number> {
  const calendar = series.calendar.withAllUnits();
  let total = 0;
  for (const { _id, period, location, documents, source } of records) {
    total += await series.scans.recall(location, 'bytes', [documents, source], async () => {
      const place = (await storeOf(series, location)).at(_id, calendar.parse(period)!);
      return (await place.manifest()).bytes;
    });
  }
  return total;
}

/** From the server's running totals and the list of exports. It reads no document of the series. */
export async function readCapacity(maintainer: SeriesMaintainer): Promise<Capacity> {
  const { series } = await maintainer.open({ writes: false });
  const members = await listMembers(series);
  const rotates = series.config.policy === 'rotate';
  const capacity = { documents: 0, bytes: 0, diskBytes: 0 };
  for (const { name } of rotates ? members.all : [series]) {
    const stats = await readStats(series.db, name);
    for (const field of ['documents', 'bytes', 'diskBytes'] as const)
      capacity[field] += stats[field];
  }
  if (!rotates) return capacity;
  const records = (await readExportRecords(series)).filter(
    ({ documents, writtenOff, deleting }) => documents !== undefined && !writtenOff && !deleting,
  );
  return {
    ...capacity,
    archives: members.archives.length,
    exports: records.length,
    exportedDocuments: records.reduce((sum, { documents }) => sum + documents!, 0),
    exportedBytes: await exportedBytes(series as Maintained<RotateConfig>, records).catch(
      () => undefined,
    ),
  };
}
