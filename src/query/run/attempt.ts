import {
  type BSONSerializeOptions,
  type ClusterTime,
  type Db,
  type Document,
  type ReadPreference,
} from 'mongodb';
import pLimit, { type LimitFunction } from 'p-limit';
import { BatchCursor, sessionAt, type Cursor } from '../../mongo/batch-cursor.js';
import { isEqual } from '../../mongo/bson.js';
import { ownDatabase } from '../../mongo/database.js';
import { driverOf } from '../../mongo/driver.js';
import { rawArray } from '../../mongo/raw-array.js';
import { withoutTimeout } from '../../mongo/transactions.js';
import type { Member } from '../../series/members.js';
import { WRITE_WINDOW_MS } from '../../series/moves/notice.js';
import { combineCommand, STREAM_BATCH, withOptions, type Command } from '../plan/commands.js';
import { defined, type ReadOptions } from '../plan/options.js';
import { hasOperator } from '../plan/pipeline.js';
import type { ReadPlan } from '../plan/read-plan.js';
import { mapConcurrently } from './concurrently.js';
import { ClientCursor } from './exports/cursor.js';
import { ExportScan, type ExportReader } from './exports/read.js';
import { readConcernAt, type LoadedLayout } from './layout.js';
import type { Query } from './query.js';
import { StaleLayout } from './stale.js';

export { NeedsFallback, StaleLayout } from './stale.js';

/** How many exports one query fetches from at once. */
const EXPORTS_AT_ONCE = 4;

type Time = { t: number; i: number };

function isLater(a: Time | undefined, b: Time): boolean {
  return a !== undefined && (a.t - b.t || a.i - b.i) > 0;
}

async function holds(check: Promise<boolean>): Promise<void> {
  if (!(await check)) throw new StaleLayout();
}

export interface Batch {
  documents: Document[];
  /** In a concatenation, the collection that they come from. */
  from?: Member;
  /** Nothing more comes from that collection, or else from the plan. */
  isLast?: boolean;
}

export type Batches = AsyncGenerator<Batch, void, void>;

export async function* batchesOf(cursor: Cursor, from?: Member): Batches {
  while (!cursor.isExhausted) {
    const documents = await cursor.next();
    cursor.prefetch();
    yield { documents, from, isLast: cursor.isExhausted };
  }
}

/** One try at a query, on one layout. Nothing that it reads may be returned before `confirm`. */
export class ReadAttempt implements ExportReader {
  readonly options: ReadOptions;
  readonly bson: BSONSerializeOptions;
  liveFirst = false;
  /** Its layout is from an earlier query, and no check of that has begun. */
  isUnchecked = false;
  readonly #cursors = new Set<Pick<Cursor, 'close'>>();
  readonly #uncheckedNames = new Set<Member>();
  #exportTurns?: LimitFunction;
  #layoutCheck = Promise.resolve();
  #unconfirmed = true;
  #isClosed = false;

  /** `atSnapshot`, the collections are read as they all were at the layout's time. */
  constructor(
    readonly query: Query,
    readonly layout: LoadedLayout,
    readonly atSnapshot = Boolean(layout.snapshot),
  ) {
    this.options = query.options;
    this.bson = query.driverOptions;
  }

  /** Checks a reused layout while the first commands are under way. A read by key leaves it until later. */
  begin({ kind, asksAll }: ReadPlan): void {
    if (!this.isUnchecked || asksAll || kind === 'first') return;
    this.isUnchecked = false;
    this.#layoutCheck = Promise.all([
      holds(this.layout.checks.hasNothingNew()),
      this.#checkState(),
    ]).then(() => {});
    this.#layoutCheck.catch(() => {});
  }

  /** Throws StaleLayout if what has been read so far could be short or doubled. */
  async confirm(): Promise<void> {
    if (!this.#unconfirmed) return;
    this.#unconfirmed = false;
    await Promise.all([
      this.isUnchecked ? holds(this.layout.checks.hasSameNames()) : this.#checkNames(),
      this.#layoutCheck.then(() => this.#checkState()),
    ]);
  }

  /** One match is a right answer whatever else has changed, unless it is a copy that a move has made. */
  async firstMatch(find: () => Promise<Batch | undefined>): Promise<Batch | undefined> {
    const { source, readsLatest } = this.query;
    if (!readsLatest || this.atSnapshot) return find();
    const [found] = await Promise.all([
      find(),
      source.hasNoCopies(this.layout, WRITE_WINDOW_MS / 2) || this.layout.checks.readState(),
    ]);
    if (found && source.hasNoCopies(this.layout)) this.#unconfirmed = false;
    return found;
  }

  /** Runs the commands side by side, and gives their results in order, confirmed. */
  async fanOut<T>(commands: Command[], ask: (command: Command) => Promise<T>): Promise<T[]> {
    // The live collection goes first, while it still has its name.
    const asking = mapConcurrently(commands.toReversed(), async (command) => {
      const result = await ask(command);
      if (this.#byName(command)[0]?.role === 'live') await this.#checkNames();
      return result;
    });
    const [results] = await Promise.all([asking, this.#layoutCheck]);
    await this.confirm();
    return results.reverse();
  }

  open<T = Document>(command: Command, raw = false): Cursor<T> {
    if (command.exported) {
      const results = new ExportScan(this, command).results<T>(raw);
      this.#exportTurns ??= pLimit(EXPORTS_AT_ONCE);
      const cursor = new ClientCursor(results, command.exported.limit, this.#exportTurns);
      this.#cursors.add(cursor);
      return cursor;
    }
    const { db, driverOptions, snapshot } = this.query;
    const readPreference = this.#readPreference;
    let replies = 0;
    const cursor: BatchCursor<T> = new BatchCursor<T>(db, this.#toSend(command), {
      ...driverOptions,
      ...snapshot?.cursorOptions,
      raw,
      readPreference,
      // A transaction keeps to one mongos.
      isOnPrimary:
        readPreference.mode === 'primary' && (!this.layout.isSharded || snapshot?.isTransaction),
      batchSize: command.batchSize,
      clusterTime: this.#clusterTime,
      snapshot,
      onReply: (isLast, session) => {
        this.query.observe(session);
        if (replies++ === 0) this.#onReply(this.#byName(command));
        else if (!command.isMaterialized) this.#onReply(command.byName);
        if (isLast) this.#cursors.delete(cursor);
      },
    });
    this.#cursors.add(cursor);
    return cursor;
  }

  /** For a command that opens no cursor. */
  async send(command: Command, bson: BSONSerializeOptions): Promise<Document> {
    const { db, driverOptions, snapshot } = this.query;
    const session = snapshot?.session ?? sessionAt(db, this.#clusterTime);
    const options = { ...driverOptions, ...bson, readPreference: this.#readPreference, session };
    const send = async (): Promise<Document> => db.command(this.#toSend(command), options);
    const reply = await (snapshot?.inTurn(send) ?? send().finally(() => session.endSession()));
    this.query.observe(session);
    this.#onReply(this.#byName(command));
    return reply;
  }

  async runOn<T>(
    documents: Buffer[],
    stages: Document[],
    raw: boolean,
    fields?: string[],
  ): Promise<T[]> {
    const command = combineCommand(this, rawArray(documents, fields), stages);
    if (hasOperator(stages, '$lookup', '$graphLookup')) return this.open<T>(command, raw).toArray();
    return this.#openApart<T>(this.query.db, withOptions(this, command), raw).toArray();
  }

  async *runIn(
    database: string,
    collection: string,
    pipeline: Document[],
  ): AsyncGenerator<Buffer[]> {
    const { collation = this.layout.collation } = this.options;
    const fields = { aggregate: collection, pipeline, cursor: { batchSize: STREAM_BATCH } };
    const command = { ...withOptions(this, { members: [], fields }), collation };
    const db = withoutTimeout(ownDatabase(this.query.db, database));
    // A secondary may not have all of a copy yet.
    const cursor = this.#openApart<Buffer>(db, command, true, driverOf(db).ReadPreference.primary);
    try {
      while (!cursor.isExhausted) yield await cursor.next();
    } finally {
      await cursor.close();
    }
  }

  assertOpen(): void {
    this.query.driverOptions.signal?.throwIfAborted();
    if (this.#isClosed) throw new StaleLayout();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    if (this.#cursors.size > 0)
      await Promise.allSettled([...this.#cursors].map((cursor) => cursor.close()));
    if (this.query.snapshot) await this.query.snapshot.idle();
  }

  /** The latest time that a command may wait for, signed. */
  get #clusterTime(): ClusterTime | undefined {
    const { time } = this.layout;
    const known = this.query.options.session?.clusterTime;
    return known && !isLater(time?.clusterTime, known.clusterTime) ? known : time;
  }

  get #readPreference(): ReadPreference {
    return (this.layout.replica ?? this.query.driverOptions).readPreference;
  }

  /** For a command that reads none of the series' collections, and so needs no snapshot and no replica. */
  #openApart<T>(
    db: Db,
    command: Document,
    raw: boolean,
    readPreference = this.query.driverOptions.readPreference,
  ): BatchCursor<T> {
    this.assertOpen();
    const { driverOptions, timeLimit } = this.query;
    return new BatchCursor<T>(db, defined({ ...command, maxTimeMS: timeLimit.left }), {
      ...driverOptions,
      raw,
      readPreference,
      isOnPrimary: readPreference.mode === 'primary' && !this.layout.isSharded,
      batchSize: command.cursor.batchSize,
    });
  }

  #toSend(command: Command): Document {
    if (this.#isClosed) throw new StaleLayout();
    const { readConcern: level, timeLimit, after } = this.query;
    const { time } = this.layout;
    const body = withOptions(this, command);
    if (timeLimit.left) body.maxTimeMS = timeLimit.left;
    if (level ?? time ?? after)
      body.readConcern = {
        ...(level && { level }),
        ...(time && readConcernAt(time, this.atSnapshot)),
        ...(after &&
          !this.atSnapshot &&
          !isLater(time?.clusterTime, after) && { afterClusterTime: after }),
      };
    return body;
  }

  #byName({ members, byName = [] }: Command): Member[] {
    return this.layout.isStrict ? [...members, ...byName] : byName;
  }

  #onReply(byName: Member[] = []): void {
    this.#unconfirmed = true;
    for (const member of byName) this.#uncheckedNames.add(member);
  }

  /** A command that goes by name may have met another collection, or none. */
  async #checkNames(): Promise<void> {
    const members = [...this.#uncheckedNames];
    this.#uncheckedNames.clear();
    if (members.length > 0) await holds(this.query.source.stillNamed(members, this.layout));
  }

  async #checkState(): Promise<void> {
    const { source, readsLatest } = this.query;
    if (this.layout.snapshot && (await source.hasMoved(this.layout))) throw new StaleLayout(true);
    if (this.atSnapshot || source.isQuiet(this.layout)) return;
    const { version, time, state, replica, checks } = this.layout;
    const now = await (readsLatest ? checks.readState() : source.readState(time, false, replica));
    if (now.unsettled || now.version !== version) throw new StaleLayout(true);
    if (!isEqual(now.state.settings, state.settings)) throw new StaleLayout();
  }
}
