import { BSON, type Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import { KNOWN_DRIVERS, OWN_DRIVER } from './driver.js';
import { translate } from './translate.js';

/* BSON functions that take the values of every copy of the driver, even mixed in one document. */

function own<T>(value: T): T {
  return KNOWN_DRIVERS.length > 1 ? translate(value, OWN_DRIVER) : value;
}

export function serialize(document: Document, options?: BSON.SerializeOptions): Uint8Array {
  return BSON.serialize(own(document), options);
}

/** For this package's own use. What the caller gets is decoded by `driverOf(db).BSON`. */
export const { deserialize } = BSON;

export function stringify(value: unknown, options?: BSON.EJSONOptions): string {
  return BSON.EJSON.stringify(own(value), options);
}

/** Deep equality. Node's own, and `UUID.equals`, take the values of two copies as different. */
export function isEqual(a: unknown, b: unknown): boolean {
  return isDeepStrictEqual(translate(a, OWN_DRIVER), translate(b, OWN_DRIVER));
}
