import { setTimeout as sleep } from 'node:timers/promises';
import type { CommandOperationOptions, CreateIndexesOptions, Db, Document } from 'mongodb';
import { driverOf } from '../../mongo/driver.js';
import type { Index } from '../../mongo/indexes.js';
import { isStrict } from '../../mongo/server.js';
import { writeConcernOf } from '../../mongo/write-concern.js';
import { defined, unsupported } from '../../query/plan/options.js';
import type { LayoutSource, LoadedLayout } from '../../query/run/layout.js';
import { TimeLimit } from '../../query/run/time-limit.js';
import { IS_UNEXPIRED, leasesWhere, withLease, type Lease } from '../../series/leases.js';
import type { Member } from '../../series/members.js';
import { readState, states } from '../../series/state.js';
import { keptChanging } from './catalog.js';

export type IndexCommandOptions = Pick<
  CreateIndexesOptions,
  'comment' | 'commitQuorum' | 'ignoreUndefined' | 'maxTimeMS' | 'session' | 'timeoutMS'
> & { signal?: AbortSignal } & Pick<CommandOperationOptions, 'writeConcern'>;

/** By now a build has either begun or is queued for its lock, and a rename cannot get ahead of it. */
const BUILD_START_MS = 1000;

/** A lock that is held for longer than this is that of an update, which makes no collection. */
const FILING_MS = 30_000;

/** One call that changes indexes: its options, and the commands that it sends. */
export class IndexCall {
  readonly timeLimit: TimeLimit;

  constructor(
    readonly db: Db,
    readonly source: LayoutSource,
    readonly options: IndexCommandOptions,
  ) {
    if (options.session?.inTransaction())
      throw unsupported('A change of indexes in a transaction', 'Make it before the transaction.');
    this.timeLimit = new TimeLimit(options, driverOf(db));
  }

  run<T>(work: (call: IndexCall) => Promise<T>): Promise<T> {
    return this.timeLimit.count(() => work(this).finally(() => this.source.forget()));
  }

  /** Makes the collection if it is not there, unless `collectionUUID` is given. */
  create(name: string, indexes: Index[], collectionUUID?: unknown): Promise<Document> {
    const { commitQuorum } = this.options;
    return this.#send({ createIndexes: name, collectionUUID, indexes, commitQuorum });
  }

  /** Never makes a collection, should the member have been renamed or dropped. */
  async build(member: Member, indexes: Index[], layout: LoadedLayout): Promise<Document> {
    if (!isStrict(this.db)) return this.create(member.name, indexes, member.uuid);
    // The Stable API has no collectionUUID, so the lock keeps the name in place until the build has begun.
    const { building } = await withLease(this.#holder, 'edit', async () => {
      if (!(await this.source.stillNamed([member], layout))) throw keptChanging(this.source.name);
      const building = this.create(member.name, indexes);
      await Promise.race([building, sleep(BUILD_START_MS, undefined, { ref: false })]);
      return { building };
    });
    return building;
  }

  drop(name: string, index: string): Promise<Document> {
    return this.#send({ dropIndexes: name, index });
  }

  /**
   * Runs `work`, which must be short, while no live collection is being made, swapped or mended.
   * Afterwards, no collection is still being made from the indexes that there were before.
   */
  async betweenRotations(work: (lease: Lease) => Promise<void>): Promise<void> {
    await withLease(this.#holder, 'live', work);
    await this.#outwaitFiling();
  }

  /** A refile or an import reads the indexes and makes a collection within one lock. */
  async #outwaitFiling(): Promise<void> {
    const { db, name, signal } = this.#holder;
    const { claims = [] } = await readState({ db, name });
    const tokens = claims
      .filter(({ kind }) => ['move', 'edit'].includes(kind))
      .map(({ token }) => token);
    const held = leasesWhere({ $and: [{ $in: ['$$this.token', tokens] }, IS_UNEXPIRED] });
    const filter = { _id: name, $expr: { $anyElementTrue: held } };
    const deadline = performance.now() + FILING_MS;
    while (tokens.length > 0 && performance.now() < deadline && (await states(db).findOne(filter)))
      await sleep(20, undefined, { signal });
  }

  get #holder(): Parameters<typeof withLease>[0] {
    return { db: this.source.db, name: this.source.name, signal: this.timeLimit.signal };
  }

  #send(command: Document): Promise<Document> {
    const { db, options, timeLimit } = this;
    const { comment, session, ignoreUndefined = db.bsonOptions.ignoreUndefined } = options;
    timeLimit.signal?.throwIfAborted();
    const writeConcern = writeConcernOf(db, options);
    return db.command(defined({ ...command, comment, writeConcern, maxTimeMS: timeLimit.left }), {
      session,
      ignoreUndefined,
    });
  }
}
