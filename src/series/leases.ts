import type { ClientSession, Document, UpdateFilter } from 'mongodb';
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { RotateError } from '../errors.js';
import { hasCode } from '../mongo/errors.js';
import { endAbandonedSession } from '../mongo/sessions.js';
import type { SeriesId } from './series.js';
import {
  checkedState,
  readState,
  STATE,
  STATE_FORMAT,
  states,
  type LeaseEntry,
  type LeaseKind,
  type SeriesState,
} from './state.js';
import { droppedError } from './tenant.js';

/*
 * Leases form one first-come queue in a series' state, timed by the server's clock.
 * `live` and `archives` are held by the two jobs of maintenance, and `recorded` is only a notice. The
 * others are short locks, which keep a write across periods apart from whatever would move its documents.
 */
const WAITS_FOR: Record<LeaseKind, LeaseKind[]> = {
  live: ['live'],
  archives: ['archives'],
  swap: ['edit', 'rekey'],
  move: ['edit', 'rekey', 'move', 'publish'],
  publish: ['edit', 'rekey', 'move'],
  edit: ['swap', 'rekey', 'move', 'publish'],
  rekey: ['swap', 'edit', 'rekey', 'move', 'publish'],
  recorded: [],
};

/** The locks under which documents or names move. Taking or releasing one makes the view fail. */
const LAYOUT_CHANGES: LeaseKind[] = ['swap', 'move', 'publish'];

/** The state's counters that go up when a lock is taken, and again when it is released. */
const COUNTERS: Partial<Record<LeaseKind, string[]>> = {
  edit: ['edits'],
  rekey: ['edits', 'rekeys'],
};

const LIFETIME_MS = 8000;
const RENEWAL_MS = 2000;
const PATIENCE_MS = 30_000;
const EXPIRY = { $add: ['$$NOW', LIFETIME_MS] };

/**
 * No document moves until this long after a `move` lease appears. So a reader that saw no such
 * lease knows that nothing moved for a while, without asking again.
 */
export const MOVE_NOTICE_MS = 30;

/** Conditions on one lease, for `leasesWhere`. */
export const IS_UNEXPIRED = { $gt: ['$$this.until', '$$NOW'] };
export const CHANGES_LAYOUT = { $in: ['$$this.kind', LAYOUT_CHANGES] };

/** An expression for the state's leases that meet a condition. */
export function leasesWhere(cond: Document): Document {
  return { $filter: { input: { $ifNull: ['$claims', []] }, cond } };
}

export const OWNER = `${hostname()}:${process.pid}`;

interface LeaseOptions {
  /** In place of a majority, for a holder that notices a failover by itself. */
  writeConcern?: { w: 1 };
  /** How long to wait for the lease, if that is less than usual. */
  patienceMs?: number;
}

type Holder = SeriesId & { signal?: AbortSignal };

/** Ends the transaction of a move if it keeps others from writing to the state. */
async function endBlockingMove({ db, name }: SeriesId): Promise<void> {
  const { mover } = await readState({ db, name });
  if (!mover) return;
  const updates = [{ q: { _id: name, mover }, u: { $currentDate: { probedAt: true } } }];
  // No transaction keeps the state locked for so long, unless its process is dead or suspended.
  const reply = await db
    .command({ update: STATE, updates, maxTimeMS: 2000, writeConcern: { w: 1 } })
    .catch((error: unknown) => ({ writeErrors: [error] }));
  if (hasCode(reply.writeErrors?.[0], 'MaxTimeMSExpired')) await endAbandonedSession(db, mover);
}

export class Lease {
  readonly #token = randomUUID();
  #writing = 0;
  #heartbeat?: NodeJS.Timeout;
  /** As of the last time that the lease was taken or renewed. */
  state!: SeriesState;

  constructor(
    private readonly series: SeriesId,
    readonly kind: LeaseKind,
    private readonly options: LeaseOptions = {},
  ) {}

  /** Changes the state, unless the lease has been lost. */
  async update(
    change: UpdateFilter<SeriesState> | Document[],
    session?: ClientSession,
  ): Promise<void> {
    const { matchedCount } = await states(this.series.db).updateOne(this.#held, change, {
      session,
    });
    if (matchedCount === 0) throw this.#lost();
  }

  /** Makes the reads that are under way start over. `change` is made in the same write. */
  raiseVersion(change?: UpdateFilter<SeriesState>, session?: ClientSession): Promise<void> {
    return this.update({ ...change, $inc: { version: 1 } }, session);
  }

  /** Throws if the lease has been lost. */
  async renew(): Promise<void> {
    const renewed = { $mergeObjects: ['$$this', { until: EXPIRY }] };
    const claims = {
      $map: { input: this.#survivors, in: { $cond: [this.#isMine, renewed, '$$this'] } },
    };
    const sent = performance.now();
    const state = await this.#set(this.#held, { claims }, false);
    if (!state) throw this.#lost();
    this.state = state;
    // A process that was suspended while the reply was on its way may have lost the lease since.
    if (performance.now() - sent > LIFETIME_MS) await this.renew();
  }

  /** A write to the state that hangs may be waiting for the transaction of a dead process. */
  async #keepAlive(): Promise<void> {
    if (this.#writing > 0) await endBlockingMove(this.series);
    else await this.renew();
  }

  /** Joins the queue, and keeps renewing the lease until `release`. */
  async enqueue(): Promise<void> {
    // A failed renewal shows at the next update.
    this.#heartbeat = setInterval(() => void this.#keepAlive().catch(() => {}), RENEWAL_MS).unref();
    const entry = {
      token: this.#token,
      kind: this.kind,
      owner: { $literal: OWNER },
      until: EXPIRY,
    };
    const fields = {
      format: { $ifNull: ['$format', STATE_FORMAT] },
      claims: { $concatArrays: [this.#survivors, [entry]] },
      ...this.#eachCounter((name) => ({ $sum: [`$${name}`, 1] })),
      ...(this.#changesLayout && { changedAt: '$$NOW', layoutVersion: '$$REMOVE' }),
    };
    const { name, isTenant } = this.series;
    const state = await this.#set({ _id: name }, fields, !isTenant);
    if (!state) throw droppedError(this.series);
    this.state = checkedState(name, state);
  }

  async waitInQueue(signal?: AbortSignal): Promise<void> {
    const began = performance.now();
    const patienceMs = Math.min(PATIENCE_MS, this.options.patienceMs ?? Infinity);
    for (let blocker = this.#blocker; blocker; blocker = this.#blocker) {
      const waited = performance.now() - began;
      if (waited > patienceMs) {
        throw new RotateError(
          'BUSY',
          `${blocker.owner} is still working on "${this.series.name}". Try again when it has finished.`,
        );
      }
      await sleep(Math.min(500, 5 + waited / 4), undefined, { signal });
      await this.renew();
    }
  }

  /** A release that fails is cured by the expiry. */
  async release(): Promise<void> {
    clearInterval(this.#heartbeat);
    if (!this.state) return;
    const releasing = states(this.series.db).updateOne(
      { _id: this.series.name },
      {
        $pull: { claims: { token: this.#token } },
        $inc: this.#eachCounter(() => 1),
        ...(this.#changesLayout && {
          $currentDate: { changedAt: true },
          $unset: { layoutVersion: true },
        }),
      },
      // A release that is rolled back only makes the next process wait for the expiry.
      { writeConcern: { w: 1 } },
    );
    await releasing.catch(() => {});
  }

  #set(filter: Document, fields: Document, upsert: boolean): Promise<SeriesState | null> {
    const { writeConcern } = this.options;
    this.#writing++;
    return states(this.series.db)
      .findOneAndUpdate(filter, [{ $set: fields }], {
        upsert,
        returnDocument: 'after',
        ...(writeConcern && { writeConcern }),
      })
      .finally(() => this.#writing--);
  }

  #eachCounter(value: (name: string) => unknown): Document {
    return Object.fromEntries((COUNTERS[this.kind] ?? []).map((name) => [name, value(name)]));
  }

  get #changesLayout(): boolean {
    return LAYOUT_CHANGES.includes(this.kind);
  }

  get #held(): Document {
    return { _id: this.series.name, 'claims.token': this.#token };
  }

  get #isMine(): Document {
    return { $eq: ['$$this.token', this.#token] };
  }

  // A lease that is still listed cannot have been taken over: a process removes expired leases
  // before it takes one.
  get #survivors(): Document {
    return leasesWhere({ $or: [this.#isMine, IS_UNEXPIRED] });
  }

  get #blocker(): LeaseEntry | undefined {
    const queue = this.state.claims!;
    const position = queue.findIndex(({ token }) => token === this.#token);
    return queue.slice(0, position).find(({ kind }) => WAITS_FOR[this.kind].includes(kind));
  }

  #lost(): RotateError {
    return new RotateError(
      'LEASE_LOST',
      `The lease on "${this.series.name}" ran out and passed to another process. Try again.`,
    );
  }
}

export async function withLease<T>(
  series: Holder,
  kind: LeaseKind,
  work: (lease: Lease) => Promise<T>,
  options?: LeaseOptions,
): Promise<T> {
  const lease = new Lease(series, kind, options);
  try {
    await lease.enqueue();
    await lease.waitInQueue(series.signal);
    return await work(lease);
  } finally {
    await lease.release();
  }
}

/** Runs `work` while no document changes its collection and no rotation takes place. */
export async function withEditLock<T>(
  series: Holder,
  work: (lease: Lease) => Promise<T>,
  options?: LeaseOptions,
  kind: 'edit' | 'rekey' = 'edit',
): Promise<T> {
  const unlessHalfMoved = (lease: Lease): Promise<T> =>
    lease.state.batch ? Promise.reject(halfMovedError(series.name)) : work(lease);
  return withLease(series, kind, unlessHalfMoved, options);
}

export function halfMovedError(series: string): RotateError {
  return new RotateError(
    'LAYOUT_CHANGED',
    `Documents of "${series}" are being moved. Try again; if no refile is running, "mongo-rotate refile" finishes the move.`,
  );
}
