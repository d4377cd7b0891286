import type { Document } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { ownDatabase } from '../../mongo/database.js';
import { Lease } from '../leases.js';
import type { AnySeries } from '../series.js';

/*
 * During a recorded move a document is in two collections, so a write must not touch it without the
 * edit lock. The mover gives notice with a lease. A writer that saw no such lease sends its write
 * with a deadline, which the server enforces, and the mover outwaits that deadline.
 */

/** How long after a look at the state a write may begin without the lock. */
export const WRITE_WINDOW_MS = 300;
/** The margin is for the clocks of two mongos. */
export const NOTICE_MS = WRITE_WINDOW_MS + 50;
const LATE = 'mongo-rotate: this write came too late, and is sent again';

/** Makes a write command fail, with nothing written, if it starts after `deadline`. */
export function withDeadline(command: Document, deadline: Date, isSharded: boolean): Document {
  // No operator raises an error, but a failed conversion quotes its input.
  const isInTime = { $toInt: { $cond: [{ $gt: ['$$NOW', deadline] }, LATE, 1] } };
  if (!isSharded || !command.deletes)
    return { ...command, let: { ...command.let, mongoRotateDeadline: isInTime } };
  // From 8.0, mongos has no $$NOW for the variables of a delete.
  const deletes = (command.deletes as Document[]).map((statement) => ({
    ...statement,
    q: { $and: [statement.q, { $expr: isInTime }] },
  }));
  return { ...command, deletes };
}

export function isLate(error: unknown): boolean {
  return String((error as Partial<Error> | undefined)?.message).includes(LATE);
}

/** Waits for the writes that began in time, and are still looking for their document. */
async function outwaitWrites({ db, naming, signal }: AnySeries): Promise<void> {
  const deadline = performance.now() - (NOTICE_MS - WRITE_WINDOW_MS);
  const prefix = `${db.databaseName}.`;
  const name = { $substrBytes: ['$ns', Buffer.byteLength(prefix), -1] };
  async function isRunning(allUsers: boolean): Promise<boolean> {
    const $match = {
      ns: { $gt: prefix, $lt: `${db.databaseName}/` },
      $or: [{ op: { $in: ['update', 'remove'] } }, { 'command.findAndModify': { $exists: true } }],
      microsecs_running: { $gt: (performance.now() - deadline) * 1000 },
    };
    const pipeline = [
      { $currentOp: { allUsers } },
      { $match },
      { $project: { name } },
      { $match: naming.filter },
    ];
    // Some hosts refuse $currentOp, and other users' operations need the inprog privilege.
    const running = await ownDatabase(db, 'admin')
      .aggregate(pipeline)
      .toArray()
      .catch(() => []);
    return running.length > 0;
  }
  while ((await isRunning(true)) || (await isRunning(false)))
    await sleep(20, undefined, { signal });
}

/** The notice for one refile. It is given only if a recorded move turns out to be needed. */
export class MoveNotice {
  #lease?: Lease;

  constructor(private readonly series: AnySeries) {}

  /** Call it before each recorded move. Throws if the notice has lapsed. */
  async give(): Promise<void> {
    if (this.#lease) return this.#lease.renew();
    this.#lease = new Lease(this.series, 'recorded');
    await this.#lease.enqueue();
    await sleep(NOTICE_MS);
    await outwaitWrites(this.series);
  }

  async withdraw(): Promise<void> {
    await this.#lease?.release();
  }
}
