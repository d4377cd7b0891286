import type { Collection, Db, UUID } from 'mongodb';
import type { Branch } from '../mongo/union.js';
import type { SeriesId } from '../series/series.js';
import { checkFormat } from '../series/state.js';
import type { Times } from './blocks/format.js';

const FORMAT = 1;
const RECORDS = 'mongo_rotate.exports';

/** What the source database remembers of an export. */
export interface ExportRecord {
  /** The export's name. */
  _id: string;
  period: string;
  location: string;
  /** The archive that it is a copy of. Absent if it was found in the store without one. */
  source?: UUID;
  /** Made for a drop, or unfinished. While its source exists, it may be made again. */
  provisional: boolean;
  /** Set once it has been verified. */
  documents?: number;
  /** From its index, so that a query for other times need not reach it. */
  times?: Times;
  /** Its source was restored from it. */
  restored?: boolean;
  /** A person has confirmed that it is gone. */
  writtenOff?: boolean;
  /** It is past `keepPeriods`, and its deletion has begun. */
  deleting?: boolean;
  /** It was found in the store, and no person has yet confirmed that this database may delete it. */
  found?: boolean;
}

function records(db: Db): Collection<ExportRecord & { series: string; format: number }> {
  return db.collection(RECORDS);
}

export function exportRecordsQuery(series: string): Branch {
  return { name: RECORDS, stages: [{ $match: { series } }] };
}

export async function readExportRecords(
  { db, name }: SeriesId,
  period?: string,
): Promise<ExportRecord[]> {
  const entries = await records(db).find({ series: name, period }).sort({ _id: 1 }).toArray();
  for (const { format } of entries) checkFormat('The list of exports', format, FORMAT);
  return entries;
}

/** Those of these exports that another series of the database has recorded as its own. */
export function recordedByOthers({ db, name }: SeriesId, names: string[]): Promise<string[]> {
  return records(db).distinct('_id', { _id: { $in: names }, series: { $ne: name } });
}

/** Replaces the record, but leaves `found` as it is unless that is given. */
export async function writeExportRecord(
  { db, name }: SeriesId,
  entry: ExportRecord,
): Promise<void> {
  const stored = { series: name, ...entry, format: FORMAT };
  await records(db).updateOne(
    { _id: entry._id },
    [{ $replaceWith: { $mergeObjects: [{ found: '$found' }, { $literal: stored }] } }],
    { upsert: true },
  );
}

export async function recountExport(
  { db }: SeriesId,
  _id: string,
  documents: number,
): Promise<void> {
  await records(db).updateOne({ _id, documents: { $exists: true } }, { $set: { documents } });
}

export async function deleteExportRecord({ db }: SeriesId, _id: string): Promise<void> {
  await records(db).deleteOne({ _id });
}

export async function writeOff(db: Db, names: string[]): Promise<void> {
  await records(db).updateMany({ _id: { $in: names } }, { $set: { writtenOff: true } });
}
