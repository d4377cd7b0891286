import type { ClientSession, Db, Document } from 'mongodb';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ownDatabase, renameCommand, type CollectionRef } from '../../catalog/database.js';
import { tolerate } from '../../catalog/server-errors.js';

/*
 * MongoDB cannot swap two names at once, and a writer that arrives between two renames makes a
 * bare collection. A transaction that has read the live collection holds both renames back
 * until they stand in its lock queue; a writer's implicit create then queues behind the second.
 * That order is not documented, so nothing here is trusted: the caller looks at the result.
 */

/** A waiting rename blocks every writer. This bounds the wait, even if this process dies. */
const RENAME_LIMIT_MS = 250;

export interface Renames {
  live: CollectionRef;
  archive: string;
  standby: CollectionRef;
}

/** A rename that is under way. `result` gives its error, if it had one. */
class Rename {
  readonly comment = `mongo-rotate swap ${randomUUID()}`;
  readonly result: Promise<unknown>;
  ended = false;

  constructor(db: Db, from: CollectionRef, to: string) {
    // The state change that follows waits for the majority, and so for this write too.
    const options = { comment: this.comment, maxTimeMS: RENAME_LIMIT_MS, writeConcern: { w: 1 } };
    this.result = ownDatabase(db, 'admin')
      .command({ ...renameCommand(db, from, to), ...options })
      .then(() => undefined)
      .catch((error: unknown) => error)
      .finally(() => (this.ended = true));
  }
}

function ownOperations(db: Db, filter: Document): Promise<Document[]> {
  return ownDatabase(db, 'admin')
    .aggregate([
      { $currentOp: {} },
      { $match: filter },
      { $project: { opid: 1, waitingForLock: 1 } },
    ])
    .toArray();
}

async function isQueuedBy(db: Db, rename: Rename, deadline: number): Promise<boolean> {
  while (!rename.ended && performance.now() < deadline) {
    const [operation] = await ownOperations(db, { 'command.comment': rename.comment });
    if (operation?.waitingForLock) return true;
  }
  return false;
}

async function cancel(db: Db, renames: Rename[]): Promise<void> {
  while (renames.some(({ ended }) => !ended)) {
    const comments = renames.map(({ comment }) => comment);
    for (const { opid } of await ownOperations(db, { 'command.comment': { $in: comments } })) {
      // An ordinary user is refused when the operation has just ended.
      await ownDatabase(db, 'admin')
        .command({ killOp: 1, op: opid })
        .catch(tolerate('Unauthorized'));
    }
    await sleep(1);
  }
}

/**
 * One try. Unless both renames queue up within `windowMs` they are cancelled, with nothing
 * changed. Returns the first rename's error.
 */
export async function renameBehindGate(
  db: Db,
  session: ClientSession,
  { live, archive, standby }: Renames,
  windowMs: number,
): Promise<unknown> {
  const renames: Rename[] = [];
  session.startTransaction({
    readConcern: { level: 'local' },
    readPreference: 'primary',
    writeConcern: { w: 1 },
  });
  try {
    await db.collection(live.name).findOne({}, { session, projection: { _id: 1 } });
    const deadline = performance.now() + windowMs;
    const queues = (from: CollectionRef, to: string): Promise<boolean> => {
      renames.push(new Rename(db, from, to));
      return isQueuedBy(db, renames.at(-1)!, deadline);
    };
    if (!((await queues(live, archive)) && (await queues(standby, live.name))))
      await cancel(db, renames);
  } finally {
    await session.abortTransaction();
    await Promise.all(renames.map(({ result }) => result));
  }
  return renames[0]!.result;
}

/** With no gate, the second rename is sent on the heels of the first, to queue up behind it. */
export async function renameInOpen(db: Db, { live, archive, standby }: Renames): Promise<unknown> {
  const first = new Rename(db, live, archive);
  await sleep(1);
  await new Rename(db, standby, live.name).result;
  return first.result;
}
