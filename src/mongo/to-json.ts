import { BSON, Double, type Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../documents.js';
import { isoText } from '../model/iso-text.js';
import { NAMEABLE } from '../model/period.js';
import { isObjectId } from '../model/time-codec.js';
import { serialize } from './bson.js';
import { OWN_DRIVER } from './driver.js';
import { decodeExact, FarDate, mapFields, orderedDocument } from './exact.js';
import { translate } from './translate.js';

/** A double as text that cannot be taken for an integer. */
export function doubleText(number: number): string {
  if (!Number.isInteger(number)) return String(number);
  if (!Number.isSafeInteger(number)) return number.toExponential();
  return Object.is(number, -0) ? '-0.0' : `${number}.0`;
}

/** The commonest values are written here, as bson takes several times as long over them. */
function relaxed(value: unknown): unknown {
  if (typeof value === 'number')
    return Number.isFinite(value) ? value : { $numberDouble: String(value) };
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(relaxed);
  if (isPlainObject(value)) {
    const copy = types.isProxy(value) ? orderedDocument(Object.entries(value)) : { ...value };
    for (const key in copy) if (typeof copy[key] !== 'string') copy[key] = relaxed(copy[key]);
    return copy;
  }
  if (value instanceof FarDate) return value.toExtendedJSON();
  if (isObjectId(value)) return { $oid: value.toHexString() };
  if (value instanceof Date && value.getTime() >= 0 && value.getTime() < NAMEABLE.end)
    return { $date: isoText(value).replace('.000', '') };
  if (value instanceof Double) return { $numberDouble: doubleText(value.value) };
  // The driver leaves a Long as it is only when a number could not hold it.
  return BSON.EJSON.serialize(translate(value, OWN_DRIVER), {
    relaxed: (value as Document)._bsontype !== 'Long',
  });
}

/** Relaxed Extended JSON that loses no digit of a 64-bit integer. */
export function toExtendedJson(value: unknown): string {
  // JSON.stringify cannot write 20.0, so such a double is unwrapped afterwards.
  return JSON.stringify(relaxed(value)).replace(/\{"\$numberDouble":"(-?\d[\d.e+-]*)"\}/g, '$1');
}

function canonical(value: unknown): unknown {
  return mapFields(value, canonical) ?? BSON.EJSON.serialize(value, { relaxed: false });
}

/** Canonical Extended JSON that keeps what `decodeExact` keeps, as mongodump's metadata does. */
export function stringifyExact(document: Document): string {
  const bytes = serialize(document, { ignoreUndefined: true });
  return JSON.stringify(canonical(decodeExact(bytes, { numberTypes: true })));
}
