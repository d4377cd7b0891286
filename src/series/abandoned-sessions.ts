import type { ClientSession, Db, UUID } from 'mongodb';
import { ownDatabase } from '../mongo/database.js';
import { hasCode } from '../mongo/errors.js';
import { readState, STATE } from './state.js';

/*
 * A dead process's transaction would keep its locks for the minute that the server allows. So the
 * state records the session of each, and the next process ends it.
 */

/** No transaction of this tool keeps the state locked for so long, unless its process has died or is suspended. */
const PATIENCE_MS = 2000;

/** A session whose id never goes back to the client's pool, where the application could get it. */
export function startRecordedSession(db: Db): { session: ClientSession; id: UUID } {
  const session = db.client.startSession({ causalConsistency: false });
  session.serverSession.isDirty = true;
  return { session, id: session.serverSession.id.id as UUID };
}

/** Where the server refuses, the transaction ends by itself, only later. */
export async function endAbandonedSession(db: Db, id?: UUID): Promise<void> {
  if (!id) return;
  await ownDatabase(db, 'admin')
    .command({ killSessions: [{ id }] })
    .catch(() => {});
}

/** Ends the transaction of a move if it keeps others from writing to the state. */
export async function endBlockingMove(db: Db, series: string): Promise<void> {
  const { mover } = await readState(db, series);
  if (!mover) return;
  const updates = [{ q: { _id: series, mover }, u: { $currentDate: { probedAt: true } } }];
  const reply = await db
    .command({ update: STATE, updates, maxTimeMS: PATIENCE_MS, writeConcern: { w: 1 } })
    .catch((error: unknown) => ({ writeErrors: [error] }));
  if (hasCode(reply.writeErrors?.[0], 'MaxTimeMSExpired')) await endAbandonedSession(db, mover);
}
