import {
  Long,
  type Abortable,
  type BSONSerializeOptions,
  type ClientSession,
  type Db,
  type Document,
  type ReadPreference,
  type RunCommandCursor,
} from 'mongodb';
import { addAbortListener } from 'node:events';
import { RotateError } from '../errors.js';
import { PLAIN_BSON } from './database.js';
import type { Server } from './server.js';

/** A server cursor, read a reply at a time. */
export interface Replies<T> {
  /** Whether `next` has given all there is. */
  readonly hasEnded: boolean;
  /** Not to be called again before it has settled. */
  next(): Promise<T[]>;
  close(): Promise<void>;
}

export interface ReplyOptions extends BSONSerializeOptions, Abortable {
  session: ClientSession;
  readPreference?: ReadPreference;
  /** For the replies after the first. */
  batchSize?: number;
}

const RAW_BATCHES = { raw: false, fieldsAsRaw: { firstBatch: true, nextBatch: true } };

function closedUnderIt(): RotateError {
  return new RotateError('USAGE', 'The client was closed during this query.');
}

/** The driver's cursor keeps to the server that it began on. */
class CursorReplies<T> implements Replies<T> {
  hasEnded = false;
  readonly #cursor: RunCommandCursor;

  constructor(db: Db, command: Document, { batchSize, ...options }: ReplyOptions) {
    this.#cursor = db.runCursorCommand(command, options);
    if (batchSize) this.#cursor.setBatchSize(batchSize);
    if (command.comment !== undefined) this.#cursor.setComment(command.comment);
  }

  async next(): Promise<T[]> {
    const hasMore = await this.#cursor.hasNext();
    // The driver gives the same answer for a cursor that was closed under it as for one that ended.
    if (!hasMore && this.#cursor.killed) throw closedUnderIt();
    this.hasEnded = !hasMore || Boolean(this.#cursor.id?.isZero());
    return this.#cursor.readBufferedDocuments() as T[];
  }

  close(): Promise<void> {
    return this.#cursor.close();
  }
}

/** Plain commands are twice as fast, as the driver's cursor first indexes each document's fields. */
class CommandReplies<T> implements Replies<T> {
  hasEnded = false;
  #open?: { id: Long; collection: string };
  readonly #aborting?: Disposable;

  constructor(
    private readonly db: Db,
    private readonly command: Document,
    private readonly options: ReplyOptions,
  ) {
    if (options.raw) this.options = { ...options, ...RAW_BATCHES };
    this.#aborting = options.signal && addAbortListener(options.signal, () => void this.close());
  }

  async next(): Promise<T[]> {
    const { db, options, command } = this;
    if (options.session.hasEnded) throw closedUnderIt();
    const { cursor } = await db.command(
      this.#open
        ? {
            getMore: this.#open.id,
            collection: this.#open.collection,
            ...(options.batchSize && { batchSize: options.batchSize }),
            ...(command.comment !== undefined && { comment: command.comment }),
          }
        : command,
      options,
    );
    // The caller's BSON options decide which kind of number the id arrives as.
    const id = Long.fromString(String(cursor.id));
    this.hasEnded = id.isZero();
    this.#open = this.hasEnded
      ? undefined
      : { id, collection: (cursor.ns as string).slice(db.databaseName.length + 1) };
    if (this.hasEnded) this.#aborting?.[Symbol.dispose]();
    return (cursor.firstBatch ?? cursor.nextBatch) as T[];
  }

  async close(): Promise<void> {
    this.#aborting?.[Symbol.dispose]();
    if (!this.#open) return;
    const kill = { killCursors: this.#open.collection, cursors: [this.#open.id] };
    // Left open, it ends by itself with its session.
    await this.db.command(kill, { session: this.options.session }).catch(() => {});
  }
}

/** `isOnPrimary` says that every command is sure to reach one server: no secondary, and no router. */
export function openReplies<T>(
  db: Db,
  command: Document,
  isOnPrimary: boolean,
  options: ReplyOptions,
): Replies<T> {
  return isOnPrimary
    ? new CommandReplies(db, command, options)
    : new CursorReplies(db, command, options);
}

/** What a find gives, as raw BSON, `batchSize` documents at a time. */
export async function* rawBatches(
  db: Db,
  server: Server,
  find: Document,
  batchSize: number,
): AsyncGenerator<Buffer[]> {
  const session = db.client.startSession({ causalConsistency: false });
  const options = { ...PLAIN_BSON, raw: true, session, batchSize };
  const command = { ...find, batchSize };
  const replies = openReplies<Buffer>(db, command, server.topology !== 'sharded', options);
  try {
    while (!replies.hasEnded) yield await replies.next();
  } finally {
    await replies.close();
    await session.endSession();
  }
}
