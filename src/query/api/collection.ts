import type {
  BSONSerializeOptions,
  ChangeStream,
  ChangeStreamDocument,
  ChangeStreamOptions,
  Collection,
  CreateIndexesOptions,
  Db,
  Document,
  DropIndexesOptions,
  Filter,
  Flatten,
  Hint,
  IndexDescription,
  IndexDescriptionCompact,
  IndexDescriptionInfo,
  IndexInformationOptions,
  IndexSpecification,
  ListIndexesOptions,
  ReadConcern,
  ReadPreference,
  WithId,
  WriteConcern,
} from 'mongodb';
import { copyOfOptions } from '../../mongo/copy.js';
import type { AnyDb } from '../../mongo/driver.js';
import { tolerate } from '../../mongo/errors.js';
import { adaptDb } from '../../mongo/translate.js';
import { IndexCall, type IndexCommandOptions } from '../../write/indexes/call.js';
import { createIndexes } from '../../write/indexes/create.js';
import { describeIndex } from '../../write/indexes/descriptions.js';
import { dropAllIndexes, dropIndex } from '../../write/indexes/drop.js';
import { WriteSource } from '../../write/source.js';
import {
  defined,
  readOptions,
  unsupported,
  wholeNumber,
  type ReadOptions,
  type RotatingFindOptions,
} from '../plan/options.js';
import type { RotatingAggregateOptions } from '../plan/output.js';
import { countSpec, findRequest } from '../plan/planner.js';
import { count, readAll } from '../run/execute.js';
import { explain } from '../run/explain.js';
import { LayoutSource } from '../run/layout.js';
import { Query } from '../run/query.js';
import { RotatingAggregationCursor } from './aggregation-cursor.js';
import {
  checkCollectionOptions,
  withCollectionOptions,
  type RotatingCollectionOptions,
} from './collection-options.js';
import { CollectionWrites } from './collection-writes.js';
import { RotatingFindCursor } from './find-cursor.js';
import { RotatingIndexesCursor } from './indexes-cursor.js';
import { page, type Page } from './page.js';

export type PageOptions = Omit<RotatingFindOptions, 'skip'> & { after?: string | null };
export type RotatingCountOptions = ReadOptions & { skip?: number; limit?: number };

type IndexListing = IndexDescriptionInfo[] | IndexDescriptionCompact;

const DOCUMENT_EVENTS = ['insert', 'update', 'replace', 'delete'];

/** A series, used as one collection. */
export class RotatingCollection<T extends Document = Document> extends CollectionWrites<T> {
  readonly #db: Db;
  readonly #live: Collection;
  readonly #source: LayoutSource;
  /** For each read that does not say otherwise. */
  readonly #defaults?: ReadOptions;
  readonly db: Db;
  readonly timeoutMS?: number;

  constructor(
    given: AnyDb,
    readonly collectionName: string,
    options: RotatingCollectionOptions = {},
  ) {
    const db = adaptDb(given);
    checkCollectionOptions(options, collectionName);
    const configured = withCollectionOptions(db, options);
    const live = configured.collection(collectionName, { checkKeys: options.checkKeys });
    const source = new LayoutSource(db, collectionName, { ...options });
    super(new WriteSource(configured, live, source));
    this.db = given as Db;
    this.timeoutMS = (options as Document).timeoutMS ?? (db as Document).timeoutMS;
    const { includeExports, exportTo } = options;
    if (this.timeoutMS || includeExports || exportTo)
      this.#defaults = defined({
        timeoutMS: this.timeoutMS || undefined,
        includeExports,
        exportTo,
      });
    [this.#db, this.#live, this.#source] = [configured, live, source];
  }

  get dbName(): string {
    return this.#db.databaseName;
  }

  get namespace(): string {
    return this.#live.namespace;
  }

  get readConcern(): ReadConcern | undefined {
    return this.#live.readConcern;
  }

  get readPreference(): ReadPreference | undefined {
    return this.#live.readPreference;
  }

  get writeConcern(): WriteConcern | undefined {
    return this.#live.writeConcern;
  }

  get bsonOptions(): BSONSerializeOptions {
    return this.#live.bsonOptions;
  }

  /** As in the driver, it is kept but no query uses it. */
  get hint(): Hint | undefined {
    return this.#live.hint;
  }

  set hint(hint: Hint | undefined) {
    this.#live.hint = hint;
  }

  /** Those of the live collection. */
  options(...given: Parameters<Collection['options']>): Promise<Document> {
    return this.#live.options(...given);
  }

  isCapped(...given: Parameters<Collection['isCapped']>): Promise<boolean> {
    return this.#live.isCapped(...given);
  }

  drop(): Promise<never> {
    const advice = 'To empty the series, use deleteMany({}); to remove it, drop each collection.';
    return Promise.reject(unsupported('drop()', advice));
  }

  rename(): Promise<never> {
    const advice = 'Stop its rotation, rename each collection, and configure the new name.';
    return Promise.reject(unsupported('rename()', advice));
  }

  find<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: RotatingFindOptions = {},
  ): RotatingFindCursor<R> {
    return new RotatingFindCursor(this.#query, filter, options);
  }

  async findOne<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: RotatingFindOptions = {},
  ): Promise<R | null> {
    const [document = null] = await this.find<R>(filter, {
      ...options,
      limit: 1,
      batchSize: undefined,
    }).toArray();
    return document;
  }

  async countDocuments(
    filter: Filter<T> = {},
    options: RotatingCountOptions = {},
  ): Promise<number> {
    return this.#run(options, (query) => count(query, countSpec(filter, query.options)));
  }

  /** The driver's older name for `countDocuments`. */
  count(filter?: Filter<T>, options?: RotatingCountOptions): Promise<number> {
    return this.countDocuments(filter, options);
  }

  estimatedDocumentCount(options: ReadOptions = {}): Promise<number> {
    // The running totals are always the latest, and take none of a query's options.
    const unused = {
      allowDiskUse: undefined,
      collation: undefined,
      hint: undefined,
      let: undefined,
    };
    return this.#run({ ...options, ...unused, readConcern: 'local' }, count);
  }

  distinct<K extends keyof WithId<T>>(
    key: K,
    filter?: Filter<T>,
    options?: ReadOptions,
  ): Promise<Flatten<WithId<T>[K]>[]>;
  distinct(key: string, filter?: Filter<T>, options?: ReadOptions): Promise<Document[string][]>;
  distinct(key: string, filter: Filter<T> = {}, options: ReadOptions = {}): Promise<unknown[]> {
    return this.#run(options, async (query) => {
      const request = { kind: 'distinct', key, filter: countSpec(filter, {}).filter } as const;
      const { explain: detail } = query.options as Document;
      // The driver's types do not show this result either.
      if (detail) return explain(query, request, detail) as never;
      const rows = await readAll(query, request);
      return rows.map(({ _id }): unknown => _id);
    });
  }

  aggregate<R extends Document = Document>(
    pipeline: Document[] = [],
    options: RotatingAggregateOptions = {},
  ): RotatingAggregationCursor<R> {
    const cursor = new RotatingAggregationCursor<R>(this.#query, pipeline, options);
    return options?.out ? cursor.out(options.out) : cursor;
  }

  /** Newest first and 50 a page, unless the options say otherwise. */
  async page<R extends Document = WithId<T>>(
    filter: Filter<T> = {},
    options: PageOptions = {},
  ): Promise<Page<R>> {
    const { sort, projection, limit, after } = options;
    if ((options as RotatingFindOptions).skip)
      throw unsupported('The option "skip" in a page', 'Pass the last page\'s "next" as "after".');
    const spec = findRequest(filter, {
      sort,
      projection,
      limit: wholeNumber('limit', limit ?? 50, 1),
    });
    return this.#run(options, (query) => page(query, spec, after)) as Promise<Page<R>>;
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

  readonly #query = (options: ReadOptions): Query => {
    const all = this.#defaults ? { ...this.#defaults, ...defined(options) } : options;
    return new Query(this.#db, this.#source, all);
  };

  async #changeIndexes<R>(
    options: IndexCommandOptions | undefined,
    work: (call: IndexCall) => Promise<R>,
  ): Promise<R> {
    return new IndexCall(this.#db, this.#source, { ...options }).run(work);
  }

  async #run<R>(options: ReadOptions, work: (query: Query) => Promise<R>): Promise<R> {
    const query = this.#query(copyOfOptions(readOptions(options)));
    return query.timeLimit.count(() => work(query));
  }
}

export function rotatingCollection<T extends Document = Document>(
  db: AnyDb,
  name: string,
  options?: RotatingCollectionOptions,
): RotatingCollection<T> {
  return new RotatingCollection<T>(db, name, options);
}
