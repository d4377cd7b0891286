import type {
  BSONSerializeOptions,
  ClientSession,
  Db,
  Document,
  MongoServerError,
  MongoWriteConcernError,
} from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { rootsOf } from '../documents.js';
import { RotateError } from '../errors.js';
import { copyOfOptions } from '../mongo/copy.js';
import { PLAIN_BSON } from '../mongo/database.js';
import { driverOf } from '../mongo/driver.js';
import { hasCode, isRenamed } from '../mongo/errors.js';
import { sendRetryable } from '../mongo/retryable.js';
import { isStrict } from '../mongo/server.js';
import { checkSession, snapshotOf, transientError, withoutTimeout } from '../mongo/transactions.js';
import { writeConcernOf } from '../mongo/write-concern.js';
import { liveIn } from '../query/plan/layout.js';
import {
  BSON_OPTIONS,
  defined,
  readOptions,
  unsupported,
  type ReadOptions,
} from '../query/plan/options.js';
import type { FindRequest } from '../query/plan/read-plan.js';
import { StaleLayout, type Batches } from '../query/run/attempt.js';
import { execute } from '../query/run/execute.js';
import type { LoadedLayout } from '../query/run/layout.js';
import { Query } from '../query/run/query.js';
import { TimeLimit } from '../query/run/time-limit.js';
import type { Lease } from '../series/leases.js';
import type { Member } from '../series/members.js';
import { isLate, withDeadline } from '../series/moves/notice.js';
import type { Statement, WriteOptions } from './options.js';
import { withSharedEditLock, type LockKind } from './shared-lock.js';
import type { Clearance, WriteSource } from './source.js';

/** Nothing has been written, and the write can be safe only under the edit lock. Callers never see it. */
export class NeedsLock extends Error {}

/** Nothing has been written, and a document outside the live collection is to get a new unique key. */
export class NeedsRekeyLock extends Error {}

/** The live collection does not enforce a unique index yet. */
class LacksIndex extends StaleLayout {
  constructor(readonly index: string) {
    super();
  }
}

/** In a read for a write, the field that comes as raw BSON. */
export const ROW = '__mongoRotateRow';
const PATIENCE_MS = 30_000;
const MOST_LATE = 3;

export interface Reply {
  reply: Document;
  /** It is thrown only once the write is complete, as the driver's would be. */
  writeConcernError?: MongoWriteConcernError;
}

/** A projection of whole top-level fields, which come as raw BSON in `ROW`. */
export function rowProjection(paths: string[]): Document {
  const fields = Object.fromEntries(rootsOf(['_id', ...paths]).map((root) => [root, `$${root}`]));
  return { [ROW]: { $concatArrays: [[fields]] } };
}

/** One write by the user: its options, its session and time limit, and the lock if it has taken one. */
export class WriteCall {
  readonly options: WriteOptions;
  readonly db: Db;
  readonly bson: BSONSerializeOptions;
  /** As it is sent. Absent in a transaction, which has its own. */
  readonly writeConcern?: Document;
  readonly timeLimit: TimeLimit;
  /** The caller's session, or for a while one with a transaction of the helper's own. */
  session?: ClientSession;
  lock?: Lease;

  constructor(
    readonly source: WriteSource,
    given?: WriteOptions,
  ) {
    const { db, live } = source;
    const options = (this.options = copyOfOptions(readOptions({ ...given })));
    if (options.explain)
      throw unsupported('The option "explain" on a write', 'Explain a find with the same filter.');
    if (options.session) checkSession(db, (this.session = options.session));
    const { timeoutMS = this.transaction ? undefined : (live as Document).timeoutMS } =
      options as Document;
    this.db = this.transaction ? withoutTimeout(db) : db;
    this.timeLimit = new TimeLimit({ ...options, timeoutMS }, driverOf(db));
    this.bson = {
      ...live.bsonOptions,
      checkKeys: options.checkKeys,
      raw: false,
      fieldsAsRaw: undefined,
    };
    for (const name of BSON_OPTIONS)
      if (options[name] !== undefined) this.bson[name] = options[name];
    if (!this.transaction) this.writeConcern = writeConcernOf(db, options);
  }

  /** The session, if it is in a transaction. */
  get transaction(): ClientSession | undefined {
    return this.session?.inTransaction() ? this.session : undefined;
  }

  get isAcknowledged(): boolean {
    return this.writeConcern?.w !== 0;
  }

  layout(): Promise<LoadedLayout> {
    const { source, transaction, lock } = this;
    if (transaction) return source.layouts.inTransaction(transaction);
    return lock ? source.layoutUnder(lock) : source.layout();
  }

  /** Undefined where the server would refuse it. */
  uuidOf(member?: Member): Member['uuid'] | undefined {
    return isStrict(this.db) ? undefined : member?.uuid;
  }

  /** For a write that no UUID protects from a rotation. A transaction's snapshot does. */
  requireLock(): void {
    if (!this.lock && !this.transaction) throw new NeedsLock();
  }

  /** For a write that gives a document in `member` a new unique key. */
  requireLockForKeys({ role }: Member): void {
    if (role !== 'live' && !this.transaction && this.lock?.kind !== 'rekey')
      throw new NeedsRekeyLock();
  }

  /** For a write that has a unique key. Only the live collection's own index can decide a race for it. */
  async requireUniqueIndexes(layout: LoadedLayout): Promise<void> {
    const { lacking } = await this.source.keyRules(layout);
    if (lacking.length === 0) return;
    const live = liveIn(layout);
    // The lock waits for a swap that is between its two renames.
    if (!live) this.requireLock();
    const building = this.source.buildLacking(this.uuidOf(live), lacking);
    // The build waits for open transactions, and so perhaps for this one.
    if (!this.transaction) await building;
    throw new LacksIndex(lacking[0]!.name);
  }

  async locked<T>(work: (lock: Lease) => Promise<T>, kind: LockKind = 'edit'): Promise<T> {
    if (this.lock) return work(this.lock);
    const { db, name } = this.source.layouts;
    const { w, wtimeout } = this.writeConcern ?? {};
    return withSharedEditLock(
      { db, name },
      kind,
      (w !== 1 && wtimeout) || undefined,
      async (lock) => {
        this.lock = lock;
        return work(lock).finally(() => (this.lock = undefined));
      },
    );
  }

  /** Runs `attempt` again for as long as it fails with nothing written, because the layout has changed. */
  async retrying<T>(attempt: (layout: LoadedLayout) => Promise<T>): Promise<T> {
    const { source } = this;
    const began = performance.now();
    for (let tries = 0, late = 0; ; tries++) {
      const layout = await (this.lock && tries > 0 ? source.layouts.load() : this.layout());
      try {
        return await attempt(layout);
      } catch (error) {
        if (error instanceof NeedsLock || (isLate(error) && ++late === MOST_LATE))
          return this.locked(() => this.retrying(attempt));
        if (isLate(error)) continue;
        if (!(error instanceof StaleLayout) && !isRenamed(error)) throw error;
        if (this.transaction) throw transientError(this.db, error);
        if (performance.now() - began > PATIENCE_MS) {
          const message =
            error instanceof LacksIndex
              ? `"${layout.shape.name}" has lacked its unique index ${error.index} since a rotation, so this write was not made. "mongo-rotate run --once" adds the index, or says what stands in the way.`
              : `The collections of "${layout.shape.name}" kept changing during this write. Try again.`;
          throw new RotateError('LAYOUT_CHANGED', message, { cause: error });
        }
        if (source.layouts.latest === layout) source.layouts.forget();
        if (tries > 2) await sleep(Math.min(tries * 2, error instanceof LacksIndex ? 250 : 25));
      }
    }
  }

  /** Reads the whole series, on the primary or in the transaction. What it gives, or lacks, is confirmed. */
  async *find(spec: Partial<FindRequest>, options: ReadOptions = {}): Batches {
    const { ignoreUndefined, serializeFunctions } = this.bson;
    const { signal, left: maxTimeMS } = this.timeLimit;
    const query = new Query(this.db, this.source.layouts, {
      ...PLAIN_BSON,
      ...(this.transaction ? { session: this.transaction } : { readConcern: 'local' }),
      ...{ readPreference: 'primary', ignoreUndefined, serializeFunctions, signal, maxTimeMS },
      comment: this.options.comment,
      ...options,
    });
    query.driverOptions.fieldsAsRaw = { [ROW]: true };
    const whole = { filter: {}, sort: new Map(), skip: 0, limit: Infinity };
    const batches = execute(query, { kind: 'find', ...whole, buffered: true, ...spec });
    try {
      for (let next; !(next = await query.timeLimit.count(() => batches.next())).done;)
        yield next.value;
    } finally {
      await batches.return();
    }
  }

  /** The first match, with the top-level fields of `paths`. `from` is its collection, where that is known. */
  async findOne(
    spec: Partial<FindRequest>,
    { hint, collation }: Partial<Statement>,
    paths: string[] = [],
  ): Promise<{ row: Buffer; from?: Member } | undefined> {
    const first = { ...spec, limit: 1, projection: rowProjection(paths) };
    for await (const { documents, from } of this.find(first, {
      hint,
      collation,
      let: this.options.let,
    }))
      return { row: documents[0]![ROW][0], from };
    return undefined;
  }

  /** A transaction takes one command at a time. */
  inTurn<T>(send: () => Promise<T>): Promise<T> {
    return snapshotOf(this.transaction)?.inTurn(send) ?? send();
  }

  /** Where a recorded move could begin, until when an update or a delete may start. */
  async deadline(layout: LoadedLayout): Promise<Date | undefined> {
    if (this.lock || this.transaction || layout.movesAtomically) return undefined;
    const { isMoving, deadline } = await this.source.clearance();
    if (isMoving) throw new NeedsLock();
    return deadline;
  }

  /**
   * Runs a look for the keys of a write to `member`, and says until when that write may start.
   * `layout` must be from before the look. See duplicates.ts.
   */
  async lookForKeys(
    layout: LoadedLayout,
    member: Member | undefined,
    look: () => Promise<unknown>,
  ): Promise<Clearance | undefined> {
    const { source, lock, transaction } = this;
    await Promise.all([look(), lock || transaction ? undefined : source.clearance()]);
    if (member) this.requireLockForKeys(member);
    if (lock || transaction) return undefined;
    const clearance = await source.clearance();
    if (clearance.isRekeying || performance.now() > clearance.expiresAt) throw new NeedsLock();
    if (clearance.rekeys > (layout.state.rekeys ?? 0)) throw new StaleLayout();
    return clearance;
  }

  /** Sends one write command. Its `writeErrors` are left in the reply. */
  async send(
    layout: LoadedLayout,
    fields: Document,
    isMulti = false,
    deadline?: Date,
  ): Promise<Reply> {
    const { session, transaction, timeLimit } = this;
    const { isSharded } = layout;
    const { comment, bypassDocumentValidation } = this.options;
    const isStandalone = !isSharded && !(await this.source.layouts.isReplicaSet());
    timeLimit.signal?.throwIfAborted();
    const concern: Document | undefined = fields.writeConcern ?? this.writeConcern;
    const command = defined({
      ...fields,
      comment,
      maxTimeMS: timeLimit.left,
      bypassDocumentValidation: (!fields.deletes && bypassDocumentValidation) || undefined,
      writeConcern: transaction ? undefined : concern,
    });
    const db = withoutTimeout(this.db);
    const options = { ...this.bson, session };
    // Only the first try has the deadline. Missed by the second, it would hide that the first was applied.
    const first = deadline ? withDeadline(command, deadline, isSharded) : command;
    try {
      const isRetryable =
        !(isMulti || isStandalone || transaction) &&
        this.isAcknowledged &&
        db.client.options.retryWrites;
      const reply = await (isRetryable
        ? sendRetryable(db, first, options, { again: command, isSharded })
        : this.inTurn(() => db.command(first, options)));
      return { reply };
    } catch (error) {
      const writeConcernError = error as MongoWriteConcernError;
      if (writeConcernError.name === 'MongoWriteConcernError')
        return { reply: writeConcernError.result, writeConcernError };
      // In mid-swap there is no live collection, and a transaction across shards cannot make one.
      const isMidSwap =
        transaction &&
        isSharded &&
        layout.state.live &&
        hasCode(error, 'OperationNotSupportedInTransaction');
      throw isMidSwap ? new StaleLayout() : error;
    }
  }

  serverError(description: Document): MongoServerError {
    return new (driverOf(this.db).MongoServerError)(description);
  }

  /** The error for a duplicate that the helper has found, as the server would have given it. */
  async refusal(duplicate: Document, { returning }: Statement): Promise<MongoServerError> {
    await this.abortTransaction();
    return this.serverError(
      returning ? { ...duplicate, ok: 0, codeName: 'DuplicateKey' } : { ...duplicate, index: 0 },
    );
  }

  /** A failed write ends its transaction on the server, while the session stays in it. So does a failed find. */
  async abortTransaction(): Promise<void> {
    const { db, transaction: session } = this;
    const failing = {
      find: this.source.layouts.name,
      filter: { $expr: { $toInt: 'duplicate key' } },
    };
    if (session) await this.inTurn(() => db.command(failing, { session })).catch(() => {});
  }
}
