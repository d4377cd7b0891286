import type { LimitFunction } from 'p-limit';
import type { Cursor } from '../../../mongo/batch-cursor.js';

/** Batches that the client makes, read as a server's cursor is. */
export class ClientCursor<T> implements Cursor<T> {
  readonly #batches: AsyncIterator<T[]> | Iterator<T[]>;
  #arriving?: Promise<T[]>;
  #hasEnded = false;

  /** It ends after `left` documents or more. `inTurn` keeps many cursors from all working at once. */
  constructor(
    batches: AsyncGenerator<T[]> | Generator<T[]>,
    private left = Infinity,
    private readonly inTurn?: LimitFunction,
  ) {
    this.#batches = batches;
  }

  get isExhausted(): boolean {
    return this.#hasEnded && !this.#arriving;
  }

  prefetch(): void {
    if (this.#arriving || this.#hasEnded) return;
    this.#arriving = this.inTurn?.(() => this.#fetch()) ?? this.#fetch();
    // A failure is reported by `next`, or does not matter as the cursor is closed first.
    this.#arriving.catch(() => {});
  }

  async next(): Promise<T[]> {
    this.prefetch();
    const documents = await this.#arriving;
    this.#arriving = undefined;
    return documents ?? [];
  }

  async toArray(inspect?: (batch: T[]) => void): Promise<T[]> {
    const batches: T[][] = [];
    while (!this.isExhausted) {
      batches.push(await this.next());
      inspect?.(batches.at(-1)!);
    }
    return batches.flat();
  }

  /** It does not wait for a fetch that is under way. */
  close(): Promise<void> {
    this.#hasEnded = true;
    Promise.resolve(this.#batches.return?.()).catch(() => {});
    return Promise.resolve();
  }

  async #fetch(): Promise<T[]> {
    for (let next; !this.#hasEnded && !(next = await this.#batches.next()).done;) {
      if ((this.left -= next.value.length) <= 0) await this.close();
      if (next.value.length > 0) return next.value;
    }
    this.#hasEnded = true;
    return [];
  }
}
