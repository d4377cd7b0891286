import type { ClientSession, Document } from 'mongodb';
import type { Replies } from '../../mongo/batch-cursor.js';

/** Replies that can be asked for ahead of need. It ends its session when the server is done with it. */
export class Feed<T = Document> {
  #arriving?: Promise<T[]>;

  constructor(
    private readonly replies: Replies<T>,
    private readonly session: ClientSession,
    private readonly onReply: (isLast: boolean) => void,
  ) {}

  /** Whether `next` would give nothing, as far as is known without asking. */
  get isSpent(): boolean {
    return this.replies.hasEnded && !this.#arriving;
  }

  /** Asks for the next reply, so that the server works while the caller does. */
  prefetch(): void {
    if (this.#arriving || this.replies.hasEnded) return;
    this.#arriving = this.#fetch();
    // A failure is reported by `next`, or does not matter as the feed is closed first.
    this.#arriving.catch(() => {});
  }

  /** Never empty before the end. */
  async next(): Promise<T[]> {
    this.prefetch();
    const documents = await this.#arriving;
    this.#arriving = undefined;
    return documents ?? [];
  }

  /** The replies that are left. */
  async *[Symbol.asyncIterator](): AsyncGenerator<T[], void> {
    for (let reply = await this.next(); reply.length > 0; reply = await this.next()) yield reply;
  }

  /** `onReply` may throw, to stop early. */
  async all(onReply?: (reply: T[]) => void): Promise<T[]> {
    const batches: T[][] = [];
    while (!this.isSpent) {
      const reply = await this.next();
      onReply?.(reply);
      batches.push(reply);
    }
    return batches.length === 1 ? batches[0]! : ([] as T[]).concat(...batches);
  }

  async close(): Promise<void> {
    const close = (): Promise<void> =>
      this.replies.close().finally(() => this.session.endSession());
    // Closing a cursor whose first reply is still to come would leave it open on the server.
    if (this.#arriving) this.#arriving.finally(close).catch(() => {});
    else await close();
  }

  async #fetch(): Promise<T[]> {
    let documents: T[] = [];
    while (documents.length === 0 && !this.replies.hasEnded) documents = await this.replies.next();
    if (this.replies.hasEnded) void this.session.endSession();
    this.onReply(this.replies.hasEnded);
    return documents;
  }
}
