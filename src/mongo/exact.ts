import { BSON, Double, Long, ObjectId, type AbstractCursor, type Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../documents.js';
import { ALL_TIME } from '../model/time-codec.js';
import { asBuffer, rawCursor, RawValue } from './raw.js';

/*
 * The driver's decoding alters some values: JavaScript puts keys like "404" first, has one type of
 * number, and has no Date past the year 275760. What is decoded here is encoded as it was.
 */

/** The driver's export is a getter, which is too slow to read for each field of each document. */
export const TYPE = BSON.BSONType;

type Entry = readonly [name: string, value: unknown];

const DIGIT_NINE = 0x39;

/** A quick test for the names that JavaScript puts ahead of the others. Some more pass it. */
export function mayBeNumeric(name: string): boolean {
  return name.charCodeAt(0) <= DIGIT_NINE;
}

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

/** Code that runs for every field takes one apart by index, as `[type] = element` runs an iterator. */
export type Element = [
  type: number,
  nameAt: number,
  nameLength: number,
  at: number,
  length: number,
];

export function elementsOf(bytes: Buffer, at: number): Element[] {
  return BSON.onDemand.parseToElements(bytes, at) as Element[];
}

export function isNested({ 0: type }: Element): boolean {
  return type === TYPE.object || type === TYPE.array;
}

/** For any element but a document or an array. The commonest types are read here, for speed. */
export function decodeScalar(bytes: Buffer, { 0: type, 3: at, 4: length }: Element): unknown {
  switch (type) {
    case TYPE.string:
      return bytes.toString('utf8', at + 4, at + length - 1);
    case TYPE.int:
      return bytes.readInt32LE(at);
    case TYPE.double: {
      const value = bytes.readDoubleLE(at);
      return Number.isInteger(value) ? new Double(value) : value;
    }
    case TYPE.long:
      return Long.fromBigInt(bytes.readBigInt64LE(at));
    case TYPE.bool:
      return bytes[at] === 1;
    case TYPE.null:
      return null;
    case TYPE.date: {
      // Every Date is a safe integer, so only a far one needs a BigInt.
      const milliseconds = bytes.readInt32LE(at + 4) * 2 ** 32 + bytes.readUInt32LE(at);
      return Math.abs(milliseconds) <= ALL_TIME.end
        ? new Date(milliseconds)
        : new FarDate(bytes.readBigInt64LE(at));
    }
    case TYPE.objectId:
      return new ObjectId(bytes.subarray(at, at + length));
    default: {
      const value = new RawValue(bytes.subarray(at, at + length), type);
      if (type === TYPE.undefined || type === TYPE.dbPointer) return value;
      return BSON.deserialize(BSON.serialize({ value }), { bsonRegExp: true, promoteValues: false })
        .value;
    }
  }
}

export function asNumber(value: unknown): unknown {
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
  const bytes = asBuffer(document);
  function decode(start: number, isArray: boolean): Document {
    const entries = elementsOf(bytes, start).map((element): Entry => {
      const [type, nameAt, nameLength, at] = element;
      const value = isNested(element)
        ? decode(at, type === TYPE.array)
        : decodeScalar(bytes, element);
      return [bytes.toString('utf8', nameAt, nameAt + nameLength), value];
    });
    return (numberTypes ? assemble : withPlainNumbers)(entries, isArray);
  }
  return decode(0, false);
}

export async function readExact(cursor: AbstractCursor): Promise<Document[]> {
  return (await rawCursor(cursor).toArray()).map((bytes) => decodeExact(bytes as Uint8Array));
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
