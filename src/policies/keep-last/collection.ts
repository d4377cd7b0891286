import type {
  Collection,
  Db,
  Document,
  Filter,
  InsertOneOptions,
  InsertOneResult,
  OptionalUnlessRequiredId,
  WithId,
} from 'mongodb';
import { RotateError } from '../../errors.js';
import { timeCodec } from '../../model/time-codec.js';
import { ownDatabase } from '../../mongo/database.js';
import type { AnyDb } from '../../mongo/driver.js';
import { tolerate } from '../../mongo/errors.js';
import { adaptDb } from '../../mongo/translate.js';
import { readState } from '../../series/state.js';
import { keepLastIndex, newestFirst, trimBatch, type KeepLastRule } from './newest.js';

const INSERTS_PER_TRIM = 50;

/** Each defaults to what the daemon recorded. With no time field, `_id` gives the order. */
export type KeepLastOptions = Partial<KeepLastRule>;

export class KeepLastCollection<T extends Document = Document> {
  readonly #collection: Collection<T>;
  #rule?: KeepLastRule;
  #isIndexed = false;

  constructor(
    private readonly db: Db,
    readonly collectionName: string,
    private readonly options: KeepLastOptions,
  ) {
    const { keep } = options;
    if (keep !== undefined && !(Number.isInteger(keep) && keep > 0)) {
      throw new RotateError('USAGE', `keep is ${keep}. Make it a whole number above 0.`);
    }
    this.#collection = db.collection<T>(collectionName);
  }

  /** Inserts the document and, on average once in 50 inserts, trims its key. */
  async insertOne(
    document: OptionalUnlessRequiredId<T>,
    options?: InsertOneOptions,
  ): Promise<InsertOneResult<T>> {
    const rule = await this.#resolveRule();
    if (!this.#isIndexed) {
      await this.#collection
        .createIndexes([keepLastIndex(rule)])
        .catch(tolerate('IndexOptionsConflict', 'IndexKeySpecsConflict'));
      this.#isIndexed = true;
    }
    const result = await this.#collection.insertOne(document, options);
    if (Math.random() * INSERTS_PER_TRIM < 1 && !options?.session?.inTransaction()) {
      const key = timeCodec(rule.by).valueIn(document) ?? null;
      await trimBatch(ownDatabase(this.db).collection(this.collectionName), rule, key).catch(
        (cause: unknown) => {
          throw new RotateError(
            'PARTIAL_WRITE',
            'The document was inserted, but older ones could not be trimmed. Do not insert it again.',
            { cause },
          );
        },
      );
    }
    return result;
  }

  /** The key's newest `keep` documents, newest first. */
  async latest(key: unknown): Promise<WithId<T>[]> {
    const rule = await this.#resolveRule();
    const filter = { [rule.by]: { $eq: key ?? null } } as Filter<T>;
    return this.#collection.find(filter, { sort: newestFirst(rule), limit: rule.keep }).toArray();
  }

  async #resolveRule(): Promise<KeepLastRule> {
    if (this.#rule) return this.#rule;
    const { settings } = await readState({ db: ownDatabase(this.db), name: this.collectionName });
    const {
      by = settings?.by,
      keep = settings?.keep,
      timeField = settings?.timeField ?? 'time',
    } = this.options;
    if (!by || !keep) {
      throw new RotateError(
        'USAGE',
        `No keepLast policy is recorded for "${this.collectionName}". Pass { by, keep }.`,
      );
    }
    return (this.#rule = { by, keep, timeField });
  }
}

export function keepLastCollection<T extends Document = Document>(
  db: AnyDb,
  name: string,
  options: KeepLastOptions = {},
): KeepLastCollection<T> {
  return new KeepLastCollection<T>(adaptDb(db), name, options);
}
