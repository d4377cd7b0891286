import type { Document } from 'mongodb';
import { isPlainObject, pathsOverlap, unset } from '../../documents.js';
import type { TimeCodec } from '../../model/time-codec.js';

const KEY_FIELD = '__mongoRotateKey';

/** A projection that lets each document's time and `_id` through, for merging and resuming. */
export interface KeyedProjection {
  time: TimeCodec;
  projection?: Document;
  timeOf(document: Document): unknown;
  idOf(document: Document): unknown;
  /** Makes the document what the user asked for. Absent if it is that already. */
  strip?: (document: Document) => void;
}

/** `{ a: { b: 1 } }` is another way to write `{ 'a.b': 1 }`. */
export function flatten(projection: Document, prefix = ''): [string, unknown][] {
  return Object.entries(projection).flatMap(([name, value]): [string, unknown][] => {
    const isNested = isPlainObject(value) && Object.keys(value)[0]?.startsWith('$') === false;
    return isNested ? flatten(value, `${prefix}${name}.`) : [[prefix + name, value]];
  });
}

export function isOff(value: unknown): boolean {
  const isNumeric =
    ['number', 'bigint', 'boolean'].includes(typeof value) || (value as Document | null)?._bsontype;
  return Boolean(isNumeric) && (value === false || Number(String(value)) === 0);
}

export function isFindSlice(value: unknown): boolean {
  return (
    isPlainObject(value) &&
    '$slice' in value &&
    [value.$slice].flat().every((part) => typeof part === 'number')
  );
}

/** Whether it lists the fields to keep, rather than those to leave out. */
export function isInclusion(projection: Document): boolean {
  const deciding = flatten(projection).filter(
    ([, value]) => !isFindSlice(value) && !(isPlainObject(value) && '$meta' in value),
  );
  const [, value] = deciding.find(([path]) => path !== '_id') ?? deciding[0] ?? ['', 0];
  return !isOff(value);
}

/** Whether an aggregation's `$project` would refuse it, or read it another way. */
export function isFindOnly(projection: Document = {}): boolean {
  return flatten(projection).some(
    ([path, value]) =>
      path.endsWith('.$') ||
      isFindSlice(value) ||
      (isPlainObject(value) && ('$elemMatch' in value || '$meta' in value)),
  );
}

export function keyedProjection(
  projection: Document | undefined,
  time: TimeCodec,
): KeyedProjection {
  const direct = {
    time,
    timeOf: (document: Document) => time.valueIn(document),
    idOf: (document: Document): unknown => document._id,
  };
  if (!projection) return direct;
  if (isInclusion(projection)) {
    // A projection that has been keyed once may be keyed again.
    const field = KEY_FIELD in projection ? `${KEY_FIELD}2` : KEY_FIELD;
    return {
      time,
      projection: { ...projection, [field]: { $concatArrays: [[`$${time.path}`, '$_id']] } },
      timeOf: (document): unknown => document[field][0],
      idOf: (document): unknown => document[field][1],
      strip: (document) => delete document[field],
    };
  }
  // An exclusion cannot add a field, so the client does the part that would hide the key.
  const entries = flatten(projection);
  const hiding = entries.filter(
    ([path, value]) => isOff(value) && (pathsOverlap(path, '_id') || pathsOverlap(path, time.path)),
  );
  if (hiding.length === 0) return { ...direct, projection };
  const others = entries.filter((entry) => !hiding.includes(entry) && entry[0] !== '_id');
  const paths = hiding.map(([path]) => path.split('.'));
  return {
    ...direct,
    projection: others.length > 0 ? Object.fromEntries(others) : undefined,
    strip: (document) => paths.forEach((path) => unset(document, path)),
  };
}
