import { TYPE } from './exact.js';
import { RawValue } from './raw.js';
import { isNamed, lengthOf, valueAt } from './scan.js';

/** An element's type, its position in up to seven digits, and a zero. */
const MOST_HEADER = 9;

/** Copies only the fields that have one of the names. Returns where the copy ends. */
function copyFields(document: Buffer, names: Buffer[], target: Buffer, start: number): number {
  let to = start + 4;
  for (let at = 4; document[at];) {
    const value = valueAt(document, at);
    const end = value + lengthOf(document, document[at]!, value);
    let isKept = false;
    for (let position = 0; position < names.length && !isKept; position++)
      isKept = isNamed(document, at, value, names[position]!);
    // Most fields are too short for a call to `copy` to pay.
    if (isKept && end - at > 64) to += document.copy(target, to, at, end);
    else if (isKept) while (at < end) target[to++] = document[at++]!;
    at = end;
  }
  target[to++] = 0;
  target.writeInt32LE(to - start, start);
  return to;
}

/** Documents as one BSON array, which is sent as it is. With `fields`, each keeps only those. */
export function rawArray(documents: Buffer[], fields?: string[]): RawValue {
  const names = fields?.map((field) => Buffer.from(field));
  const bytes = Buffer.allocUnsafe(
    documents.reduce((sum, { length }) => sum + length + MOST_HEADER, 5),
  );
  let at = 4;
  for (let position = 0; position < documents.length; position++) {
    const document = documents[position]!;
    const key = String(position);
    bytes[at++] = TYPE.object;
    for (let digit = 0; digit < key.length; digit++) bytes[at++] = key.charCodeAt(digit);
    bytes[at++] = 0;
    if (!names) bytes.set(document, at);
    at = names ? copyFields(document, names, bytes, at) : at + document.length;
  }
  bytes[at++] = 0;
  bytes.writeInt32LE(at);
  return new RawValue(bytes.subarray(0, at), TYPE.array);
}
