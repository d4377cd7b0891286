import type { Document, RunCommandCursor } from 'mongodb';

/** A server cursor, read a reply at a time. */
export class Feed<T = Document> {
  #arriving?: Promise<boolean>;

  constructor(
    private readonly cursor: RunCommandCursor,
    private readonly onReply: () => void,
  ) {}

  /** Whether `next` would give nothing, as far as is known without asking. */
  get isSpent(): boolean {
    return (
      this.cursor.bufferedCount() === 0 && (this.cursor.closed || Boolean(this.cursor.id?.isZero()))
    );
  }

  /** Asks for the next reply, so that the server works while the caller does. */
  prefetch(): void {
    if (this.#arriving) return;
    this.#arriving = this.cursor.hasNext().finally(this.onReply);
    // A failure is reported by `next`, or does not matter as the feed is closed first.
    this.#arriving.catch(() => {});
  }

  /** Never empty before the end. */
  async next(): Promise<T[]> {
    if (!this.#arriving && this.isSpent && this.cursor.id) return [];
    this.prefetch();
    const hasMore = await this.#arriving;
    this.#arriving = undefined;
    return hasMore ? (this.cursor.readBufferedDocuments() as T[]) : [];
  }

  async all(): Promise<T[]> {
    const batches: T[][] = [];
    for (let batch = await this.next(); batch.length > 0; batch = await this.next())
      batches.push(batch);
    return batches.length === 1 ? batches[0]! : batches.flat();
  }

  async close(): Promise<void> {
    // Closing a cursor whose first reply is still to come would leave it open on the server.
    if (this.#arriving) void this.#arriving.finally(() => this.cursor.close()).catch(() => {});
    else await this.cursor.close();
  }
}
