import {
  ReadConcern,
  ReadPreference,
  type Abortable,
  type BSONSerializeOptions,
  type Db,
  type Document,
} from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, RotateError } from '../../errors.js';
import { hasCode, isOutage } from '../../mongo/errors.js';
import { unsupportedServer } from '../../mongo/server.js';
import { halfMovedError } from '../../series/leases.js';
import { BSON_OPTIONS, unsupported, type ReadOptions } from '../plan/options.js';
import { sameMembers, type Layout, type LayoutSource } from './layout.js';
import { Read, StaleLayout } from './read.js';
import { chooseReplica, type Replica } from './replica.js';
import { TimeLimit } from './time-limit.js';

/** A query gives up when it has had this many tries and this much time without getting further. */
const LEAST_TRIES = 6;
const PATIENCE_MS = 5000;
const OUTAGE_TRIES = 2;

export type Batches<T = Document> = AsyncGenerator<T[], void>;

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
      'SnapshotUnavailable',
      'SnapshotTooOld',
      'StaleConfig',
    )
  );
}

export function cannotResume(series: string, advice: string): RotateError {
  return new RotateError(
    'LAYOUT_CHANGED',
    `The collections of "${series}" changed while a cursor was part way through, and it cannot carry on. Run it again; ${advice}.`,
  );
}

/** One call by the user: its options, and its tries on changing layouts. */
export class Query {
  readonly driverOptions: BSONSerializeOptions & Abortable & { readPreference: ReadPreference };
  readonly readConcern?: string;
  readonly timeLimit: TimeLimit;
  /** Turned off by commands that a cluster cannot run at a snapshot. */
  allowsSnapshot = true;
  /** That of the latest try. */
  layout?: Layout;
  readonly #readsLatest: boolean;
  /** Kept from try to try while it serves, so that the query does not go back in time. */
  #replica?: Replica;

  constructor(
    readonly db: Db,
    readonly source: LayoutSource,
    readonly options: ReadOptions,
  ) {
    const readPreference = ReadPreference.fromOptions(options) ?? db.readPreference;
    this.readConcern = (ReadConcern.fromOptions(options) ?? db.readConcern)?.level;
    if (this.readConcern && !['local', 'majority'].includes(this.readConcern)) {
      throw unsupported(`readConcern "${this.readConcern}"`, 'Use local or majority.');
    }
    this.#readsLatest = readPreference.mode === 'primary' && this.readConcern !== 'majority';
    this.timeLimit = new TimeLimit(options);
    this.driverOptions = {
      ...db.bsonOptions,
      raw: false,
      fieldsAsRaw: undefined,
      readPreference,
      signal: this.timeLimit.signal,
    };
    for (const name of BSON_OPTIONS)
      if (options[name] !== undefined) this.driverOptions[name] = options[name];
  }

  /** Runs `attempt` until it gets to its end. It must itself leave out what it has given before. */
  async *resuming<T>(attempt: (read: Read, tries: number) => Batches<T>): Batches<T> {
    let failures = 0;
    let failingSince = 0;
    let documentsMoved = false;
    for (let tries = 0; ; tries++) {
      let read: Read | undefined;
      try {
        read = await this.#begin(tries, documentsMoved);
        for await (const batch of attempt(read, tries)) {
          failures = 0;
          yield batch;
        }
        return;
      } catch (error) {
        this.driverOptions.signal?.throwIfAborted();
        if (
          hasCode(error, 'UnknownField', 'FailedToParse') &&
          messageOf(error).includes('collectionUUID')
        )
          throw unsupportedServer();
        if (failures++ === 0) failingSince = performance.now();
        if (!isStale(error) && !(isOutage(error) && failures < OUTAGE_TRIES)) throw error;
        if (isOutage(error) || this.layout?.unsettled) this.#replica = undefined;
        documentsMoved ||= error instanceof StaleLayout && error.documentsMoved && tries > 0;
        if (failures >= LEAST_TRIES && performance.now() - failingSince > PATIENCE_MS)
          throw this.#givingUp(error);
      } finally {
        await read?.close();
      }
      if (failures > 2) await sleep(Math.min(failures * 2, 25));
    }
  }

  /** For an answer that is given out whole, and so can simply be worked out again. */
  async whole<T>(attempt: (read: Read, tries: number) => Promise<T>): Promise<T> {
    const answers = this.resuming(async function* (read, tries) {
      const answer = await attempt(read, tries);
      await read.confirm();
      yield [answer];
    });
    const { value } = await answers.next();
    await answers.return();
    return value![0]!;
  }

  /** For a command that reads none of the series' collections, after one that has. */
  detachedRead(): Read {
    const layout = this.layout!;
    return new Read(
      this,
      layout.replica ? { ...layout, replica: undefined, time: undefined } : layout,
    );
  }

  async #begin(tries: number, documentsMoved: boolean): Promise<Read> {
    const { source } = this;
    const { latest } = source;
    if (tries === 0 && this.#readsLatest && latest && !latest.unsettled) {
      const read = new Read(this, (this.layout = latest));
      read.recheckLayout();
      return read;
    }
    if (!this.#readsLatest && !this.#replica && (await source.isReplicaSet())) {
      const { readPreference } = this.driverOptions;
      this.#replica = await chooseReplica(
        source.db,
        readPreference,
        this.readConcern,
        this.timeLimit,
      );
    }
    const replica = this.#replica;
    const layout = (this.layout = await source.load(replica));
    if (layout.unsettled) throw new StaleLayout(true);
    const isCapped = layout.members.some(({ options }) => options.capped);
    if (documentsMoved && layout.time && this.allowsSnapshot && !isCapped) {
      // A refile leaves no gap long enough for a slow query. Listings on either side of the
      // snapshot show which collections there were at it.
      const after = await source.load(replica);
      const then = await source.glance(after.time, true, replica);
      if (then.unsettled || !sameMembers(layout.members, after.members))
        throw new StaleLayout(true);
      return new Read(this, { ...after, ...then, time: after.time }, true);
    }
    if (this.#readsLatest || replica) return new Read(this, layout);
    // mongos picks a secondary for each command, so each must have caught up with the listing.
    return new Read(this, { ...layout, time: (await source.glance()).time });
  }

  #givingUp(cause: unknown): RotateError {
    const { name } = this.source;
    if (this.layout?.unsettled) return halfMovedError(name);
    return new RotateError(
      'LAYOUT_CHANGED',
      `The collections of "${name}" kept changing during this query. Try again.`,
      { cause },
    );
  }
}
