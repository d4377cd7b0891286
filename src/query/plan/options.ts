import type {
  AggregateOptions,
  BSONSerializeOptions,
  Document,
  FindOptions,
  Sort,
  SortDirection,
} from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { RotateError } from '../../errors.js';
import type { Settings } from '../../series/state.js';

export const BSON_OPTIONS = [
  'promoteLongs',
  'promoteValues',
  'promoteBuffers',
  'useBigInt64',
  'bsonRegExp',
  'ignoreUndefined',
  'serializeFunctions',
  'enableUtf8Validation',
] as const satisfies (keyof BSONSerializeOptions)[];

/** The driver's read options that cannot hold, and what to do instead. */
const UNFIT_OPTIONS = new Map([
  ['tailable', 'To follow inserts, use watch().'],
  ['awaitData', 'To follow inserts, use watch().'],
  ['min', 'Use $gte in the filter.'],
  ['max', 'Use $lt in the filter.'],
  ['returnKey', 'Use a projection.'],
  ['showRecordId', 'A record id belongs to one collection, so use that directly.'],
  ['raw', 'Leave it out, and use BSON.serialize.'],
  ['fieldsAsRaw', 'Leave it out, and use BSON.serialize.'],
  ['rawData', 'Leave it out.'],
  ['dbName', 'Pass that database to rotatingCollection.'],
  ['authdb', 'Pass that database to rotatingCollection.'],
]);

export interface ExportOptions {
  /** Reads also cover the periods that have left the database. */
  includeExports?: boolean;
  /** Where those are, as in the configuration. By default, where the daemon has recorded. */
  exportTo?: Settings['exportTo'];
}

/** The driver's options for every read. Those that no command here has a use for are ignored. */
export type ReadOptions = AggregateOptions &
  ExportOptions &
  Pick<FindOptions, 'noCursorTimeout' | 'timeout' | 'allowPartialResults'> & {
    signal?: AbortSignal;
  };
export type RotatingFindOptions = ReadOptions & FindOptions;

export type SortOrder = Map<string, 1 | -1 | Document>;

export interface FindSpec {
  filter: Document;
  sort: SortOrder;
  projection?: Document;
  skip: number;
  /** Infinity for no limit. */
  limit: number;
}

export function unsupported(what: string, advice: string): RotateError {
  return new RotateError(
    'UNSUPPORTED',
    `${what} cannot be honoured across the collections of a series. ${advice}`,
  );
}

/** An option that is switched off asks for nothing. */
function isAsked(value: unknown): boolean {
  const isEmpty = isPlainObject(value) && Object.keys(value).length === 0;
  return value !== undefined && value !== null && value !== false && !isEmpty;
}

export function refuseUnfit(options: Document): void {
  if (typeof (options.includeExports ?? false) !== 'boolean')
    throw new RotateError('USAGE', 'includeExports must be true or false.');
  for (const name in options) {
    const advice = UNFIT_OPTIONS.get(name);
    if (advice && isAsked(options[name])) throw unsupported(`The option "${name}"`, advice);
  }
}

/** A copy of a read's options. As in the driver, a null is left out and an unknown name is ignored. */
export function readOptions<T extends ReadOptions>(given?: T | null): T {
  const options: Document = { ...given };
  for (const name in options) if (options[name] === null) options[name] = undefined;
  refuseUnfit(options);
  if (options.cursor?.batchSize) options.batchSize ??= options.cursor.batchSize;
  return options as T;
}

export function wholeNumber(name: string, value: unknown, least: number): number {
  if (Number.isSafeInteger(value) && (value as number) >= least) return value as number;
  throw new RotateError(
    'USAGE',
    `${name} is ${String(value)}. Make it a whole number of at least ${least}.`,
  );
}

/** For commands, where the driver would send undefined as null. */
export function defined(fields: Document): Document {
  const result: Document = {};
  for (const name in fields) if (fields[name] !== undefined) result[name] = fields[name];
  return result;
}

const DIRECTIONS = new Map<string, 1 | -1>([
  ['1', 1],
  ['asc', 1],
  ['ascending', 1],
  ['-1', -1],
  ['desc', -1],
  ['descending', -1],
]);

function directionOf(value: unknown): 1 | -1 | Document | undefined {
  if (typeof (value as Document | undefined)?.$meta === 'string') return value as Document;
  return DIRECTIONS.get(String(value).toLowerCase());
}

function sortPairs(sort: Sort, direction: SortDirection): unknown[][] {
  if (typeof sort === 'string') return [[sort, direction]];
  if (sort instanceof Map) return [...sort];
  if (typeof sort !== 'object') return [[undefined]];
  if (!Array.isArray(sort)) return Object.entries(sort);
  if (sort.length === 2 && !Array.isArray(sort[0]) && directionOf(sort[1])) return [sort];
  return sort.map((item: unknown) => (Array.isArray(item) ? (item as unknown[]) : [item, 1]));
}

/** Reads every form of sort that the driver does. */
export function sortOrder(sort?: Sort | null, direction: SortDirection = 1): SortOrder {
  return new Map(
    sortPairs(sort ?? {}, direction).map(([field, value = 1]) => {
      const parsed = directionOf(value);
      if (typeof field === 'string' && parsed) return [field, parsed];
      throw new RotateError(
        'USAGE',
        `The sort on ${String(field)} is not valid. Write it like { time: -1 }.`,
      );
    }),
  );
}
