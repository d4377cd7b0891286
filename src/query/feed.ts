import type { ClientSession, Document, RunCommandCursor } from 'mongodb';
import { RotateError } from '../errors.js';

/** A server cursor, read a reply at a time. It ends its session when the server is done with it. */
export class Feed<T = Document> {
  #arriving?: Promise<boolean>;
  #hasLastReply = false;

  constructor(
    private readonly cursor: RunCommandCursor,
    private readonly session: ClientSession,
    private readonly onReply: (isLast: boolean) => void,
  ) {}

  /** Whether `next` would give nothing, as far as is known without asking. */
  get isSpent(): boolean {
    return this.#hasLastReply && this.cursor.bufferedCount() === 0;
  }

  /** Asks for the next reply, so that the server works while the caller does. */
  prefetch(): void {
    if (this.#arriving || this.isSpent) return;
    this.#arriving = this.#fetch();
    // A failure is reported by `next`, or does not matter as the feed is closed first.
    this.#arriving.catch(() => {});
  }

  /** Never empty before the end. */
  async next(): Promise<T[]> {
    this.prefetch();
    const hasMore = await this.#arriving;
    this.#arriving = undefined;
    return hasMore ? (this.cursor.readBufferedDocuments() as T[]) : [];
  }

  /** The replies that are left. */
  async *[Symbol.asyncIterator](): AsyncGenerator<T[], void> {
    for (let reply = await this.next(); reply.length > 0; reply = await this.next()) yield reply;
  }

  async all(): Promise<T[]> {
    const batches: T[][] = [];
    while (!this.isSpent) batches.push(await this.next());
    return batches.length === 1 ? batches[0]! : ([] as T[]).concat(...batches);
  }

  async close(): Promise<void> {
    const close = (): Promise<void> => this.cursor.close().finally(() => this.session.endSession());
    // Closing a cursor whose first reply is still to come would leave it open on the server.
    if (this.#arriving) this.#arriving.finally(close).catch(() => {});
    else await close();
  }

  async #fetch(): Promise<boolean> {
    const hasMore = await this.cursor.hasNext();
    // The driver gives the same answer for a cursor that was closed under it as for one that ended.
    if (!hasMore && this.cursor.killed)
      throw new RotateError('USAGE', 'The client was closed during this query.');
    this.#hasLastReply = !hasMore || Boolean(this.cursor.id?.isZero());
    if (this.#hasLastReply) void this.session.endSession();
    this.onReply(this.#hasLastReply);
    return hasMore;
  }
}
