import type { Collection, Db, UUID } from 'mongodb';
import { checkFormat } from '../series/state.js';

const LEDGER = 'mongo_rotate.exports';
const LEDGER_FORMAT = 1;

/** What the source database remembers of an export. */
export interface ExportRecord {
  /** The export's name. */
  _id: string;
  series: string;
  period: string;
  location: string;
  /** The archive that it is a copy of. */
  source: UUID;
  /** Made for a drop, or unfinished. While its source exists, it may be made again. */
  provisional: boolean;
  /** Set once it has been verified. */
  documents?: number;
  /** A person has confirmed that it is gone. */
  writtenOff?: boolean;
}

function ledger(db: Db): Collection<ExportRecord & { format: number }> {
  return db.collection(LEDGER);
}

export async function readExportRecords(
  db: Db,
  series: string,
  period?: string,
): Promise<ExportRecord[]> {
  const entries = await ledger(db).find({ series, period }).sort({ _id: 1 }).toArray();
  for (const { format } of entries) checkFormat('The list of exports', format, LEDGER_FORMAT);
  return entries;
}

export async function writeExportRecord(db: Db, { _id, ...entry }: ExportRecord): Promise<void> {
  await ledger(db).replaceOne({ _id }, { ...entry, format: LEDGER_FORMAT }, { upsert: true });
}

export async function deleteExportRecord(db: Db, _id: string): Promise<void> {
  await ledger(db).deleteOne({ _id });
}

export async function writeOff(db: Db, names: string[]): Promise<void> {
  await ledger(db).updateMany({ _id: { $in: names } }, { $set: { writtenOff: true } });
}
