import { MongoServerError, type ClientSession, type Db, type Document } from 'mongodb';
import type { CollectionRef } from './database.js';
import { RawValue } from './raw.js';

/** One command may carry 16 MB; this leaves room for what goes around its documents. */
export const BATCH_BYTES = 8 * 2 ** 20;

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

interface WriteError {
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
