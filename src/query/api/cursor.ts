import type { Document, ReadConcernLike, ReadPreferenceLike } from 'mongodb';
import { Readable } from 'node:stream';
import { RotateError } from '../../errors.js';
import { copyOfOptions } from '../../mongo/copy.js';
import { driverOf, type Driver } from '../../mongo/driver.js';
import { unsupported, wholeNumber, type ReadOptions } from '../plan/options.js';
import type { ReadRequest } from '../plan/read-plan.js';
import type { Batches } from '../run/attempt.js';
import { execute } from '../run/execute.js';
import { explain, type Explanation } from '../run/explain.js';
import type { Query } from '../run/query.js';

/** What the driver's cursors have in common. It starts at the first read. */
export abstract class BaseCursor<T, Options extends ReadOptions = ReadOptions>
  implements AsyncIterable<T>, AsyncDisposable
{
  #running?: { query: Query; batches: Batches };
  #buffer: Document[] = [];
  #position = 0;
  #filling?: Promise<boolean>;
  #hasEnded = false;
  #isClosed = false;
  #transform?: (document: unknown) => unknown;

  constructor(
    protected readonly makeQuery: (options: ReadOptions) => Query,
    protected options: Options,
  ) {
    this.options = { ...options };
  }

  /** `buffered` says that the caller keeps every document. */
  protected abstract run(query: Query, buffered: boolean): Batches;
  abstract clone(): BaseCursor<T, Options>;

  get closed(): boolean {
    return this.#isClosed || (this.#hasEnded && this.bufferedCount() === 0);
  }

  bufferedCount(): number {
    return this.#buffer.length - this.#position;
  }

  readBufferedDocuments(count: number = Infinity): T[] {
    const documents = this.#buffer.slice(this.#position, this.#position + count);
    this.#position += documents.length;
    return documents as T[];
  }

  /** @internal The documents that are left, some at a time. */
  async *batches(): AsyncGenerator<T[], void> {
    while (await this.hasNext()) yield this.readBufferedDocuments(1000);
  }

  async hasNext(): Promise<boolean> {
    this.options.signal?.throwIfAborted();
    return this.bufferedCount() > 0 || this.#fill(false);
  }

  async next(): Promise<T | null> {
    this.options.signal?.throwIfAborted();
    if (this.#isClosed) throw new this.#driver.MongoCursorExhaustedError();
    while (this.bufferedCount() === 0) if (!(await this.#fill(false))) return null;
    return this.#take();
  }

  tryNext(): Promise<T | null> {
    return this.next();
  }

  async toArray(): Promise<T[]> {
    this.options.signal?.throwIfAborted();
    const all: T[] = [];
    try {
      while (this.bufferedCount() > 0 || (await this.#fill(true))) {
        while (this.bufferedCount() > 0) all.push(this.#take());
      }
    } finally {
      await this.#end();
    }
    return all;
  }

  /** Stops when `visit` returns false. */
  async forEach(visit: (document: T) => unknown): Promise<void> {
    for await (const document of this) if (visit(document) === false) break;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T, void, void> {
    const { signal } = this.options;
    try {
      signal?.throwIfAborted();
      while (this.bufferedCount() > 0 || (await this.#fill(false))) {
        yield this.#take();
        signal?.throwIfAborted();
      }
    } finally {
      await this.close();
    }
  }

  stream(): Readable & AsyncIterable<T> {
    return Readable.from(this).once('close', () => void this.close());
  }

  map<U>(transform: (document: T) => U): BaseCursor<U, Options> {
    this.assertUnstarted();
    const earlier = this.#transform;
    this.#transform = (document) => transform((earlier ? earlier(document) : document) as T);
    return this as BaseCursor<unknown, Options> as BaseCursor<U, Options>;
  }

  batchSize(size: number): this {
    return this.set({ batchSize: wholeNumber('batchSize', size, 0) });
  }

  /** For the whole query, over all its collections. */
  maxTimeMS(maxTimeMS: number): this {
    return this.set({ maxTimeMS });
  }

  withReadPreference(readPreference: ReadPreferenceLike): this {
    return this.set({ readPreference });
  }

  withReadConcern(readConcern: ReadConcernLike): this {
    return this.set({ readConcern });
  }

  addCursorFlag(flag: string): never {
    throw unsupported(`The cursor flag "${flag}"`, 'To follow inserts, use watch().');
  }

  rewind(): void {
    void this.#end();
    this.#running = this.#filling = undefined;
    this.#buffer = [];
    this.#position = 0;
    this.#hasEnded = this.#isClosed = false;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#position = this.#buffer.length;
    await this.#end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  protected set(options: Partial<Options> | ReadOptions): this {
    this.assertUnstarted();
    this.options = { ...this.options, ...options };
    return this;
  }

  /** As in the driver, the objects within the options are read when the query starts. */
  protected newQuery(): Query {
    return this.makeQuery(copyOfOptions(this.options));
  }

  protected assertUnstarted(): void {
    if (this.#running) throw new this.#driver.MongoCursorInUseError();
  }

  get #driver(): Driver {
    return driverOf(this.makeQuery({ readConcern: 'local' }).db);
  }

  #take(): T {
    const document = this.#buffer[this.#position++];
    const result = this.#transform ? this.#transform(document) : document;
    if (result !== null) return result as T;
    void this.close();
    throw new RotateError(
      'USAGE',
      'A cursor was mapped to null, which marks its end. Return another value.',
    );
  }

  #fill(buffered: boolean): Promise<boolean> {
    if (this.#hasEnded) return Promise.resolve(false);
    return (this.#filling ??= this.#fetch(buffered).finally(() => (this.#filling = undefined)));
  }

  async #fetch(buffered: boolean): Promise<boolean> {
    if (!this.#running) {
      const query = this.newQuery();
      this.#running = { query, batches: this.run(query, buffered) };
    }
    const { query, batches } = this.#running;
    try {
      const { done, value } = await query.timeLimit.count(() => batches.next());
      if (done || this.#hasEnded) return !(this.#hasEnded = true);
      [this.#buffer, this.#position] = [value.documents, 0];
      return true;
    } catch (error) {
      // After an abort, the query may still be winding down.
      this.#hasEnded = this.#isClosed = true;
      batches.return().catch(() => {});
      throw error;
    }
  }

  async #end(): Promise<void> {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    await this.#running?.batches.return();
  }
}

/** A cursor over the series' documents. */
export abstract class RotatingCursor<
  T,
  Options extends ReadOptions = ReadOptions,
> extends BaseCursor<T, Options> {
  protected abstract request(buffered: boolean): ReadRequest;

  /** Which collections are read or skipped, and by which commands. A verbosity adds the server's plans. */
  async explain(verbosity?: string): Promise<Explanation> {
    return explain(this.newQuery(), this.request(false), verbosity);
  }

  protected run(query: Query, buffered: boolean): Batches {
    return execute(query, this.request(buffered));
  }
}
