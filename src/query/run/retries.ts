import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, RotateError } from '../../errors.js';
import { hasCode, isOutage } from '../../mongo/errors.js';
import { isStrict, unsupportedServer } from '../../mongo/server.js';
import { lostSnapshot } from '../../mongo/transactions.js';
import { halfMovedError } from '../../series/leases.js';
import { STATE } from '../../series/state.js';
import { describeMembers } from '../plan/layout.js';
import { allowsSnapshot } from '../plan/planner.js';
import type { ReadRequest } from '../plan/read-plan.js';
import { ReadAttempt, StaleLayout } from './attempt.js';
import type { LoadedLayout } from './layout.js';
import type { Query } from './query.js';
import { chooseReplica, findOn, type Replica } from './replica.js';

/** A query gives up when it has had this many tries and this much time without getting further. */
const LEAST_TRIES = 6;
const PATIENCE_MS = 5000;
const OUTAGE_TRIES = 2;

/** Whether reading again from a fresh layout may cure it. */
function isStale(error: unknown): boolean {
  return (
    error instanceof StaleLayout ||
    hasCode(
      error,
      'CollectionUUIDMismatch',
      'QueryPlanKilled',
      'NamespaceNotFound',
      'CursorNotFound',
    ) ||
    hasCode(error, 'SnapshotUnavailable', 'SnapshotTooOld', 'StaleConfig') ||
    // A snapshot from before a new collection was sharded or spread.
    hasCode(error, 'StaleChunkHistory', 'MigrationConflict')
  );
}

/** The stores and the configuration's schema are slow to load, so only a query on exports does. */
export async function withExports(query: Query, layout: LoadedLayout): Promise<LoadedLayout> {
  if (!query.options.includeExports) return layout;
  const { exportsBeside } = await import('./exports/list.js');
  return { ...layout, exports: await exportsBeside(query, layout) };
}

/** Finds the layout for each attempt at a request, and decides when to give up. */
export class Retries {
  /** Since the request last got further. */
  failures = 0;
  #failingSince = 0;
  #tries = 0;
  #wantsSnapshot = false;

  constructor(private readonly query: Query) {}

  async nextAttempt(request: ReadRequest): Promise<ReadAttempt> {
    const attempt = await this.#onCollections(request);
    const { query, layout, atSnapshot, liveFirst } = attempt;
    if (!query.options.includeExports) return attempt;
    const withAll = new ReadAttempt(query, await withExports(query, layout), atSnapshot);
    return Object.assign(withAll, { liveFirst });
  }

  async #onCollections(request: ReadRequest): Promise<ReadAttempt> {
    const { query } = this;
    const { source, readsLatest, snapshot } = query;
    if (snapshot) return new ReadAttempt(query, (query.layout = await source.at(snapshot)));
    const mayReuse = this.#tries++ === 0 && readsLatest && !query.options.includeExports;
    if (mayReuse && source.latest && !source.latest.unsettled) {
      const attempt = new ReadAttempt(query, (query.layout = source.latest));
      attempt.isUnchecked = true;
      return attempt;
    }
    if (this.failures > 2) await sleep(Math.min(this.failures * 2, 25));
    // It takes UUIDs to tell which names a lagging member's reads go by.
    if (!readsLatest && !query.replica && !isStrict(source.db) && (await source.isReplicaSet()))
      query.replica = await this.#chooseReplica();
    const attempt = await this.#onFreshLayout(request);
    attempt.liveFirst = this.#tries > 2;
    return attempt;
  }

  /** Throws unless another attempt is worth making. */
  failed(error: unknown): void {
    const { query } = this;
    query.driverOptions.signal?.throwIfAborted();
    if (
      hasCode(error, 'UnknownField', 'FailedToParse') &&
      messageOf(error).includes('collectionUUID')
    )
      throw unsupportedServer();
    if (query.snapshot && isStale(error)) throw lostSnapshot(query.db, query.snapshot, error);
    if (query.snapshot?.isTransaction) throw error;
    if (this.failures++ === 0) this.#failingSince = performance.now();
    if (!isStale(error) && !(isOutage(error) && this.failures < OUTAGE_TRIES)) throw error;
    if (isOutage(error) || query.layout?.unsettled) query.replica = undefined;
    this.#wantsSnapshot ||= error instanceof StaleLayout && error.documentsMoved && this.#tries > 1;
    if (this.failures < LEAST_TRIES || performance.now() - this.#failingSince <= PATIENCE_MS)
      return;
    const { name } = query.source;
    if (query.layout?.unsettled) throw halfMovedError(name);
    const message = `The collections of "${name}" kept changing during this query. Try again.`;
    throw new RotateError('LAYOUT_CHANGED', message, { cause: error });
  }

  async #chooseReplica(): Promise<Replica> {
    const { source, driverOptions, readConcern, timeLimit, after, options } = this.query;
    const { db } = source;
    const replica = await chooseReplica(db, driverOptions.readPreference, readConcern, timeLimit);
    const caughtUp = { find: STATE, readConcern: { afterClusterTime: after } };
    if (after) await findOn(db, replica, caughtUp, options.session!.clusterTime);
    return replica;
  }

  async #onFreshLayout(request: ReadRequest): Promise<ReadAttempt> {
    const { query } = this;
    const { source, replica } = query;
    const layout = (query.layout = await source.load(replica));
    if (layout.unsettled) throw new StaleLayout(true);
    if (this.#wantsSnapshot && layout.time && allowsSnapshot(request, layout)) {
      // A refile leaves no gap long enough for a slow query. Listings on either side of the
      // snapshot show which collections there were at it.
      const after = await source.load(replica);
      const then = await source.readState(after.time, true, replica);
      if (then.unsettled || describeMembers(layout) !== describeMembers(after))
        throw new StaleLayout(true);
      return new ReadAttempt(query, { ...after, ...then, time: after.time }, true);
    }
    if (query.readsLatest || replica) return new ReadAttempt(query, layout);
    // Each command may reach another secondary, so each must have caught up with the listing.
    return new ReadAttempt(query, { ...layout, time: (await source.readState()).time });
  }
}
