import type {
  AnyBulkWriteOperation,
  BulkWriteOptions,
  BulkWriteResult,
  DeleteOptions,
  DeleteResult,
  Document,
  Filter,
  FindOneAndDeleteOptions,
  FindOneAndReplaceOptions,
  FindOneAndUpdateOptions,
  InferIdType,
  InsertManyResult,
  InsertOneOptions,
  InsertOneResult,
  ModifyResult,
  OptionalUnlessRequiredId,
  ReplaceOptions,
  Sort,
  UpdateFilter,
  UpdateOptions,
  UpdateResult,
  WithId,
  WithoutId,
} from 'mongodb';
import { copyOf } from '../../mongo/copy.js';
import { driverOf } from '../../mongo/driver.js';
import type { Outcome } from '../../write/apply.js';
import { bulkWrite } from '../../write/bulk.js';
import { WriteCall } from '../../write/call.js';
import { insertAll } from '../../write/insert.js';
import { NewDocument } from '../../write/new-document.js';
import type { HoldOptions, Statement, WriteOptions } from '../../write/options.js';
import type { WriteSource } from '../../write/source.js';
import { runStatement, toStatement, type Method } from '../../write/statement.js';
import { Writer, type WriterOptions } from '../../write/writer.js';

export type RotatingUpdateOptions = UpdateOptions & { sort?: Sort };
export type RotatingDeleteOptions = DeleteOptions & HoldOptions;

type Update<T> = UpdateFilter<T> | Document[];
type WithMetadata = { includeResultMetadata: true };
type Found<T extends Document> = ModifyResult<T> | WithId<T> | null;

/** The driver's methods for writing documents, across a series. */
export abstract class CollectionWrites<T extends Document> {
  readonly #source: WriteSource;

  /** @internal */
  constructor(source: WriteSource) {
    this.#source = source;
  }

  async insertOne(
    document: OptionalUnlessRequiredId<T>,
    options?: InsertOneOptions,
  ): Promise<InsertOneResult<T>> {
    const call = new WriteCall(this.#source, options);
    const one = new NewDocument(call, document);
    const acknowledged = call.isAcknowledged;
    await call.timeLimit.count(() =>
      insertAll(call, [one], true, (_, error) => {
        if (error && acknowledged) throw call.serverError({ ...error, index: 0 });
      }),
    );
    return { acknowledged, insertedId: one.id as InferIdType<T> };
  }

  async insertMany(
    documents: readonly OptionalUnlessRequiredId<T>[],
    options?: BulkWriteOptions,
  ): Promise<InsertManyResult<T>> {
    const call = new WriteCall(this.#source, options);
    if (!Array.isArray(documents))
      throw new (driverOf(call.db).MongoInvalidArgumentError)(
        'Argument "docs" must be an array of documents',
      );
    const operations = documents.map((document: unknown) => ({
      insertOne: document ? { document } : null,
    }));
    const { insertedCount, insertedIds } = await call.timeLimit.count(bulkWrite(call, operations));
    return {
      acknowledged: call.isAcknowledged,
      insertedCount,
      insertedIds: insertedIds as InsertManyResult<T>['insertedIds'],
    };
  }

  async bulkWrite(
    operations: readonly AnyBulkWriteOperation<T>[],
    options?: BulkWriteOptions & HoldOptions,
  ): Promise<BulkWriteResult> {
    const call = new WriteCall(this.#source, options);
    return call.timeLimit.count(bulkWrite(call, operations)) as Promise<never>;
  }

  /** Batches inserts. */
  writer(options?: WriterOptions): Writer<T> {
    return new Writer(this, this.#source.live, options);
  }

  updateOne(
    filter: Filter<T>,
    update: Update<T>,
    options?: RotatingUpdateOptions,
  ): Promise<UpdateResult<T>> {
    return this.#update('updateOne', { filter, update }, options);
  }

  updateMany(
    filter: Filter<T>,
    update: Update<T>,
    options?: UpdateOptions,
  ): Promise<UpdateResult<T>> {
    return this.#update('updateMany', { filter, update }, options);
  }

  replaceOne(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options?: ReplaceOptions,
  ): Promise<UpdateResult<T>> {
    return this.#update('replaceOne', { filter, replacement }, options);
  }

  async deleteOne(filter: Filter<T> = {}, options?: RotatingDeleteOptions): Promise<DeleteResult> {
    const { n } = await this.#write('deleteOne', { filter, sort: undefined }, options);
    return { acknowledged: true, deletedCount: n };
  }

  /** Unlike the driver's, it needs a filter: `{}` matches every document of every period. */
  async deleteMany(filter: Filter<T>, options?: RotatingDeleteOptions): Promise<DeleteResult> {
    const { n } = await this.#write('deleteMany', { filter }, options);
    return { acknowledged: true, deletedCount: n };
  }

  findOneAndUpdate(
    filter: Filter<T>,
    update: Update<T>,
    options: FindOneAndUpdateOptions & WithMetadata,
  ): Promise<ModifyResult<T>>;
  findOneAndUpdate(
    filter: Filter<T>,
    update: Update<T>,
    options?: FindOneAndUpdateOptions,
  ): Promise<WithId<T> | null>;
  findOneAndUpdate(
    filter: Filter<T>,
    update: Update<T>,
    options?: WriteOptions,
  ): Promise<Found<T>> {
    return this.#findAndModify('updateOne', { filter, update }, options);
  }

  findOneAndReplace(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options: FindOneAndReplaceOptions & WithMetadata,
  ): Promise<ModifyResult<T>>;
  findOneAndReplace(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options?: FindOneAndReplaceOptions,
  ): Promise<WithId<T> | null>;
  findOneAndReplace(
    filter: Filter<T>,
    replacement: WithoutId<T>,
    options?: WriteOptions,
  ): Promise<Found<T>> {
    return this.#findAndModify('replaceOne', { filter, replacement }, options);
  }

  findOneAndDelete(
    filter: Filter<T>,
    options: FindOneAndDeleteOptions & HoldOptions & WithMetadata,
  ): Promise<ModifyResult<T>>;
  findOneAndDelete(
    filter: Filter<T>,
    options?: FindOneAndDeleteOptions & HoldOptions,
  ): Promise<WithId<T> | null>;
  findOneAndDelete(filter: Filter<T>, options?: WriteOptions): Promise<Found<T>> {
    return this.#findAndModify('deleteOne', { filter }, { ...options, returnDocument: undefined });
  }

  async #update(method: Method, model: Document, options?: WriteOptions): Promise<UpdateResult<T>> {
    const { n, modified, upserted } = await this.#write(method, model, options);
    return {
      acknowledged: true,
      modifiedCount: modified,
      upsertedId: (upserted ? upserted._id : null) as InferIdType<T> | null,
      upsertedCount: upserted ? 1 : 0,
      matchedCount: upserted ? 0 : n,
    };
  }

  async #findAndModify(method: Method, model: Document, options?: WriteOptions): Promise<Found<T>> {
    const returning = {
      new: options?.returnDocument === 'after',
      fields: copyOf(options?.projection ?? undefined),
    };
    const { reply } = await this.#write(method, model, options, returning);
    return (options?.includeResultMetadata ? reply : (reply.value ?? null)) as Found<T>;
  }

  async #write(
    method: Method,
    model: Document,
    options?: WriteOptions,
    returning?: Statement['returning'],
  ): Promise<Outcome> {
    const call = new WriteCall(this.#source, options);
    const statement = { ...toStatement(call, method, { ...call.options, ...model }), returning };
    const outcome = await call.timeLimit.count(() => runStatement(call, statement));
    if (outcome.writeConcernError) throw outcome.writeConcernError;
    return outcome;
  }
}
