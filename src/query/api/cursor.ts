import type {
  Document,
  MongoDBNamespace,
  ReadConcern,
  ReadConcernLike,
  ReadPreference,
  ReadPreferenceLike,
} from 'mongodb';
import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import { RotateError } from '../../errors.js';
import { copyOfOptions } from '../../mongo/copy.js';
import { driverOf, type Driver } from '../../mongo/driver.js';
import { namespaceOf } from '../../mongo/namespace.js';
import { readOptions, wholeNumber, type ReadOptions } from '../plan/options.js';
import type { ReadRequest } from '../plan/read-plan.js';
import type { Batches } from '../run/attempt.js';
import { execute } from '../run/execute.js';
import { explain, type Explanation, type Verbosity } from '../run/explain.js';
import type { Query } from '../run/query.js';

const CURSOR_FLAGS = [
  'tailable',
  'oplogReplay',
  'noCursorTimeout',
  'awaitData',
  'exhaust',
  'partial',
];

/** What the driver's cursors have in common. It starts at the first read. */
export abstract class BaseCursor<T, Options extends ReadOptions = ReadOptions>
  extends EventEmitter<{ close: [] }>
  implements AsyncIterable<T>, AsyncDisposable
{
  #running?: { query: Query; batches: Batches };
  #buffer: Document[] = [];
  #position = 0;
  #filling?: Promise<boolean>;
  #hasEnded = false;
  #isClosed = false;
  #wasKilled = false;
  #transform?: (document: unknown) => unknown;

  constructor(
    protected readonly makeQuery: (options: ReadOptions) => Query,
    protected options: Options,
  ) {
    super();
    this.options = readOptions(options);
  }

  /** `buffered` says that the caller keeps every document. */
  protected abstract run(query: Query, buffered: boolean): Batches;
  abstract clone(): BaseCursor<T, Options>;

  get namespace(): MongoDBNamespace {
    const { db, source } = this.#query;
    return namespaceOf(db, source.name);
  }

  get readPreference(): ReadPreference {
    return this.#query.driverOptions.readPreference;
  }

  get readConcern(): ReadConcern | undefined {
    const { db, readConcern } = this.#query;
    return driverOf(db).ReadConcern.fromOptions({ readConcern } as ReadOptions);
  }

  /** Whether it was closed before its end. */
  get killed(): boolean {
    return this.#wasKilled;
  }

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
        while (this.bufferedCount() > 0)
          all.push(this.#transform ? await this.#take() : this.#take());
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

  /** `transform` is driver 6's. */
  stream({ transform }: { transform?: (document: T) => unknown } = {}): Readable &
    AsyncIterable<T> {
    return Readable.from(transform ? this.map(transform) : this).once(
      'close',
      () => void this.close(),
    );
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

  addCursorFlag(flag: string, value: boolean): this {
    if (!CURSOR_FLAGS.includes(flag))
      throw new RotateError(
        'USAGE',
        `"${flag}" is not a cursor flag. Use ${CURSOR_FLAGS.join(', ')}.`,
      );
    return this.set({ [flag]: value });
  }

  rewind(): void {
    void this.#end();
    this.#running = this.#filling = undefined;
    this.#buffer = [];
    this.#position = 0;
    this.#hasEnded = this.#isClosed = this.#wasKilled = false;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#position = this.#buffer.length;
    await this.#end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  protected start(query: Query, buffered: boolean): Batches {
    return this.run(query, buffered);
  }

  protected set(options: Partial<Options> | ReadOptions): this {
    this.assertUnstarted();
    this.options = { ...this.options, ...readOptions(options) };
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

  get #query(): Query {
    return this.#running?.query ?? this.newQuery();
  }

  #markEnded(): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.emit('close');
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
      this.#running = { query, batches: this.start(query, buffered) };
    }
    const { query, batches } = this.#running;
    try {
      const { done, value } = await query.timeLimit.count(() => batches.next());
      if (done) this.#markEnded();
      if (done || this.#hasEnded) return false;
      [this.#buffer, this.#position] = [value.documents, 0];
      return true;
    } catch (error) {
      // After an abort, the query may still be winding down.
      this.#isClosed = true;
      this.#markEnded();
      batches.return().catch(() => {});
      throw error;
    }
  }

  async #end(): Promise<void> {
    if (this.#hasEnded) return;
    this.#wasKilled = Boolean(this.#running);
    this.#markEnded();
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
  async explain(
    verbosity: Verbosity | undefined = (this.options as Document).explain,
  ): Promise<Explanation> {
    return explain(this.newQuery(), this.request(false), verbosity);
  }

  protected override start(query: Query, buffered: boolean): Batches {
    const { explain: verbosity } = this.options as Document;
    return verbosity ? this.#explained(verbosity) : this.run(query, buffered);
  }

  /** With the option `explain`, the explanation is the only document. */
  async *#explained(verbosity: Verbosity): Batches {
    yield { documents: [await this.explain(verbosity)] };
  }

  protected run(query: Query, buffered: boolean): Batches {
    return execute(query, this.request(buffered));
  }
}
