import type {
  AggregateOptions,
  BSONSerializeOptions,
  Document,
  FindOptions,
  Sort,
  SortDirection,
} from 'mongodb';
import { RotateError } from '../../errors.js';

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

export const READ_OPTIONS = [
  ...BSON_OPTIONS,
  'allowDiskUse',
  'batchSize',
  'collation',
  'comment',
  'hint',
  'let',
  'maxTimeMS',
  'readConcern',
  'readPreference',
  'session',
  'signal',
] as const;

export const FIND_OPTIONS = [...READ_OPTIONS, 'sort', 'skip', 'limit', 'projection'] as const;

export type ReadOptions = Pick<
  AggregateOptions & { signal?: AbortSignal },
  (typeof READ_OPTIONS)[number]
>;
export type RotatingFindOptions = ReadOptions &
  Pick<FindOptions, 'sort' | 'skip' | 'limit' | 'projection'>;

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

/** An option that is switched off asks for nothing, and so is let through. */
export function refuseOthers(options: object, allowed: readonly string[]): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && value !== false && !allowed.includes(name)) {
      throw unsupported(`The option "${name}"`, 'Leave it out, or use one collection directly.');
    }
  }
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
