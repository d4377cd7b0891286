import { decodeScalar, elementsOf, TYPE, type Element } from './exact.js';

/* Block indexes store these hashes, so a change here is a new format of the index. */

const number = Buffer.alloc(8);

/** FNV-1a. */
function hashBytes(bytes: Buffer, at: number, end: number, seed: number): number {
  let hash = seed ^ 0x811c9dc5;
  while (at < end) hash = Math.imul(hash ^ bytes[at++]!, 0x01000193);
  return hash;
}

/** Equal numbers of any two types have the same nearest double. */
function hashNumber(value: number): number {
  if (Number.isNaN(value)) return 0;
  number.writeDoubleLE(value || 0);
  return hashBytes(number, 0, 8, TYPE.double);
}

/** A 32-bit hash that is the same for values that the server finds equal, under no collation. */
export function hashValue(bytes: Buffer, element: Element): number {
  const { 0: type, 3: at, 4: length } = element;
  switch (type) {
    case TYPE.string:
    case TYPE.symbol:
      return hashBytes(bytes, at + 4, at + length - 1, TYPE.string);
    case TYPE.objectId:
    case TYPE.date:
    case TYPE.binData:
    case TYPE.bool:
    case TYPE.timestamp:
      return hashBytes(bytes, at, at + length, type);
    case TYPE.int:
      return hashNumber(bytes.readInt32LE(at));
    case TYPE.double:
      return hashNumber(bytes.readDoubleLE(at));
    case TYPE.long:
      return hashNumber(Number(bytes.readBigInt64LE(at)));
    case TYPE.decimal:
      return hashNumber(Number(String(decodeScalar(bytes, element))));
    case TYPE.object:
      return (
        elementsOf(bytes, at).reduce<number>(
          (hash, field) => Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) + hashValue(bytes, field),
          type,
        ) | 0
      );
    default:
      return 0;
  }
}

/**
 * Whether `{ field: value }` matches only where the field, or an element of it, has the value's
 * hash. Null also matches what is missing, a regular expression is a pattern, and so on.
 */
export function matchesByHash(type: number, hasCollation: boolean): boolean {
  const texts: number[] = [TYPE.string, TYPE.symbol, TYPE.object];
  const others: number[] = [
    ...[TYPE.objectId, TYPE.date, TYPE.binData, TYPE.bool, TYPE.timestamp],
    ...[TYPE.int, TYPE.double, TYPE.long, TYPE.decimal],
  ];
  return others.includes(type) || (!hasCollation && texts.includes(type));
}
