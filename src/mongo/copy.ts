import type { Binary, Document } from 'mongodb';
import { types } from 'node:util';
import { mayBeNumeric, orderedDocument } from './exact.js';

/** The BSON classes with fields that a caller may set. The others never change. */
const MUTABLE = new Set(['Double', 'Int32', 'Code', 'DBRef', 'BSONRegExp', 'BSONSymbol']);
/** Options that are not sent as BSON. */
const SHARED_OPTIONS = ['session', 'signal', 'readPreference', 'readConcern'];

function copyFields(source: Document): Document {
  const copy = { ...source };
  for (const key in copy) {
    // Spreading puts numeric keys first, which would undo the order of an `orderedDocument`.
    if (mayBeNumeric(key) && types.isProxy(source))
      return orderedDocument(Object.entries(source).map(([name, one]) => [name, copyValue(one)]));
    const field: unknown = copy[key];
    if (typeof field === 'object') copy[key] = copyValue(field);
  }
  return copy;
}

/** Tells kinds of value apart as the BSON serializer does. */
function copyValue(given: unknown): unknown {
  const hasToBson = typeof (given as Document | null | undefined)?.toBSON === 'function';
  const value: unknown = hasToBson ? (given as { toBSON(): unknown }).toBSON() : given;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyValue);
  const type: unknown = (value as Document)._bsontype;
  if (type === 'Binary') {
    const { buffer, position, sub_type } = value as Binary;
    return new (value.constructor as typeof Binary)(
      Buffer.from(buffer.subarray(0, position)),
      sub_type,
    );
  }
  if (MUTABLE.has(type as string))
    return Object.setPrototypeOf(copyFields(value), Object.getPrototypeOf(value));
  if (type) return value;
  if (value.constructor === Object) return copyFields(value);
  if (types.isDate(value)) return new Date(value.getTime());
  if (types.isUint8Array(value)) return Buffer.from(value);
  if (types.isMap(value)) return new Map([...value].map(([key, field]) => [key, copyValue(field)]));
  return types.isRegExp(value) ? value : copyFields(value);
}

/** A copy that is stored as the document would be now, whatever the caller does to it later. */
export function copyOfDocument<T extends Document>(document: T): T {
  const copy = copyValue(document);
  // The driver adds `_id` as a property, which a Map would not store.
  return (copy instanceof Map ? orderedDocument([...copy]) : copy) as T;
}

/** A filter, pipeline or update goes into many commands over time, while its caller may reuse it. */
export function copyOf<T>(value: T): T {
  try {
    return copyValue(value) as T;
  } catch (error) {
    // A value that contains itself overflows the stack. The driver reports that when it is sent.
    if (error instanceof RangeError) return value;
    throw error;
  }
}

export function copyOfOptions<T extends object>(options: T): T {
  const copy = { ...options } as Document;
  for (const name in copy) if (!SHARED_OPTIONS.includes(name)) copy[name] = copyOf(copy[name]);
  return copy as T;
}
