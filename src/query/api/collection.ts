import type {
  BulkWriteOptions,
  ChangeStream,
  ChangeStreamDocument,
  ChangeStreamOptions,
  Collection,
  CreateIndexesOptions,
  Db,
  DeleteResult,
  Document,
  DropIndexesOptions,
  Filter,
  Flatten,
  IndexDescription,
  IndexDescriptionCompact,
  IndexDescriptionInfo,
  IndexInformationOptions,
  IndexSpecification,
  InsertManyResult,
  InsertOneOptions,
  InsertOneResult,
  ListIndexesOptions,
  OptionalUnlessRequiredId,
  UpdateFilter,
  UpdateResult,
  WithId,
} from 'mongodb';
import { RotateError } from '../../errors.js';
import { isZone, UNITS } from '../../model/period.js';
import { copyOf, copyOfOptions } from '../../mongo/copy.js';
import type { AnyDb } from '../../mongo/driver.js';
import { tolerate } from '../../mongo/errors.js';
import { adaptDb } from '../../mongo/translate.js';
import {
  DELETE_OPTIONS,
  editAll,
  UPDATE_OPTIONS,
  type RotatingDeleteOptions,
  type RotatingUpdateOptions,
} from '../../write/edit.js';
import { IndexCall, type IndexCommandOptions } from '../../write/indexes/call.js';
import { createIndexes } from '../../write/indexes/create.js';
import { describeIndex } from '../../write/indexes/descriptions.js';
import { dropAllIndexes, dropIndex } from '../../write/indexes/drop.js';
import { Writer, type WriterOptions } from '../../write/writer.js';
import {
  FIND_OPTIONS,
  READ_OPTIONS,
  refuseOthers,
  unsupported,
  wholeNumber,
  type ReadOptions,
  type RotatingFindOptions,
} from '../plan/options.js';
import { AGGREGATE_OPTIONS, type RotatingAggregateOptions } from '../plan/output.js';
import { findRequest } from '../plan/planner.js';
import { count, readAll } from '../run/execute.js';
import { LayoutSource, type SeriesOptions } from '../run/layout.js';
import { Query } from '../run/query.js';
import { RotatingAggregationCursor } from './aggregation-cursor.js';
import { RotatingFindCursor } from './find-cursor.js';
import { RotatingIndexesCursor } from './indexes-cursor.js';
import { page, type Page } from './page.js';

export type PageOptions = Omit<RotatingFindOptions, 'skip' | 'hint'> & { after?: string | null };
export type RotatingCountOptions = ReadOptions & { skip?: number; limit?: number };

type IndexListing = IndexDescriptionInfo[] | IndexDescriptionCompact;

const DOCUMENT_EVENTS = ['insert', 'update', 'replace', 'delete'];

function without(names: readonly string[], ...excluded: string[]): string[] {
  return names.filter((name) => !excluded.includes(name));
}

/** A series, used as one collection. */
export class RotatingCollection<T extends Document = Document> {
  readonly #db: Db;
  readonly #live: Collection<T>;
  readonly #source: LayoutSource;

  constructor(
    db: Db,
    readonly collectionName: string,
    options: SeriesOptions = {},
  ) {
    const { period = 'month', timezone, ...others } = options;
    const [unknown] = without(Object.keys(others), 'timeField', 'appendOnly');
    const fault = unknown
      ? `"${unknown}" is not an option. Use timeField, period, timezone or appendOnly`
      : !UNITS.includes(period)
        ? `"${period}" is not a period. Use ${UNITS.join(', ')}`
        : timezone &&
          !isZone(timezone) &&
          `"${timezone}" is not a zone. Use an IANA name like Europe/Paris`;
    if (fault) throw new RotateError('CONFIG', `${fault}.`);
    this.#db = db;
    this.#live = db.collection<T>(collectionName);
    this.#source = new LayoutSource(db, collectionName, { ...options });
  }

  get dbName(): string {
    return this.#db.databaseName;
  }

  get namespace(): string {
    return this.#live.namespace;
  }

  find<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: RotatingFindOptions = {},
  ): RotatingFindCursor<R> {
    refuseOthers(options, FIND_OPTIONS);
    return new RotatingFindCursor(this.#query, filter, options);
  }

  async findOne<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: RotatingFindOptions = {},
  ): Promise<R | null> {
    const [document = null] = await this.find<R>(filter, { ...options, limit: 1 }).toArray();
    return document;
  }

  async countDocuments(
    filter: Filter<T> = {},
    options: RotatingCountOptions = {},
  ): Promise<number> {
    const spec = findRequest(filter, options);
    return this.#run(options, [...READ_OPTIONS, 'skip', 'limit'], (query) => count(query, spec));
  }

  estimatedDocumentCount(
    options: Pick<
      ReadOptions,
      'comment' | 'maxTimeMS' | 'readPreference' | 'session' | 'signal'
    > = {},
  ): Promise<number> {
    return this.#run(
      // The running totals are always the latest, whatever the client's read concern.
      { ...options, readConcern: 'local' },
      ['comment', 'maxTimeMS', 'readConcern', 'readPreference', 'session', 'signal'],
      count,
    );
  }

  distinct<K extends keyof WithId<T>>(
    key: K,
    filter?: Filter<T>,
    options?: ReadOptions,
  ): Promise<Flatten<WithId<T>[K]>[]>;
  distinct(key: string, filter?: Filter<T>, options?: ReadOptions): Promise<Document[string][]>;
  distinct(key: string, filter: Filter<T> = {}, options: ReadOptions = {}): Promise<unknown[]> {
    return this.#run(options, without(READ_OPTIONS, 'let'), async (query) => {
      const rows = await readAll(query, { kind: 'distinct', key, filter: copyOf(filter) });
      return rows.map(({ _id }): unknown => _id);
    });
  }

  aggregate<R extends Document = Document>(
    pipeline: Document[] = [],
    options: RotatingAggregateOptions = {},
  ): RotatingAggregationCursor<R> {
    refuseOthers(options, AGGREGATE_OPTIONS);
    return new RotatingAggregationCursor(this.#query, pipeline, options);
  }

  /** Newest first and 50 a page, unless the options say otherwise. */
  async page<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: PageOptions = {},
  ): Promise<Page<R>> {
    const spec = findRequest(filter, {
      ...options,
      limit: wholeNumber('limit', options.limit ?? 50, 1),
    });
    const allowed = [...without(FIND_OPTIONS, 'skip', 'hint'), 'after'];
    return this.#run(options, allowed, (query) => page(query, spec, options.after)) as Promise<
      Page<R>
    >;
  }

  insertOne(
    document: OptionalUnlessRequiredId<T>,
    options?: InsertOneOptions,
  ): Promise<InsertOneResult<T>> {
    return this.#live.insertOne(document, options);
  }

  insertMany(
    documents: readonly OptionalUnlessRequiredId<T>[],
    options?: BulkWriteOptions,
  ): Promise<InsertManyResult<T>> {
    return this.#live.insertMany(documents, options);
  }

  /** Batches inserts into the live collection. */
  writer(options?: WriterOptions): Writer<T> {
    return new Writer(this.#live, options);
  }

  async updateMany(
    filter: Filter<T>,
    update: UpdateFilter<T> | Document[],
    options: RotatingUpdateOptions = {},
  ): Promise<UpdateResult<T>> {
    refuseOthers(options, UPDATE_OPTIONS);
    const { matched, modified } = await editAll(
      this.#db,
      this.#source,
      copyOf(filter),
      copyOf(update ?? {}),
      copyOfOptions(options),
    );
    return {
      acknowledged: true,
      matchedCount: matched,
      modifiedCount: modified,
      upsertedCount: 0,
      upsertedId: null,
    };
  }

  async deleteMany(filter: Filter<T>, options: RotatingDeleteOptions = {}): Promise<DeleteResult> {
    refuseOthers(options, DELETE_OPTIONS);
    const { matched } = await editAll(
      this.#db,
      this.#source,
      copyOf(filter),
      undefined,
      copyOfOptions(options),
    );
    return { acknowledged: true, deletedCount: matched };
  }

  /** With `commandOptions`, as in the driver, every one of `options` is sent as part of the index. */
  async createIndex(
    key: IndexSpecification,
    options: CreateIndexesOptions = {},
    commandOptions?: CreateIndexesOptions,
  ): Promise<string> {
    const index = describeIndex({ ...options, key }, Boolean(commandOptions));
    await this.#changeIndexes(commandOptions ?? options, (call) => createIndexes(call, [index]));
    return index.name;
  }

  async createIndexes(
    descriptions: IndexDescription[],
    options?: CreateIndexesOptions,
    allowUnknownIndexOptions = false,
  ): Promise<string[]> {
    const indexes = descriptions.map((one) => describeIndex(one, allowUnknownIndexOptions));
    await this.#changeIndexes(options, (call) => createIndexes(call, indexes));
    return indexes.map(({ name }) => name);
  }

  dropIndex(name: string, options?: DropIndexesOptions): Promise<Document> {
    return this.#changeIndexes(options, (call) => dropIndex(call, name));
  }

  /** False if the series has no collection. */
  async dropIndexes(options?: DropIndexesOptions): Promise<boolean> {
    return Boolean(
      await this.#changeIndexes(options, dropAllIndexes).catch(tolerate('NamespaceNotFound')),
    );
  }

  listIndexes(options: ListIndexesOptions = {}): RotatingIndexesCursor {
    return new RotatingIndexesCursor(this.#query, options);
  }

  indexes(options?: IndexInformationOptions & { full?: true }): Promise<IndexDescriptionInfo[]>;
  indexes(options: IndexInformationOptions & { full: false }): Promise<IndexDescriptionCompact>;
  indexes(options?: IndexInformationOptions): Promise<IndexListing>;
  async indexes({ full = true, ...options }: IndexInformationOptions = {}): Promise<IndexListing> {
    const all = (await this.listIndexes(options).toArray()) as IndexDescriptionInfo[];
    return full
      ? all
      : Object.fromEntries(all.map(({ name, key }) => [name!, Object.entries(key)]));
  }

  indexInformation(
    options?: IndexInformationOptions & { full?: false },
  ): Promise<IndexDescriptionCompact>;
  indexInformation(
    options: IndexInformationOptions & { full: true },
  ): Promise<IndexDescriptionInfo[]>;
  indexInformation(options?: IndexInformationOptions): Promise<IndexListing>;
  indexInformation(options?: IndexInformationOptions): Promise<IndexListing> {
    return this.indexes({ ...options, full: options?.full ?? false });
  }

  async indexExists(names: string | string[], options?: ListIndexesOptions): Promise<boolean> {
    const present = await this.indexes({ ...options, full: false });
    return [names].flat().every((name) => Object.hasOwn(present, name));
  }

  /** Changes to the live collection. The stream is on the database, so a rotation does not end it. */
  watch<C extends Document = ChangeStreamDocument<T>>(
    pipeline: Document[] = [],
    options: ChangeStreamOptions = {},
  ): ChangeStream<T, C> {
    if (options.fullDocument === 'updateLookup') {
      throw unsupported(
        'fullDocument "updateLookup"',
        'It would look in the wrong collection after a rotation; use post-images.',
      );
    }
    if (options.showExpandedEvents)
      throw unsupported('The option "showExpandedEvents"', 'Watch the database instead.');
    const own = {
      $match: { 'ns.coll': this.collectionName, operationType: { $in: DOCUMENT_EVENTS } },
    };
    return this.#db.watch<T, C>([own, ...pipeline], options);
  }

  readonly #query = (options: ReadOptions): Query => new Query(this.#db, this.#source, options);

  async #changeIndexes<R>(
    options: IndexCommandOptions | undefined,
    work: (call: IndexCall) => Promise<R>,
  ): Promise<R> {
    return new IndexCall(this.#db, this.#source, { ...options }).run(work);
  }

  async #run<R>(
    options: ReadOptions,
    allowed: readonly string[],
    work: (query: Query) => Promise<R>,
  ): Promise<R> {
    refuseOthers(options, allowed);
    const query = this.#query(copyOfOptions(options));
    return query.timeLimit.count(() => work(query));
  }
}

export function rotatingCollection<T extends Document = Document>(
  db: AnyDb,
  name: string,
  options?: SeriesOptions,
): RotatingCollection<T> {
  return new RotatingCollection<T>(adaptDb(db), name, options);
}
