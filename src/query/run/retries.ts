import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, RotateError } from '../../errors.js';
import { hasCode, isOutage } from '../../mongo/errors.js';
import { unsupportedServer } from '../../mongo/server.js';
import { halfMovedError } from '../../series/leases.js';
import type { Layout } from '../plan/layout.js';
import { allowsSnapshot } from '../plan/planner.js';
import type { ReadRequest } from '../plan/read-plan.js';
import { ReadAttempt, StaleLayout } from './attempt.js';
import type { Query } from './query.js';
import { chooseReplica } from './replica.js';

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
    hasCode(error, 'SnapshotUnavailable', 'SnapshotTooOld', 'StaleConfig')
  );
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
    const { query } = this;
    const { source, readsLatest } = query;
    if (this.#tries++ === 0 && readsLatest && source.latest && !source.latest.unsettled) {
      const attempt = new ReadAttempt(query, (query.layout = source.latest));
      attempt.recheckLayout();
      return attempt;
    }
    if (this.failures > 2) await sleep(Math.min(this.failures * 2, 25));
    if (!readsLatest && !query.replica && (await source.isReplicaSet())) {
      const { driverOptions, readConcern, timeLimit } = query;
      query.replica = await chooseReplica(
        source.db,
        driverOptions.readPreference,
        readConcern,
        timeLimit,
      );
    }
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
      if (then.unsettled || describe(layout) !== describe(after)) throw new StaleLayout(true);
      return new ReadAttempt(query, { ...after, ...then, time: after.time }, true);
    }
    if (query.readsLatest || replica) return new ReadAttempt(query, layout);
    // mongos picks a secondary for each command, so each must have caught up with the listing.
    return new ReadAttempt(query, { ...layout, time: (await source.readState()).time });
  }
}

function describe({ members }: Layout): string {
  return JSON.stringify(members.map(({ name, id, fence }) => [name, id, fence]));
}
