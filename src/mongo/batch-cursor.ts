import {
  Long,
  type Abortable,
  type ClientSession,
  type ClusterTime,
  type Db,
  type Document,
  type RunCommandCursor,
  type RunCommandOptions,
} from 'mongodb';
import { RotateError } from '../errors.js';
import { PLAIN_BSON } from './database.js';
import { rawCursor } from './raw.js';
import type { Server } from './server.js';
import type { SessionSnapshot } from './transactions.js';

export interface BatchOptions extends RunCommandOptions, Abortable {
  /** Every command is sure to reach one server: there is no secondary, and no mongos. */
  isOnPrimary?: boolean;
  /** For `getMore`. */
  batchSize?: number;
  /** For the cursor's own session, which it has unless it is given one. */
  clusterTime?: ClusterTime;
  /** The caller's snapshot, whose session then takes the place of its own. */
  snapshot?: SessionSnapshot;
  onReply?: (isLast: boolean, session: ClientSession) => void;
}

export const RAW_BATCHES = { raw: false, fieldsAsRaw: { firstBatch: true, nextBatch: true } };

/** A server refuses to wait for a time that it has not seen, unless a session brings it along signed. */
export function sessionAt({ client }: Db, time?: ClusterTime): ClientSession {
  const session = client.startSession();
  if (time) session.advanceClusterTime(time);
  return session;
}

/** With `timeoutMS`, driver 6 would add a limit to a plain `getMore`, which the server refuses. */
function hasDriverTimeout(db: Db, session: ClientSession): boolean {
  return ((db as Document).timeoutMS ?? (session as Document).timeoutContext ?? null) !== null;
}

function clientClosed(): RotateError {
  return new RotateError('USAGE', 'The client was closed during this query.');
}

export type Cursor<T = Document> = Pick<BatchCursor<T>, keyof BatchCursor>;

/**
 * A server cursor, read a batch at a time. On a primary it sends plain commands, which is twice as
 * fast as the driver's cursor. Elsewhere it uses the driver's, as only that keeps to one server.
 */
export class BatchCursor<T = Document> {
  readonly #options: RunCommandOptions & { session: ClientSession };
  readonly #driverCursor?: RunCommandCursor;
  readonly #onAbort = (): void => void this.#kill();
  #open?: { id: Long; collection: string };
  #arriving?: Promise<T[]>;
  #hasEnded = false;
  #isClosed = false;

  constructor(
    private readonly db: Db,
    private readonly command: Document,
    private readonly settings: BatchOptions,
  ) {
    const { isOnPrimary, batchSize, clusterTime, snapshot, onReply, ...options } = settings;
    const session = snapshot?.session ?? options.session ?? sessionAt(db, clusterTime);
    this.#options = { ...options, session, ...(options.raw && RAW_BATCHES) };
    if (isOnPrimary && !hasDriverTimeout(db, session)) {
      // What `addAbortListener` returns cannot be disposed of under Jest 29, which has another Symbol.dispose.
      options.signal?.addEventListener('abort', this.#onAbort);
    } else {
      this.#driverCursor = db.runCursorCommand(command, this.#options);
      if (options.raw) rawCursor(this.#driverCursor);
      if (batchSize) this.#driverCursor.setBatchSize(batchSize);
      if (command.comment !== undefined) this.#driverCursor.setComment(command.comment);
    }
  }

  /** Whether `next` has given all there is. */
  get isExhausted(): boolean {
    return this.#hasEnded && !this.#arriving;
  }

  /** Asks for the next batch, so that the server works while the caller does. */
  prefetch(): void {
    // The caller may use its own session as soon as it has a batch.
    if (!this.settings.snapshot) this.#request();
  }

  /** Never empty before the end. */
  async next(): Promise<T[]> {
    this.#request();
    const documents = await this.#arriving;
    this.#arriving = undefined;
    return documents ?? [];
  }

  /** `inspect` sees each batch, and may throw to stop early. */
  async toArray(inspect?: (batch: T[]) => void): Promise<T[]> {
    const batches: T[][] = [];
    try {
      while (!this.isExhausted) {
        batches.push(await this.next());
        inspect?.(batches.at(-1)!);
      }
    } catch (error) {
      await this.close();
      throw error;
    }
    return batches.length === 1 ? batches[0]! : ([] as T[]).concat(...batches);
  }

  async close(): Promise<void> {
    const close = (): Promise<void> => this.#kill().finally(() => this.#release());
    this.#isClosed = true;
    // Closing a cursor whose first reply is still to come would leave it open on the server.
    const closing = this.#arriving?.then(close, close).catch(() => {}) ?? close();
    if (!this.#arriving || this.settings.snapshot) await closing;
  }

  #request(): void {
    if (this.#arriving || this.#hasEnded) return;
    this.#arriving = this.#inTurn(() => this.#fetch());
    // A failure is reported by `next`, or does not matter as the cursor is closed first.
    this.#arriving.catch(() => {});
  }

  #inTurn<R>(send: () => Promise<R>): Promise<R> {
    return this.settings.snapshot?.inTurn(send) ?? send();
  }

  async #fetch(): Promise<T[]> {
    if (this.#isClosed) throw new RotateError('USAGE', 'The cursor is closed.');
    let documents: T[] = [];
    while (documents.length === 0 && !this.#hasEnded)
      documents = await (this.#driverCursor ? this.#readDriver(this.#driverCursor) : this.#send());
    if (this.#hasEnded) void this.#release();
    this.settings.onReply?.(this.#hasEnded, this.#options.session);
    return documents;
  }

  async #readDriver(cursor: RunCommandCursor): Promise<T[]> {
    const hasMore = await cursor.hasNext();
    // The driver gives the same answer for a cursor that was closed under it as for one that ended.
    if (!hasMore && cursor.killed) throw clientClosed();
    this.#hasEnded = !hasMore || Boolean(cursor.id?.isZero());
    return cursor.readBufferedDocuments() as T[];
  }

  async #send(): Promise<T[]> {
    const { db, command, settings } = this;
    if (this.#options.session.hasEnded) throw clientClosed();
    const getMore = this.#open && {
      getMore: this.#open.id,
      collection: this.#open.collection,
      ...(settings.batchSize && { batchSize: settings.batchSize }),
      ...(command.comment !== undefined && { comment: command.comment }),
    };
    const { cursor } = await db.command(getMore ?? command, this.#options);
    // The caller's BSON options decide which kind of number the id arrives as.
    const id = Long.fromString(String(cursor.id));
    const collection = (cursor.ns as string).slice(db.databaseName.length + 1);
    this.#hasEnded = id.isZero();
    this.#open = this.#hasEnded ? undefined : { id, collection };
    return (cursor.firstBatch ?? cursor.nextBatch) as T[];
  }

  async #kill(): Promise<void> {
    const open = this.#open;
    const kill = async (): Promise<unknown> =>
      open
        ? this.db.command(
            { killCursors: open.collection, cursors: [open.id] },
            { session: this.#options.session },
          )
        : this.#driverCursor?.close();
    // If this fails, the cursor ends with its session or its transaction.
    await this.#inTurn(kill).catch(() => {});
  }

  async #release(): Promise<void> {
    this.settings.signal?.removeEventListener('abort', this.#onAbort);
    if (!this.settings.snapshot && !this.settings.session) await this.#options.session.endSession();
  }
}

/** What a find gives, as raw BSON, `batchSize` documents at a time. `prefetch` reads one batch ahead. */
export async function* rawBatches(
  db: Db,
  server: Server,
  find: Document,
  batchSize: number,
  { prefetch = false } = {},
): AsyncGenerator<Buffer[]> {
  const isOnPrimary = server.topology !== 'sharded';
  const options = { ...PLAIN_BSON, batchSize, isOnPrimary };
  const cursor = new BatchCursor<Buffer>(db, { ...find, batchSize }, { ...options, raw: true });
  try {
    while (!cursor.isExhausted) {
      const documents = await cursor.next();
      if (prefetch) cursor.prefetch();
      yield documents;
    }
  } finally {
    await cursor.close();
  }
}
