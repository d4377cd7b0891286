import {
  type Collection,
  type Document,
  type MongoBulkWriteError,
  type OptionalUnlessRequiredId,
  type WriteConcernSettings,
  type WriteError,
} from 'mongodb';
import { messageOf, RotateError } from '../errors.js';
import { copyOfDocument } from '../mongo/copy.js';
import { driverOf } from '../mongo/driver.js';
import { plural } from '../text.js';
import { LARGEST_DOCUMENT } from './new-document.js';

export interface WriterOptions {
  /** Documents a batch. 1,000 by default. */
  batchSize?: number;
  /** The longest that a document waits for its batch to fill. 100 by default. */
  delayMs?: number;
  writeConcern?: WriteConcernSettings;
  /** Called at each failure. The next `write`, `flush` or `close` still throws it. */
  onError?: (error: WriterError) => void;
}

const BATCH_BYTES = 4 * 2 ** 20;
/** One batch in flight and one behind it. With more, `write` waits. */
const MOST_QUEUED = 2;

export class WriterError extends RotateError {
  override readonly name = 'WriterError';

  /** `documents` were refused or, if the connection failed, may not have been written. */
  constructor(
    readonly documents: Document[],
    cause: unknown,
  ) {
    super(
      'PARTIAL_WRITE',
      `${plural(documents.length, 'document')} may not have been written: ${messageOf(cause)}`,
      { cause },
    );
  }
}

export class Writer<T extends Document = Document> implements AsyncDisposable {
  #batch: OptionalUnlessRequiredId<T>[] = [];
  #bytes = 0;
  #timer?: NodeJS.Timeout;
  /** Batches go out one at a time, to keep their order. */
  readonly #queued: Promise<void>[] = [];
  #failure?: WriterError;
  #isClosed = false;

  /** @internal */
  constructor(
    private readonly collection: Pick<Collection<T>, 'insertMany'>,
    private readonly live: Pick<Collection, 'db' | 'bsonOptions'>,
    private readonly options: WriterOptions = {},
  ) {
    const { batchSize = 1, delayMs = 0, writeConcern, onError, ...others } = options;
    if (
      !(Number.isInteger(batchSize) && batchSize > 0 && delayMs >= 0) ||
      Object.keys(others).length > 0
    ) {
      throw new RotateError(
        'USAGE',
        `A writer takes batchSize (above 0), delayMs (0 or more), writeConcern and onError, but got ${Object.keys(options).join(', ')}.`,
      );
    }
  }

  /** Resolves once the document is queued and there is room for more. If it throws, it was not queued. */
  async write(document: OptionalUnlessRequiredId<T>): Promise<void> {
    if (this.#isClosed) throw new RotateError('USAGE', 'This writer is closed. Make a new one.');
    this.#throwFailure();
    // Callers often reuse one object.
    const copy = copyOfDocument(document);
    const bytes = driverOf(this.live.db).BSON.calculateObjectSize(copy, this.live.bsonOptions);
    if (bytes > LARGEST_DOCUMENT)
      throw new WriterError([copy], new Error('it is larger than 16 MB'));

    this.#batch.push(copy);
    this.#bytes += bytes;
    const { batchSize = 1000, delayMs = 100 } = this.options;
    if (this.#batch.length >= batchSize || this.#bytes >= BATCH_BYTES) this.#send();
    else this.#timer ??= setTimeout(() => this.#send(), delayMs);
    if (this.#queued.length >= MOST_QUEUED) await this.#queued.at(-MOST_QUEUED);
  }

  /** Waits until all that has been written is stored, and throws what has failed since the last call. */
  async flush(): Promise<void> {
    this.#send();
    await this.#queued.at(-1);
    this.#throwFailure();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.flush();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #send(): void {
    clearTimeout(this.#timer);
    const batch = this.#batch;
    [this.#batch, this.#bytes, this.#timer] = [[], 0, undefined];
    if (batch.length > 0) this.#queued.push(this.#insert(batch, this.#queued.at(-1)));
  }

  async #insert(batch: OptionalUnlessRequiredId<T>[], earlier?: Promise<void>): Promise<void> {
    await earlier;
    const { writeConcern, onError } = this.options;
    try {
      await this.collection.insertMany(batch, {
        ordered: false,
        ...(writeConcern && { writeConcern }),
      });
    } catch (cause) {
      const { writeErrors = [], result } = cause as Partial<MongoBulkWriteError>;
      const refused = (writeErrors as WriteError[]).map(({ index }) => batch[index]!);
      const lost = refused.length > 0 && !result?.getWriteConcernError() ? refused : batch;
      this.#failure = new WriterError(
        [...(this.#failure?.documents ?? []), ...lost],
        this.#failure?.cause ?? cause,
      );
      if (onError) queueMicrotask(() => onError(new WriterError(lost, cause)));
    }
    void this.#queued.shift();
  }

  #throwFailure(): void {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
  }
}
