import type { Db } from 'mongodb';
import { ownDatabase } from './database.js';
import type { SeriesState } from './state.js';

/** No transaction of this tool pauses for so long, unless its process has died or is suspended. */
const IDLE_MICROSECONDS = 2e6;

/** A dead process's transaction would keep its locks for the minute that the server allows. */
export async function endAbandonedTransactions(
  db: Db,
  { gate, mover }: SeriesState,
): Promise<void> {
  const ids = [gate ?? [], mover ?? []].flat();
  if (ids.length === 0) return;
  const admin = ownDatabase(db, 'admin');
  const abandoned = {
    'lsid.id': { $in: ids },
    active: false,
    'transaction.timeInactiveMicros': { $gt: IDLE_MICROSECONDS },
  };
  const found = await admin
    .aggregate([{ $currentOp: { idleSessions: true } }, { $match: abandoned }])
    .toArray();
  if (found.length > 0)
    await admin.command({ killSessions: found.map(({ lsid }) => ({ id: lsid.id })) });
}
