import type { ClientSession, Db, UUID } from 'mongodb';
import { ownDatabase } from './database.js';

/*
 * A dead process's transaction would keep its locks for the minute that the server allows. So the
 * state records the session of each, and the next process ends it.
 */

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

const afterCommits = new WeakMap<ClientSession, Map<string, () => Promise<void>>>();

/** Runs `work`, once for each `key`, when the session next commits. The driver has no event for that. */
export function afterCommit(session: ClientSession, key: string, work: () => Promise<void>): void {
  if (afterCommits.get(session)?.set(key, work)) return;
  const due = new Map([[key, work]]);
  afterCommits.set(session, due);
  const commit = session.commitTransaction.bind(session);
  session.commitTransaction = (options) =>
    commit(options).finally(async () => {
      // A commit that failed may yet have taken effect, and be sent again.
      await Promise.allSettled([...due.values()].map((run) => run()));
      due.clear();
    });
}
