import {
  BSON,
  MongoServerError,
  ObjectId,
  type AbstractCursor,
  type ClientSession,
  type Db,
  type Document,
} from 'mongodb';
import { RotateError } from '../errors.js';
import type { CollectionRef } from './database.js';

const DOCUMENT_TYPE = 0x03;
const OBJECT_ID_TYPE = 0x07;
const NO_ID = new Uint8Array(12);

/** One command may carry 16 MB; this leaves room for what goes around its documents. */
export const BATCH_BYTES = 8 * 2 ** 20;

/**
 * A BSON value that is sent as the bytes it was read as. Decoding would reorder numeric field
 * names and alter deprecated types. The serializer has no hook for raw bytes, but it lets an
 * ObjectId write itself, so this poses as one and then corrects the type tag.
 */
export class RawValue extends ObjectId {
  constructor(
    readonly bytes: Uint8Array,
    readonly type: number = DOCUMENT_TYPE,
  ) {
    super(NO_ID);
  }

  serializeInto(buffer: Uint8Array, index: number): number {
    buffer[buffer.lastIndexOf(OBJECT_ID_TYPE, index - 1)] = this.type;
    buffer.set(this.bytes, index);
    return this.bytes.length;
  }

  /** Equal for equal bytes. */
  get key(): string {
    return `${this.type}:${Buffer.from(this.bytes).toString('latin1')}`;
  }
}

// A serializer that works otherwise would store wrong bytes, so refuse to run with it.
const probe = BSON.serialize({ value: new RawValue(BSON.serialize({ n: 1 })) });
if (Buffer.compare(probe, BSON.serialize({ value: { n: 1 } })) !== 0) {
  throw new RotateError(
    'UNSUPPORTED',
    'This mongodb driver is not supported. Install version 7.10 or 8.',
  );
}

export function rawFields(document: Uint8Array): Map<string, RawValue> {
  const fields = new Map<string, RawValue>();
  const bytes = Buffer.from(document.buffer, document.byteOffset, document.length);
  for (const [type, nameAt, nameLength, at, length] of BSON.onDemand.parseToElements(bytes, 0)) {
    const name = bytes.toString('utf8', nameAt, nameAt + nameLength);
    fields.set(name, new RawValue(bytes.subarray(at, at + length), type));
  }
  return fields;
}

export function rawId(document: Uint8Array): RawValue {
  return rawFields(document).get('_id')!;
}

/** A cursor's documents, a server reply at a time. */
export async function* batchesOf<T>(cursor: AbstractCursor<T>): AsyncGenerator<T[]> {
  try {
    while (await cursor.hasNext()) yield cursor.readBufferedDocuments();
  } finally {
    await cursor.close();
  }
}

/** Splits documents into groups that each fit in one command. */
export function* commandSized<T>(
  items: T[],
  sizeOf: (item: T) => number,
  most = 50_000,
): Generator<T[]> {
  let start = 0;
  let bytes = 0;
  for (const [position, item] of items.entries()) {
    const size = sizeOf(item) + 16;
    if (position > start && (bytes + size > BATCH_BYTES || position - start === most)) {
      yield items.slice(start, position);
      [start, bytes] = [position, 0];
    }
    bytes += size;
  }
  if (start < items.length) yield items.slice(start);
}

export interface WriteError {
  index: number;
  code: number;
  errmsg: string;
}

export interface WriteReply {
  n: number;
  nModified?: number;
  writeErrors: WriteError[];
}

/** A write command reports failures in a reply that says ok. This throws all but `expected`. */
export async function runWrite(
  db: Db,
  command: Document,
  { expected = [], ...options }: Parameters<Db['command']>[1] & { expected?: number[] } = {},
): Promise<WriteReply> {
  const { n, nModified, writeErrors = [] } = await db.command(command, options);
  const failure = (writeErrors as WriteError[]).find(({ code }) => !expected.includes(code));
  if (failure) throw new MongoServerError(failure);
  return { n, nModified, writeErrors };
}

export function insertCommand({ name, uuid }: CollectionRef, documents: Uint8Array[]): Document {
  return {
    insert: name,
    collectionUUID: uuid,
    documents: documents.map((bytes) => new RawValue(bytes)),
  };
}

/** The whole documents at the start of `bytes`, and the unfinished one after them. */
export function splitDocuments(bytes: Buffer): { documents: Buffer[]; rest: Buffer } {
  const documents: Buffer[] = [];
  let at = 0;
  while (at + 4 <= bytes.length) {
    const length = bytes.readInt32LE(at);
    if (length < 5 || length > 2 * BATCH_BYTES + 2 ** 20) throw new Error('it is not BSON');
    if (at + length > bytes.length) break;
    documents.push(bytes.subarray(at, (at += length)));
  }
  return { documents, rest: bytes.subarray(at) };
}

export function readByIds(
  db: Db,
  { name, uuid }: CollectionRef,
  ids: RawValue[],
  { projection, session }: { projection?: Document; session?: ClientSession } = {},
): Promise<Buffer[]> {
  const find = {
    find: name,
    collectionUUID: uuid,
    filter: { _id: { $in: ids } },
    batchSize: ids.length + 1,
  };
  return db
    .runCursorCommand({ ...find, ...(projection && { projection }) }, { session, raw: true })
    .toArray() as Promise<Buffer[]>;
}
