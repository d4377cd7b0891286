import { BSON, type Document } from 'mongodb';
import { parseInstant } from './calendar/instant.js';
import { NAMEABLE } from './calendar/period.js';
import { isObjectId } from './calendar/time-field.js';
import { isPlainObject } from './documents.js';

const WRAPPERS = new Set(
  [
    'oid',
    'date',
    'numberInt',
    'numberLong',
    'numberDouble',
    'numberDecimal',
    'binary',
    'uuid',
    'timestamp',
    'regularExpression',
    'minKey',
    'maxKey',
    'symbol',
    'code',
    'dbPointer',
    'undefined',
  ].map((name) => `$${name}`),
);
// Spelled out, it lets V8 skip ahead, which is four times as fast as a counted repeat.
const LONG_DIGITS = new RegExp('\\d'.repeat(16));
// Strings are matched too, so that digits inside them are passed over.
const STRING_OR_LONG =
  /"[^"\\]*(?:\\[^][^"\\]*)*"?|'[^'\\]*(?:\\[^][^'\\]*)*'?|(?<=[:,[(]\s{0,40})-?\d{16,19}(?=\s{0,40}[,}\])])/g;
const DEEPEST = 100;

/** Wraps the integers that a JavaScript number would round. */
export function protectLongs(text: string): string {
  if (!LONG_DIGITS.test(text)) return text;
  return text.replace(STRING_OR_LONG, (match: string, offset: number) => {
    if (
      /^["']/.test(match) ||
      Number.isSafeInteger(Number(match)) ||
      BigInt.asIntN(64, BigInt(match)) !== BigInt(match)
    )
      return match;
    // As the argument of NumberLong(), a string is exact.
    return text[offset - 1] === '(' ? `"${match}"` : `{"$numberLong":"${match}"}`;
  });
}

/** The bson package turns some malformed values into 0 or NaN without a word. */
function unwrap(wrapper: Document, key: string, zone: string): unknown {
  const inner: unknown = wrapper[key];
  if (key === '$date' && typeof inner === 'string') return parseInstant(inner, zone);

  const value: unknown =
    key === '$date' && typeof inner === 'number'
      ? new Date(inner)
      : BSON.EJSON.deserialize(wrapper, { relaxed: false });
  const isMalformed =
    (value instanceof Date && Number.isNaN(value.getTime())) ||
    ((key === '$numberInt' || key === '$numberLong') && String(value) !== inner) ||
    (key === '$numberDouble' && Number.isNaN(Number(inner)) && inner !== 'NaN');
  if (isMalformed) throw new Error(`${JSON.stringify(wrapper).slice(0, 80)} is not valid`);
  return value;
}

/** Turns Extended JSON's wrappers into BSON values, in place. A date with no zone is read in `zone`. */
export function revive(value: unknown, zone: string, depth = 0): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) throw new Error(`it is nested more than ${DEEPEST} levels deep`);
  const fields = value as Document;
  for (const key in fields) {
    if (WRAPPERS.has(key)) {
      if (Object.keys(fields).length > 1 && key !== '$code' && key !== '$binary')
        throw new Error(`${key} must stand alone in its object`);
      return unwrap(fields, key, zone);
    }
    const field: unknown = fields[key];
    if (Array.isArray(field) || isPlainObject(field)) fields[key] = revive(field, zone, depth + 1);
  }
  return value;
}

/** The commonest values are written here, as bson takes several times as long over them. */
function relaxed(value: unknown): unknown {
  if (typeof value === 'number')
    return Number.isFinite(value) ? value : { $numberDouble: String(value) };
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(relaxed);
  if (isPlainObject(value)) {
    const copy = { ...value };
    for (const key in copy) if (typeof copy[key] !== 'string') copy[key] = relaxed(copy[key]);
    return copy;
  }
  if (isObjectId(value)) return { $oid: value.toHexString() };
  if (value instanceof Date && value.getTime() >= 0 && value.getTime() < NAMEABLE.end)
    return { $date: value.toISOString().replace('.000', '') };
  // The driver leaves a Long as it is only when a number could not hold it.
  return BSON.EJSON.serialize(value, { relaxed: (value as Document)._bsontype !== 'Long' });
}

/** Relaxed Extended JSON that loses no digit of a 64-bit integer. */
export function toExtendedJson(value: unknown): string {
  return JSON.stringify(relaxed(value));
}
