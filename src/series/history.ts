import type { Db } from 'mongodb';
import { OWNER } from './leases.js';
import type { SeriesId } from './series.js';
import { backUpState, HISTORY } from './state-backup.js';
import { checkFormat } from './state.js';

const HISTORY_FORMAT = 1;
export const HISTORY_LIMIT = 1000;

export interface HistoryEntry {
  /** Only with `databases`. */
  db?: string;
  series: string;
  at: Date;
  /** The host and process that did it. */
  by: string;
  action: string;
  detail: string;
}

type Stored = HistoryEntry & { format: number; number: number };

export async function appendHistory(
  { db, name: series, isTenant }: SeriesId,
  entry: Omit<HistoryEntry, 'series' | 'by'>,
): Promise<void> {
  const { historyLength: number = 0 } = await backUpState(
    { db, name: series },
    { historyLength: 1 },
  );
  // There is no state, so the database may have been dropped.
  if (isTenant && number === 0) return;
  const history = db.collection<Stored>(HISTORY, { writeConcern: { w: 1 } });
  await history.insertOne({ format: HISTORY_FORMAT, number, by: OWNER, series, ...entry });
  if (number > HISTORY_LIMIT) {
    await history.deleteMany({ series, number: { $lte: number - HISTORY_LIMIT } });
  }
}

/** The newest `limit` entries, oldest first. */
export async function readHistory(
  db: Db,
  series: string[],
  limit: number,
): Promise<HistoryEntry[]> {
  const stored = await db
    .collection<Stored>(HISTORY)
    .find({ series: { $in: series } }, { sort: { at: -1, number: -1 }, limit })
    .toArray();
  return stored.reverse().map(({ _id, format, number, ...entry }) => {
    checkFormat('The history', format, HISTORY_FORMAT);
    return entry;
  });
}
