import type { ClientSession, Db, Document, MongoError } from 'mongodb';
import { messageOf, RotateError } from '../errors.js';
import { ownDatabase, PLAIN_BSON, withDbOptions } from './database.js';
import { driverOf } from './driver.js';
import { pinnedTo } from './pinned.js';

/** The server's default limit. */
const LONGEST_TRANSACTION_MS = 60_000;

/** The driver makes a new one for each transaction. */
interface Transaction {
  isStarting: boolean;
  /** The mongos that it keeps to. */
  server?: { description: { address: string } };
  options: { readConcern?: { level: string } };
}

function transactionOf(session: ClientSession): Transaction | undefined {
  if (!session.inTransaction()) return undefined;
  return (session as unknown as { transaction: Transaction }).transaction;
}

/** The one snapshot that a caller's session reads: that of a transaction, or of a snapshot session. */
export class SessionSnapshot {
  readonly #transaction?: Transaction;
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(readonly session: ClientSession) {
    this.#transaction = transactionOf(session);
  }

  get isTransaction(): boolean {
    return Boolean(this.#transaction);
  }

  /** Whether the transaction has yet to send its first command. */
  get isStarting(): boolean {
    return Boolean(this.#transaction?.isStarting);
  }

  /** At any other read concern, each shard takes its own snapshot when it is first asked. */
  get spansShards(): boolean {
    return !this.#transaction || this.#transaction.options.readConcern?.level === 'snapshot';
  }

  /** In driver 6, a cursor must be given the `timeoutMS` of `withTransaction`, or its `getMore` fails. */
  get cursorOptions(): Document {
    const left: number | undefined = (this.session as Document).timeoutContext?.remainingTimeMS;
    if (left === undefined) return {};
    return { timeoutMS: left === Infinity ? 0 : Math.max(1, Math.ceil(left)) };
  }

  /** A session takes one command at a time, and none that was meant for an earlier transaction. */
  inTurn<T>(send: () => Promise<T>): Promise<T> {
    const result = this.#lastTurn.then(() => {
      if (transactionOf(this.session) === this.#transaction) return send();
      throw new RotateError(
        'USAGE',
        'The transaction ended while a call or a cursor in it was under way. Finish with those first.',
      );
    });
    this.#lastTurn = result.catch(() => {});
    return result;
  }

  /** Resolves once the commands that have been given a turn are over. */
  async idle(): Promise<void> {
    await this.#lastTurn;
  }

  /** Whether the transaction is known to have begun within the last `ms`. */
  async isYoungerThan(db: Db, ms: number): Promise<boolean> {
    if (ms > LONGEST_TRANSACTION_MS) return true;
    const { server } = this.#transaction!;
    if (!server) return false;
    // A mongos shows users their own transactions. The shards would ask for a privilege.
    const pipeline = [
      { $currentOp: { idleSessions: true, localOps: true } },
      { $match: { 'lsid.id': this.session.id!.id } },
      { $group: { _id: null, micros: { $max: '$transaction.timeOpenMicros' } } },
    ];
    const admin = ownDatabase(db, 'admin');
    const readPreference = pinnedTo(db, server.description.address, admin.readPreference);
    const reply = await admin
      .command({ aggregate: 1, pipeline, cursor: {} }, { ...PLAIN_BSON, readPreference })
      // It is refused under serverApi.strict, for one.
      .catch(() => undefined);
    const oldest: Document | undefined = reply?.cursor.firstBatch[0];
    return Boolean(oldest?.micros) && oldest!.micros / 1000 < ms;
  }
}

const snapshots = new WeakMap<object, SessionSnapshot>();

/** The same object for as long as the snapshot lasts. Undefined if the session reads none. */
export function snapshotOf(session?: ClientSession | null): SessionSnapshot | undefined {
  const key = session && (session.snapshotEnabled ? session : transactionOf(session));
  if (!key) return undefined;
  if (!snapshots.has(key)) snapshots.set(key, new SessionSnapshot(session));
  return snapshots.get(key);
}

/** For commands in a transaction, where driver 6 refuses a `timeoutMS` that they inherit. */
export function withoutTimeout(db: Db): Db {
  const none: Document = { timeoutMS: undefined };
  return (db as Document).timeoutMS === undefined ? db : withDbOptions(db, none);
}

/** `withTransaction` starts over only for an error of its own driver's class that has this label. */
export function transientError(db: Db, cause: unknown): MongoError {
  const error = new (driverOf(db).MongoError)(
    `A rotation or a refile got in the way of this transaction (${messageOf(cause)}). Run it again.`,
    { cause: cause as Error },
  );
  error.addErrorLabel('TransientTransactionError');
  return Object.assign(error, { code: 'LAYOUT_CHANGED', retryable: true });
}

/** For a snapshot that the collections no longer fit. Only a new one can cure that. */
export function lostSnapshot(db: Db, { isTransaction }: SessionSnapshot, cause: unknown): Error {
  if (isTransaction) return transientError(db, cause);
  return new RotateError(
    'LAYOUT_CHANGED',
    `The collections cannot be read as of this session's snapshot (${messageOf(cause)}). Start a new session.`,
    { cause },
  );
}

/** Refuses what the driver would, for a session whose commands may be sent in others. */
export function checkSession(db: Db, session: ClientSession): void {
  if (typeof session.inTransaction !== 'function')
    throw new RotateError('USAGE', '"session" is not a session. Pass client.startSession().');
  const { MongoExpiredSessionError, MongoInvalidArgumentError } = driverOf(db);
  if (session.hasEnded)
    throw new MongoExpiredSessionError('Use of expired sessions is not permitted');
  if ((session as unknown as Pick<Db, 'client'>).client !== db.client)
    throw new MongoInvalidArgumentError('ClientSession must be from the same MongoClient');
}
