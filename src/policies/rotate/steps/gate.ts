import type { ClientSession, Db, Document } from 'mongodb';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ownDatabase, renameCommand, type CollectionRef } from '../../../mongo/database.js';
import { hasCode } from '../../../mongo/errors.js';
import { decoyRename } from '../../../series/lock-wait.js';

/*
 * MongoDB cannot swap two names at once, and a writer that arrives between two renames makes a
 * bare collection. A transaction that has read the live collection holds both renames back until
 * they stand in its lock queue; an insert's implicit create then queues behind the second.
 *
 * findAndModify and createIndexes create without queueing again. So a decoy, a rename that will
 * fail, goes first: a client that sends one after another is then waiting ahead of both renames.
 *
 * None of this order is documented, so nothing here is trusted: the caller looks at the result.
 */

/** Three renames, and one to watch them and then to end the transaction. */
const CONNECTIONS = 4;
/** On a slower link, watching for a rename to queue would hold writers up for too long. */
const LONGEST_WATCHED_ROUND_TRIP_MS = 15;
/** The time that a rename gets to queue where it cannot be watched. */
const PACE_MS = 10;
/** The time for clients that are between two commands to queue behind the decoy. */
const DECOY_LEAD_MS = 1;
/** The second rename must not run out of time just as the first succeeds. */
const MARGIN_MS = 20;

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

  constructor(admin: Db, command: Document, limitMs: number) {
    const maxTimeMS = Math.max(1, Math.round(limitMs));
    // The state change that follows waits for the majority, and so for this write too.
    this.result = admin
      .command({ ...command, comment: this.comment, maxTimeMS, writeConcern: { w: 1 } })
      .then(
        () => undefined,
        (error: unknown) => error,
      )
      .finally(() => (this.ended = true));
  }
}

/** Undefined where the server will not say. */
function operationsOf(admin: Db, renames: Rename[]): Promise<Document[] | undefined> {
  return admin
    .aggregate([
      { $currentOp: {} },
      { $match: { 'command.comment': { $in: renames.map(({ comment }) => comment) } } },
      { $project: { opid: 1, waitingForLock: 1, locks: 1 } },
    ])
    .toArray()
    .catch(() => undefined);
}

/** False if it ended, or if the writers behind the gate have taken all the server's write tickets. */
async function hasQueued(admin: Db, rename: Rename, isWatched: boolean): Promise<boolean> {
  for (let starved = 0; isWatched;) {
    const operations = await operationsOf(admin, [rename]);
    if (!operations) break;
    const [{ waitingForLock, locks } = {}] = operations;
    if (waitingForLock) return true;
    if (locks?.ReplicationStateTransition && !locks.Global) starved++;
    if (rename.ended || starved > 1) return false;
  }
  return sleep(PACE_MS, true);
}

async function cancel(admin: Db, renames: Rename[]): Promise<void> {
  while (renames.some(({ ended }) => !ended)) {
    // A kill that fails leaves the rename to its time limit.
    for (const { opid } of (await operationsOf(admin, renames)) ?? [])
      await admin.command({ killOp: 1, op: opid }).catch(() => {});
    await sleep(1);
  }
}

async function timePings(db: Db, count: number): Promise<number> {
  const began = performance.now();
  await Promise.all(Array.from({ length: count }, () => db.command({ ping: 1 })));
  return performance.now() - began;
}

interface Link {
  /** The client's pool is large enough for a gate. */
  hasRoom: boolean;
  isFast: boolean;
}

/** Measures the link, and opens the connections that a swap would otherwise keep writers waiting for. */
export async function prepareLink(db: Db): Promise<Link> {
  const count = Math.min(CONNECTIONS, db.client.options.maxPoolSize || Infinity);
  let roundTripMs = await timePings(db, 1);
  for (let rounds = 0; rounds < 5 && roundTripMs > LONGEST_WATCHED_ROUND_TRIP_MS; rounds++)
    roundTripMs = Math.min(roundTripMs, await timePings(db, 1));
  // The pool grows by two at a time, and is large enough once the pings go side by side.
  for (let rounds = 0; rounds < 10; rounds++)
    if ((await timePings(db, count)) < 1.5 * roundTripMs + 5) break;
  return { hasRoom: count === CONNECTIONS, isFast: roundTripMs <= LONGEST_WATCHED_ROUND_TRIP_MS };
}

interface GateOptions {
  /** A waiting rename blocks every writer. This bounds the wait, even if this process dies. */
  limitMs: number;
  isWatched: boolean;
  hasDecoy: boolean;
}

/** One try. Returns false, with nothing changed, if the renames did not line up. Throws the first rename's error. */
export async function renameBehindGate(
  db: Db,
  session: ClientSession,
  { live, archive, standby }: Renames,
  { limitMs, isWatched, hasDecoy }: GateOptions,
): Promise<boolean> {
  const admin = ownDatabase(db, 'admin');
  const commands = [
    ...(hasDecoy ? [decoyRename(db, live.name)] : []),
    renameCommand(db, live, archive),
    renameCommand(db, standby, live.name),
  ];
  const sent: Rename[] = [];
  let isLinedUp = true;
  session.startTransaction({
    readConcern: { level: 'local' },
    readPreference: 'primary',
    writeConcern: { w: 1 },
  });
  try {
    await db.collection(live.name).findOne({}, { session, projection: { _id: 0, none: 1 } });
    const deadline = performance.now() + limitMs;
    for (const command of commands) {
      const margin = command === commands.at(-1) ? 0 : MARGIN_MS;
      sent.push(new Rename(admin, command, deadline - performance.now() - margin));
      isLinedUp = await hasQueued(admin, sent.at(-1)!, isWatched);
      if (!isLinedUp) break;
      if (hasDecoy && sent.length === 1) await sleep(DECOY_LEAD_MS);
    }
    if (!isLinedUp) await cancel(admin, sent);
  } finally {
    await session.abortTransaction();
    await Promise.all(sent.map(({ result }) => result));
  }
  const error = await sent[Number(hasDecoy)]?.result;
  if (error && !hasCode(error, 'Interrupted')) throw error as Error;
  return isLinedUp && !error;
}

/** With no gate, the second rename is sent on the heels of the first, to queue up behind it. */
export async function renameInOpen(
  db: Db,
  { live, archive, standby }: Renames,
  limitMs: number,
): Promise<void> {
  const admin = ownDatabase(db, 'admin');
  const first = new Rename(admin, renameCommand(db, live, archive), limitMs - MARGIN_MS);
  // With one connection, the second would only begin when the first has given up, and double the wait.
  await (db.client.options.maxPoolSize === 1 ? first.result : sleep(1));
  if (!first.ended || !(await first.result))
    await new Rename(admin, renameCommand(db, standby, live.name), limitMs).result;
  const error = await first.result;
  if (error) throw error as Error;
}
