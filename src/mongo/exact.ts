import { BSON, Double, Long, type Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../documents.js';
import { RawValue } from './raw.js';

/*
 * The driver's decoding alters some values: JavaScript puts keys like "404" first, has one type of
 * number, and has no Date past the year 275760. What is decoded here is encoded as it was.
 */

const { BSONType: TYPE } = BSON;

type Entry = readonly [name: string, value: unknown];

/** A plain object whose keys come in the order given. A copy made by spreading loses that order. */
export function orderedDocument(entries: Iterable<Entry>): Document {
  const all = [...entries];
  const document = Object.fromEntries(all);
  const names = [...new Set(all.map(([name]) => name))];
  if (Object.keys(document).every((name, position) => name === names[position])) return document;
  return new Proxy(document, {
    ownKeys: (target) => [
      ...new Set([
        ...names.filter((name) => Object.hasOwn(target, name)),
        ...Reflect.ownKeys(target),
      ]),
    ],
  });
}

/** A date that a JavaScript Date cannot hold. */
export class FarDate extends RawValue {
  constructor(readonly milliseconds: bigint) {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(milliseconds);
    super(bytes, TYPE.date);
  }

  toExtendedJSON(): Document {
    return { $date: { $numberLong: String(this.milliseconds) } };
  }
}

export function exactDate(milliseconds: bigint): Date | FarDate {
  const date = new Date(Number(milliseconds));
  return Number.isNaN(date.getTime()) ? new FarDate(milliseconds) : date;
}

function decodeScalar(type: number, bytes: Buffer): unknown {
  switch (type) {
    case TYPE.string:
      return bytes.toString('utf8', 4, bytes.length - 1);
    case TYPE.int:
      return bytes.readInt32LE();
    case TYPE.double: {
      const value = bytes.readDoubleLE();
      return Number.isInteger(value) ? new Double(value) : value;
    }
    case TYPE.long:
      return Long.fromBigInt(bytes.readBigInt64LE());
    case TYPE.date:
      return exactDate(bytes.readBigInt64LE());
    case TYPE.undefined:
    case TYPE.dbPointer:
      return new RawValue(bytes, type);
    default: {
      const alone = BSON.serialize({ value: new RawValue(bytes, type) });
      return BSON.deserialize(alone, { bsonRegExp: true, promoteValues: false }).value;
    }
  }
}

function asNumber(value: unknown): unknown {
  if (value instanceof Double) return value.value;
  // A Timestamp is an instance of Long too.
  const isLong = value instanceof Long && value._bsontype === 'Long';
  return isLong && Number.isSafeInteger(value.toNumber()) ? value.toNumber() : value;
}

function assemble(entries: Entry[], isArray: boolean): Document {
  return isArray ? entries.map(([, value]) => value) : orderedDocument(entries);
}

/** Its numbers read as plain ones, and a hidden `toBSON` gives the encoder their types. */
function withPlainNumbers(entries: Entry[], isArray: boolean): Document {
  const plain = assemble(
    entries.map(([name, value]) => [name, asNumber(value)]),
    isArray,
  );
  const typed = new Map(entries.filter(([, value]) => !Object.is(asNumber(value), value)));
  if (typed.size === 0 || 'toBSON' in plain) return plain;
  const retyped = ([name, value]: Entry): Entry => [
    name,
    typed.has(name) && asNumber(typed.get(name)) === value ? typed.get(name) : value,
  ];
  return Object.defineProperty(plain, 'toBSON', {
    value: () => assemble(Object.entries(plain).map(retyped), isArray),
  });
}

/**
 * Keeps the order of keys, and dates of any size. With `numberTypes`, a long is a Long and a whole
 * double a Double. Without, they are numbers that get their types back when they are encoded.
 */
export function decodeExact(document: Uint8Array, { numberTypes = false } = {}): Document {
  const bytes = Buffer.from(document.buffer, document.byteOffset, document.length);
  function decode(start: number, isArray: boolean): Document {
    const entries = Array.from(
      BSON.onDemand.parseToElements(bytes, start),
      ([type, nameAt, nameLength, at, length]): Entry => [
        bytes.toString('utf8', nameAt, nameAt + nameLength),
        type === TYPE.object || type === TYPE.array
          ? decode(at, type === TYPE.array)
          : decodeScalar(type, bytes.subarray(at, at + length)),
      ],
    );
    return (numberTypes ? assemble : withPlainNumbers)(entries, isArray);
  }
  return decode(0, false);
}

/** Reads all of a cursor that was opened with `raw: true`. */
export async function readExact(cursor: { toArray(): Promise<unknown[]> }): Promise<Document[]> {
  return (await cursor.toArray()).map((bytes) => decodeExact(bytes as Uint8Array));
}

/** Changes each element of an array or field of a document. For any other value it gives undefined. */
export function mapFields(
  value: unknown,
  change: (field: unknown) => unknown,
): Document | undefined {
  if (Array.isArray(value)) return value.map(change);
  if (!types.isMap(value) && !isPlainObject(value)) return undefined;
  const entries: [unknown, unknown][] = types.isMap(value) ? [...value] : Object.entries(value);
  return orderedDocument(entries.map(([name, field]) => [String(name), change(field)]));
}

/** The same value, with each Map in it turned into a document that keeps the Map's order. */
export function mapsToDocuments(value: unknown): unknown {
  return mapFields(value, mapsToDocuments) ?? value;
}
