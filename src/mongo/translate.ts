import type { Db, Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../documents.js';
import { driverOf, KNOWN_DRIVERS, OWN_DRIVER, type AnyDb, type Driver } from './driver.js';
import { orderedDocument } from './exact.js';
import { isRawValue, rawValueClass } from './raw.js';

/*
 * A copy of the driver refuses the BSON values of another major version, and no value equals one of
 * another copy. So values are translated where they cross: on their way to the caller's driver here,
 * and on their way into our serializer or a comparison in bson.ts.
 */

const VERSION = Symbol.for('@@mdb.bson.version');
const AS_STORED = { promoteValues: false, bsonRegExp: true, validation: { utf8: false } } as const;

function versionOf(value: object): unknown {
  return (value as Record<symbol, unknown>)[VERSION];
}

function translateScalar(value: object, to: Driver): unknown {
  if (value instanceof to.BSON.BSONValue) return value;
  if (isRawValue(value)) return new (rawValueClass(to))(value.bytes, value.type);
  const from = KNOWN_DRIVERS.find(({ MinKey }) => versionOf(MinKey.prototype) === versionOf(value));
  return from ? to.BSON.deserialize(from.BSON.serialize({ value }), AS_STORED).value : value;
}

function translateValue(value: unknown, to: Driver): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (VERSION in value) return translateScalar(value, to);
  let hasChanged = false;
  const change = (field: unknown): unknown => {
    const result = translateValue(field, to);
    hasChanged ||= !Object.is(result, field);
    return result;
  };

  // An exact document has a `toBSON` of its own. That of a class, such as a session, may throw.
  const hasToBson =
    Object.hasOwn(value, 'toBSON') && typeof (value as Document).toBSON === 'function';
  if (hasToBson || Array.isArray(value)) {
    const result = hasToBson
      ? change((value as { toBSON(): unknown }).toBSON())
      : (value as unknown[]).map(change);
    return hasChanged ? result : value;
  }
  if (!types.isMap(value) && !isPlainObject(value)) return value;
  const entries = (types.isMap(value) ? [...value] : Object.entries(value)) as [string, unknown][];
  for (const entry of entries) entry[1] = change(entry[1]);
  if (!hasChanged) return value;
  return types.isMap(value) ? new Map(entries) : orderedDocument(entries);
}

/** `value` with the BSON classes of `to`. Whatever has no others in it is kept, not copied. */
export function translate<T>(value: T, to: Driver): T {
  try {
    return translateValue(value, to) as T;
  } catch (error) {
    // A value that contains itself overflows the stack. The serializer reports that.
    if (error instanceof RangeError) return value;
    throw error;
  }
}

/** The same handle, but that its methods, and those of its collections, translate their arguments. */
function translating<T extends object>(handle: T, driver: Driver): T {
  return new Proxy(handle, {
    get(target, name) {
      const member: unknown = Reflect.get(target, name);
      if (typeof member !== 'function' || name === 'constructor') return member;
      return (...given: unknown[]) => {
        const result: unknown = member.apply(target, translate(given, driver));
        const isHandle = result instanceof driver.Collection || result instanceof driver.Admin;
        return isHandle ? translating(result, driver) : result;
      };
    },
  });
}

/**
 * Every `Db` that comes from the caller or the caller's client passes through here. The result takes
 * BSON values of any copy, and gives the caller's. Anything but a `Db` is refused.
 */
export function adaptDb(db: AnyDb): Db {
  const driver = driverOf(db);
  // Refuses a driver whose serializer would store wrong bytes.
  rawValueClass(driver);
  return driver === OWN_DRIVER ? (db as Db) : translating(db as Db, driver);
}
