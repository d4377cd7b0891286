import type { Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';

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
  if (asked?.constructor !== Object) return isDeepStrictEqual(stored, asked);
  return Object.entries(asked).every(([key, value]) =>
    satisfies((stored as Document | undefined)?.[key], value),
  );
}

function isText({ key }: Index): boolean {
  return Object.values(key).includes('text');
}

/** Whether two descriptions are of one index, whatever their other options. */
function coversSameDocuments(stored: Index, asked: Index): boolean {
  if (isText(stored) && isText(asked)) return true;
  return (
    isDeepStrictEqual(Object.entries(stored.key), Object.entries(asked.key)) &&
    isDeepStrictEqual(stored.partialFilterExpression, asked.partialFilterExpression) &&
    isDeepStrictEqual(stored.wildcardProjection, asked.wildcardProjection) &&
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
    const stored = findIndex(merged, asked);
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

export function withTimeIndex(indexes: Index[], path: string): Index[] {
  const asked = { key: { [path]: 1 }, name: `${path}_1` };
  const servesRanges = ({ key, partialFilterExpression, sparse, hidden }: Index): boolean =>
    Object.keys(key)[0] === path &&
    typeof key[path] === 'number' &&
    !(partialFilterExpression || sparse || hidden);
  if (path === '_id' || indexes.some(servesRanges) || findIndex(indexes, asked)) return indexes;
  return [...indexes, asked];
}

/** The same index, made so that it neither rejects nor deletes a document. */
export function permissive({ unique, prepareUnique, expireAfterSeconds, ...index }: Index): Index {
  return index;
}
