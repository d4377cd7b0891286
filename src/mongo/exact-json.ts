import { BSON, Long, type Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { decodeExact, exactDate, orderedDocument } from './exact.js';

/* Canonical Extended JSON that keeps what `decodeExact` keeps, as mongodump's metadata does. */

const WRAPPER =
  /^\$(oid|date|number(Int|Long|Double|Decimal)|binary|timestamp|regularExpression|minKey|maxKey|symbol|code)$/;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;

function mapFields(document: Document, change: (value: unknown) => unknown): Document {
  return Array.isArray(document)
    ? document.map(change)
    : orderedDocument(Object.entries(document).map(([name, value]) => [name, change(value)]));
}

function wrap(value: unknown): unknown {
  if (Array.isArray(value) || isPlainObject(value)) return mapFields(value, wrap);
  return BSON.EJSON.serialize(value, { relaxed: false });
}

function unwrap(value: unknown): unknown {
  if (!Array.isArray(value) && !isPlainObject(value)) return value;
  const fields = value as Document;
  if (!WRAPPER.test(Object.keys(fields)[0] ?? '')) return mapFields(fields, unwrap);
  // An export may have NaN here, which Long reads as 0 where BigInt would throw.
  if (fields.$date) return exactDate(Long.fromString(fields.$date.$numberLong).toBigInt());
  return BSON.EJSON.deserialize(fields, { relaxed: false });
}

/** While it is parsed, each key has a prefix, so that none looks like a number and moves. */
function parseInOrder(text: string): unknown {
  const prefixed = text.replace(STRING, (string, colon) =>
    colon ? `"_${string.slice(1)}` : string,
  );
  return JSON.parse(prefixed, (_name, value: unknown) =>
    isPlainObject(value)
      ? orderedDocument(Object.entries(value).map(([name, field]) => [name.slice(1), field]))
      : value,
  );
}

export function stringifyExact(document: Document): string {
  const bytes = BSON.serialize(document, { ignoreUndefined: true });
  return JSON.stringify(wrap(decodeExact(bytes, { numberTypes: true })));
}

export function parseExact(text: string): Document {
  return decodeExact(BSON.serialize(unwrap(parseInOrder(text)) as Document));
}
