import { BSON, type AbstractCursor, type Document, type ObjectId } from 'mongodb';
import { RotateError } from '../errors.js';
import { OWN_DRIVER, type Driver } from './driver.js';

const OBJECT_ID = BSON.BSONType.objectId;
/** The server allows itself a little over the 16 MB that it allows a user. */
const LARGEST_STORED = 17 * 2 ** 20;
const NO_ID = new Uint8Array(12);

/**
 * A BSON value that is sent as the bytes it was read as. Decoding would reorder numeric field
 * names and alter deprecated types. The serializer has no hook for raw bytes, but it lets an
 * ObjectId write itself, so this poses as one and then corrects the type tag.
 */
export interface RawValue extends ObjectId {
  readonly bytes: Uint8Array;
  readonly type: number;
  /** Equal for equal bytes. */
  readonly key: string;
}
type RawValueClass = new (bytes: Uint8Array, type?: number) => RawValue;

const classes = new Map<Driver, RawValueClass>();

/** Each copy of the driver takes only its own ObjectId, and so needs its own class. */
export function rawValueClass(driver: Driver): RawValueClass {
  const known = classes.get(driver);
  if (known) return known;

  class RawValue extends driver.ObjectId {
    constructor(
      readonly bytes: Uint8Array,
      readonly type: number = BSON.BSONType.object,
    ) {
      super(NO_ID);
    }

    serializeInto(buffer: Uint8Array, index: number): number {
      buffer[buffer.lastIndexOf(OBJECT_ID, index - 1)] = this.type;
      buffer.set(this.bytes, index);
      return this.bytes.length;
    }

    get key(): string {
      return `${this.type}:${Buffer.from(this.bytes).toString('latin1')}`;
    }
  }

  // A serializer that works otherwise would store wrong bytes, so refuse to run with it.
  const probe = driver.BSON.serialize({ value: new RawValue(BSON.serialize({ n: 1 })) });
  if (Buffer.compare(probe, BSON.serialize({ value: { n: 1 } })) !== 0) {
    throw new RotateError(
      'UNSUPPORTED',
      'This mongodb driver is not supported. Install a version from 6.20 to 8.',
    );
  }
  classes.set(driver, RawValue);
  return RawValue;
}

export const RawValue = rawValueClass(OWN_DRIVER);

export function isRawValue(value: unknown): value is RawValue {
  for (const Class of classes.values()) if (value instanceof Class) return true;
  return false;
}

/**
 * Makes a driver cursor give BSON bytes. The driver's `raw` option would do that to error replies
 * too, and a raw `topologyVersion` in a failover error breaks the client's view of that server.
 */
export function rawCursor<C extends AbstractCursor>(cursor: C): C {
  (cursor as unknown as { deserializationOptions: Document }).deserializationOptions.raw = true;
  return cursor;
}

/** The same memory, not a copy. */
export function asBuffer({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

export function rawFields(document: Uint8Array): Map<string, RawValue> {
  const fields = new Map<string, RawValue>();
  const bytes = asBuffer(document);
  for (const [type, nameAt, nameLength, at, length] of BSON.onDemand.parseToElements(bytes, 0)) {
    const name = bytes.toString('utf8', nameAt, nameAt + nameLength);
    fields.set(name, new RawValue(bytes.subarray(at, at + length), type));
  }
  return fields;
}

export function rawId(document: Uint8Array): RawValue {
  return rawFields(document).get('_id')!;
}

export function withoutId(document: Uint8Array): RawValue {
  const { bytes } = rawId(document);
  const at = bytes.byteOffset - document.byteOffset;
  // The value follows its type and "_id\0".
  const rest = Buffer.concat([document.subarray(0, at - 5), document.subarray(at + bytes.length)]);
  rest.writeInt32LE(rest.length);
  return new RawValue(rest);
}

/** The whole documents at the start of `bytes`, up to `most`, and the bytes after them. */
export function splitDocuments(
  bytes: Buffer,
  most = Infinity,
): { documents: Buffer[]; rest: Buffer } {
  const documents: Buffer[] = [];
  let at = 0;
  while (at + 4 <= bytes.length && documents.length < most) {
    const length = bytes.readInt32LE(at);
    if (length < 5 || length > LARGEST_STORED) throw new Error('it is not BSON');
    if (at + length > bytes.length) break;
    documents.push(bytes.subarray(at, (at += length)));
  }
  return { documents, rest: bytes.subarray(at) };
}
