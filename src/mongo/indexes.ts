import type { Document } from 'mongodb';
import { isEqual } from './bson.js';
import { orderedDocument } from './exact.js';

export interface Index extends Document {
  key: Document;
  name: string;
}

export const SIMPLE_COLLATION = { locale: 'simple' };

export function defaultIndexName(key: Document): string {
  return Object.entries(key).flat().join('_');
}

/** The server fills in defaults, so a stored value has more fields than the one asked for. */
function satisfies(stored: unknown, asked: unknown): boolean {
  if (asked === false) return !stored;
  if (asked === true) return Boolean(stored);
  if (asked?.constructor !== Object) return isEqual(stored, asked);
  return Object.entries(asked).every(([key, value]) =>
    satisfies((stored as Document | undefined)?.[key], value),
  );
}

export function isText({ key }: Index): boolean {
  return Object.values(key).includes('text');
}

/** Whether two descriptions are of one index, whatever their other options. */
function coversSameDocuments(stored: Index, asked: Index): boolean {
  if (isText(stored) && isText(asked)) return true;
  return (
    isEqual(Object.entries(stored.key), Object.entries(asked.key)) &&
    isEqual(stored.partialFilterExpression, asked.partialFilterExpression) &&
    isEqual(stored.wildcardProjection, asked.wildcardProjection) &&
    satisfies(stored.collation, asked.collation ?? {})
  );
}

export function indexSatisfies(stored: Index, asked: Index): boolean {
  const { key, name, ...options } = asked;
  return coversSameDocuments(stored, asked) && satisfies(stored, options);
}

/** The index that is, or stands in the place of, the one asked for. */
export function findIndex(indexes: Index[], asked: Index): Index | undefined {
  return (
    indexes.find((index) => indexSatisfies(index, asked)) ??
    indexes.find(({ name }) => name === asked.name) ??
    indexes.find((index) => coversSameDocuments(index, asked))
  );
}

/** `base` with `extra` added; where both describe one index, `extra` has the last word. */
export function mergeIndexes(base: Index[], extra: Index[]): Index[] {
  const merged = [...base];
  for (const asked of extra) {
    // To the server, two of `extra` that differ in being unique or sparse are two indexes.
    const rivals = merged.filter(
      ({ unique, sparse }, position) =>
        position < base.length || (!unique === !asked.unique && !sparse === !asked.sparse),
    );
    const stored = findIndex(rivals, asked);
    if (!stored) merged.push(asked);
    else if (!indexSatisfies(stored, asked)) {
      const { prepareUnique, ...kept } = stored;
      merged[merged.indexOf(stored)] = coversSameDocuments(stored, asked)
        ? { ...kept, ...asked, key: stored.key, name: stored.name }
        : asked;
    }
  }
  return merged;
}

/** The indexes that a configuration lists, with the names that the server would give them. */
export function namedIndexes(indexes: (Document & { key: Document; name?: string })[]): Index[] {
  return indexes.map((index) => ({ ...index, name: index.name ?? defaultIndexName(index.key) }));
}

/**
 * An index for the tool's own use, to stand beside `others`. If one of those has its name or its
 * key, it gets 2 for 1: the server takes that as another key, in the same order.
 */
export function indexBeside(others: Index[], key: Record<string, number>): Index {
  const index = { key, name: defaultIndexName(key) };
  if (!findIndex(others, index)) return index;
  const doubled = Object.entries(key).map(([path, way]): [string, number] => [path, way * 2]);
  return indexBeside(
    others.filter((other) => other !== findIndex(others, index)),
    Object.fromEntries(doubled),
  );
}

/** Whether an index can serve every range and sort on `key`. */
function servesKey(index: Index, key: Record<string, number>): boolean {
  const { key: stored, partialFilterExpression, sparse } = index;
  return (
    !(partialFilterExpression || sparse) &&
    [1, -1].some((sign) =>
      Object.entries(key).every(
        ([path, way], position) =>
          Object.keys(stored)[position] === path && Math.sign(stored[path]) === sign * way,
      ),
    )
  );
}

/** `indexes`, and one on `key` unless one of them can do its work. A hidden one counts, as it was hidden on purpose. */
export function withIndexOn(indexes: Index[], key: Record<string, number>): Index[] {
  return indexes.some((index) => servesKey(index, key))
    ? indexes
    : [...indexes, indexBeside(indexes, key)];
}

/** No document has this field. It makes the key one that no application will ask for. */
export const OWN_FIELD = 'mongo_rotate';

export function isOwnIndex({ key }: Index): boolean {
  return OWN_FIELD in key;
}

/** `indexes` with the tool's own time index, but only if none of the application's can do its work. */
export function withTimeIndex(indexes: Index[], path: string): Index[] {
  const others = indexes.filter((index) => !isOwnIndex(index));
  if (path === '_id' || others.some((index) => servesKey(index, { [path]: 1 }))) return others;
  const key = orderedDocument([
    [path, 1],
    [OWN_FIELD, 1],
  ]);
  const name = defaultIndexName(key);
  return [...others, indexes.find((index) => index.name === name) ?? { key, name }];
}

export function hasTimeIndex(indexes: Index[], path: string): boolean {
  return (
    path === '_id' || indexes.some((index) => !index.hidden && servesKey(index, { [path]: 1 }))
  );
}
