import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { decodeExact } from '../mongo/exact.js';
import type { Index } from '../mongo/indexes.js';
import { both } from '../query/plan/targets.js';

/** The values of an index's fields, in its order. A missing one is undefined. */
export type Key = unknown[];

/** Decodes a document so that its keys can be sent again as they are. */
export function decodeTyped(bytes: Uint8Array): Document {
  return decodeExact(bytes, { numberTypes: true });
}

interface Field {
  position: number;
  steps: string[];
}

/** The keys within an object, each with only the positions of `fields` set. */
function keysInObject(value: unknown, fields: Field[]): Key[] {
  const here: Key = [];
  const byStep = new Map<string, Field[]>();
  for (const {
    position,
    steps: [step, ...steps],
  } of fields) {
    if (step === undefined) here[position] = value;
    else byStep.set(step, [...(byStep.get(step) ?? []), { position, steps }]);
  }
  let keys = [here];
  for (const [step, below] of byStep) {
    const isParent = isPlainObject(value) || Array.isArray(value);
    const inner = keysIn(
      isParent && Object.hasOwn(value, step) ? (value as Document)[step] : undefined,
      below,
    );
    keys = keys.flatMap((key) => inner.map((more) => Object.assign([], key, more)));
  }
  return keys;
}

/** An array gives keys for each element, and the fields within one element stay together. */
function keysIn(value: unknown, fields: Field[]): Key[] {
  const isExpanded =
    Array.isArray(value) &&
    value.length > 0 &&
    !fields.every(({ steps }) => /^\d+$/.test(steps[0] ?? ''));
  return isExpanded
    ? value.flatMap((element) => keysInObject(element, fields))
    : keysInObject(value, fields);
}

/** The keys that an index has for a document. Whether a partial index takes it at all is for the server. */
export function keysOf(document: Document, { key, sparse }: Index): Key[] {
  const fields = Object.keys(key).map((path, position) => ({ position, steps: path.split('.') }));
  const keys = keysInObject(document, fields);
  return sparse ? keys.filter((values) => values.some((value) => value !== undefined)) : keys;
}

function filterPaths(filter: Document = {}): string[] {
  return Object.entries(filter).flatMap(([path, clauses]) =>
    path.startsWith('$')
      ? [clauses as Document].flat().flatMap((clause) => filterPaths(clause))
      : path,
  );
}

/** The paths that decide a document's keys. */
export function indexedPaths({ key, partialFilterExpression }: Index): string[] {
  return [...Object.keys(key), ...filterPaths(partialFilterExpression)];
}

/** True only if a partial index surely leaves the document out, as it lacks a field that is asked for. */
export function isLeftOut(document: Document, { partialFilterExpression = {} }: Index): boolean {
  return Object.entries<unknown>(partialFilterExpression).some(
    ([path, condition]) =>
      isPlainObject(condition) &&
      (condition.$exists || condition.$type) &&
      !(path.split('.')[0]! in document),
  );
}

/** A filter that the index can serve, for the documents in it that may have one of `keys`. */
export function filterForKeys(
  { key, sparse, partialFilterExpression }: Index,
  keys: Key[],
): Document {
  const paths = Object.keys(key);
  // In $in, a regular expression would be a pattern, and some documents would be operators.
  const isScalar = ([value]: Key): boolean =>
    typeof value !== 'object' ||
    value instanceof Date ||
    /^(ObjectId|Binary|Long|Double)$/.test((value as Document | null)?._bsontype);
  const isListed = paths.length === 1 && keys.length > 1 ? isScalar : (): boolean => false;
  const scalars = keys.filter(isListed);
  const $or: Document[] = keys
    .filter((values) => !isListed(values))
    .map((values) =>
      Object.fromEntries(paths.map((path, position) => [path, { $eq: values[position] ?? null }])),
    );
  if (scalars.length > 0)
    $or.push({ [paths[0]!]: { $in: scalars.map(([value]) => value ?? null) } });
  const isPresent = sparse && { $or: paths.map((path) => ({ [path]: { $exists: true } })) };
  // The server plans an `$or` of one clause several times as slowly as the clause itself.
  const hasKey = $or.length === 1 ? $or[0]! : { $or };
  return both(both(hasKey, isPresent || {}), partialFilterExpression ?? {});
}
