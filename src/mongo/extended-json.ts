import { BSON, Code, Double, Long, type Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { parseInstant } from '../model/instant.js';
import { decodeExact, exactDate, mapFields, orderedDocument } from './exact.js';

const WRAPPER =
  /^\$(oid|date|number(Int|Long|Double|Decimal)|binary|uuid|timestamp|regularExpression|minKey|maxKey|symbol|code|dbPointer|undefined)$/;
// Spelled out, it lets V8 skip ahead, which is four times as fast as a counted repeat.
const MANY_DIGITS = new RegExp('[\\d.]'.repeat(16));
const WHOLE_DOUBLE = /\.0+\s*[,}\]]|\d[eE][+-]?\d+\s*[,}\]]/;
const QUOTED_NUMERIC_KEY = /"\d+"\s*:/;

// Strings and regular expressions are matched too, so that digits inside them are passed over.
// Each looks ahead before it looks behind, so that a long run of spaces is read only once.
const NUMERIC_KEY = /(?=["'\d])(?<=[{,]\s*)(?:"\d+"|'\d+'|\d+)(?=\s*:)/;
const STRING = /"[^"\\]*(?:\\[^][^"\\]*)*"?|'[^'\\]*(?:\\[^][^'\\]*)*'?/;
const REGEX =
  /(?=\/)(?<=(?:[:,[(=!&|?]|\breturn)\s*)\/(?![*/])(?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\[])+\//;
const LONG = /(?=[-\d])(?<=[:,[(]\s*)-?\d{16,19}(?=\s*[,}\])])/;
// What comes before the next number or numeric key is one match, as each match is costly.
const JSON_TOKENS = new RegExp(
  `((?:[^"'\\d-]+|(?!${QUOTED_NUMERIC_KEY.source})(?:${STRING.source})){0,100})(?:("\\d+"(?=\\s*:))|(-?\\d[\\d.eE+-]*))?`,
  'g',
);
const SHELL_TOKENS = new RegExp(
  `(${NUMERIC_KEY.source})|${STRING.source}|${REGEX.source}|(${LONG.source})`,
  'g',
);
const TEMPLATE = /`[^`]*`/;
const COMMENT = /\/\/.*|\/\*[^]*?(?:\*\/|$)/;
const COMMENT_TOKENS = new RegExp(
  `${STRING.source}|${TEMPLATE.source}|${REGEX.source}|(${COMMENT.source})`,
  'g',
);
const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
/** Put before a key like "404", it keeps the key in its place. No BSON key can hold it. */
const KEY_MARK = '\0';
const DEEPEST = 100;

function markedKey(key: string): string {
  return JSON.stringify(KEY_MARK + key.replace(/["']/g, ''));
}

function unmarked(fields: Document): Document {
  return orderedDocument(
    Object.entries(fields).map(([key, field]) => [/^\0\d+$/.test(key) ? key.slice(1) : key, field]),
  );
}

function needsLong(digits: string): boolean {
  return (
    !Number.isSafeInteger(Number(digits)) &&
    digits.length <= 20 &&
    BigInt.asIntN(64, BigInt(digits)) === BigInt(digits)
  );
}

function protectNumber(number: string): string {
  const parts = Number.isInteger(Number(number)) && JSON_NUMBER.exec(number);
  if (!parts) return number;
  if (parts[1] ?? parts[2]) return `{"$numberDouble":"${number}"}`;
  return needsLong(number) ? `{"$numberLong":"${number}"}` : number;
}

/** Rewrites what JSON.parse would alter: long integers, whole doubles and the order of numeric keys. */
export function protectJson(text: string): string {
  if (!MANY_DIGITS.test(text) && !WHOLE_DOUBLE.test(text) && !QUOTED_NUMERIC_KEY.test(text))
    return text;
  return text.replace(
    JSON_TOKENS,
    (_all, before: string, key?: string, number?: string) =>
      before + (key ? markedKey(key) : number ? protectNumber(number) : ''),
  );
}

/** A quote in a comment would hide what follows from `protectShell`. The lines keep their numbers. */
export function withoutComments(text: string): string {
  return text.replace(COMMENT_TOKENS, (token, comment?: string) =>
    // An unclosed comment stays, for the parser to refuse.
    comment && /^\/\/|\*\/$/.test(comment) ? comment.replace(/.+/g, ' ') : token,
  );
}

/** As `protectJson`, for mongosh syntax, in which 20.0 is the same as 20. */
export function protectShell(text: string): string {
  return text.replace(
    SHELL_TOKENS,
    (token: string, key: string | undefined, long: string | undefined, offset: number) => {
      if (key) return markedKey(key);
      if (!long || !needsLong(long)) return token;
      // As the argument of NumberLong(), a string is exact.
      return text[offset - 1] === '(' ? `"${long}"` : `{"$numberLong":"${long}"}`;
    },
  );
}

/** The shell parser gives a function as its source, in which `protectShell` may have marked keys. */
export function unmarkSource(source: string): string {
  return source.replace(/"\\u0000(\d+)"/g, '"$1"');
}

/** The bson package turns some malformed values into 0 or NaN without a word. */
function unwrap(wrapper: Document, key: string, zone: string, depth: number): unknown {
  const inner: unknown = wrapper[key];
  const refuse = (): never => {
    throw new Error(`${JSON.stringify(wrapper).slice(0, 80)} is not valid`);
  };
  if (key === '$date') {
    if (typeof inner === 'string') return parseInstant(inner, zone);
    const millis = revive(inner, zone, depth + 1);
    if (Long.isLong(millis)) return exactDate(millis.toBigInt());
    const isNumber = typeof millis?.valueOf() === 'number';
    const date = new Date(isNumber ? Number(millis) : NaN);
    return Number.isNaN(date.getTime()) ? refuse() : date;
  }
  if (key === '$numberDouble')
    return Number.isNaN(Number(inner)) && inner !== 'NaN' ? refuse() : new Double(Number(inner));
  if (key === '$code' && wrapper.$scope)
    return new Code(String(inner), revive(wrapper.$scope, zone, depth + 1) as Document);

  const value: unknown = BSON.EJSON.deserialize(wrapper, { relaxed: false });
  const isInteger = key === '$numberInt' || key === '$numberLong';
  return isInteger && String(value) !== inner ? refuse() : value;
}

/**
 * Turns Extended JSON's wrappers into BSON values, in place. A date with no zone is read in `zone`.
 * With `longs`, an integer beyond 32 bits is a long, where the driver would make it a double.
 */
export function revive(value: unknown, zone: string, depth = 0, longs = false): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) throw new Error(`it is nested more than ${DEEPEST} levels deep`);
  const fields = value as Document;
  let hasMarks = false;
  for (const key in fields) {
    if (key[0] === '$' && WRAPPER.test(key)) {
      if (Object.keys(fields).length > 1 && key !== '$code' && key !== '$binary')
        throw new Error(`${key} must stand alone in its object`);
      return unwrap(fields, key, zone, depth);
    }
    hasMarks ||= key[0] === KEY_MARK;
    const field: unknown = fields[key];
    if (typeof field === 'number') {
      if (longs && (field | 0) !== field && Number.isSafeInteger(field))
        fields[key] = Long.fromNumber(field);
    } else if (Array.isArray(field) || isPlainObject(field))
      fields[key] = revive(field, zone, depth + 1, longs);
  }
  return hasMarks ? unmarked(fields) : value;
}

/** Reads Extended JSON with the number types and the key order that mongoimport gives it. */
export function parseJson(text: string, zone: string): unknown {
  return revive(JSON.parse(protectJson(text)), zone, 0, true);
}

/** Unlike `revive`, this refuses nothing that an export may hold, however deep or odd. */
function fromCanonical(value: unknown): unknown {
  if (!isPlainObject(value)) return mapFields(value, fromCanonical) ?? value;
  if (!WRAPPER.test(Object.keys(value)[0] ?? '')) return mapFields(unmarked(value), fromCanonical);
  // An export may have NaN here, which Long reads as 0 where BigInt would throw.
  if (value.$date) return exactDate(Long.fromString(value.$date.$numberLong).toBigInt());
  return BSON.EJSON.deserialize(value, { relaxed: false });
}

/** Reads what `stringifyExact` wrote. */
export function parseExact(text: string): Document {
  return decodeExact(BSON.serialize(fromCanonical(JSON.parse(protectJson(text))) as Document));
}
