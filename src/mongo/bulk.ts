import type { ClientSession, Db, Document } from 'mongodb';
import { BatchCursor } from './batch-cursor.js';
import type { CollectionRef } from './database.js';
import { driverOf } from './driver.js';
import { canBypassReplacement, hasEmptyTimestamp, timestampRepair } from './empty-timestamps.js';
import { MALFORMED } from './errors.js';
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

interface WriteReply {
  n: number;
  writeErrors: WriteError[];
}

type WriteOptions = Parameters<Db['command']>[1] & { expected?: number[] };

async function sendWrite(
  db: Db,
  command: Document,
  { expected = [], ...options }: WriteOptions,
): Promise<WriteReply> {
  // A refusal quotes the document, which may not be UTF-8.
  const reply = await db.command(command, { ...options, enableUtf8Validation: false });
  const { n, writeErrors = [] } = reply;
  const failure = (writeErrors as WriteError[]).find(({ code }) => !expected.includes(code));
  if (failure) throw new (driverOf(db).MongoServerError)(failure);
  return { n, writeErrors };
}

async function insertKeepingTimestamps(
  db: Db,
  command: Document,
  documents: Uint8Array[],
  options: WriteOptions,
): Promise<WriteReply> {
  const { insert: name, collectionUUID, ordered = true } = command;
  if (await canBypassReplacement(db, name))
    return sendWrite(db, { ...command, bypassEmptyTsReplacement: true }, options);

  const repairs = documents.map(timestampRepair);
  // Only an acknowledged insert tells our copies from documents that were there before.
  const writeConcern = command.writeConcern?.w === 0 ? { w: 1 } : command.writeConcern;
  const concern = writeConcern && { writeConcern };
  const reply = await sendWrite(db, { ...command, ...concern }, options);
  const failed = new Set(reply.writeErrors.map(({ index }) => index));
  const updates = repairs.filter(
    (repair, index) => repair && (ordered ? index < reply.n : !failed.has(index)),
  );
  if (updates.length > 0) {
    const update = { update: name, collectionUUID, updates, ...concern };
    await sendWrite(db, update, { session: options.session });
  }
  return reply;
}

/** One malformed document fails a whole insert before any is stored. Halving finds it. */
async function insertHalves(db: Db, command: Document, options: WriteOptions): Promise<WriteReply> {
  const documents = command.documents as RawValue[];
  const half = documents.length >> 1;
  const first = await runWrite(db, { ...command, documents: documents.slice(0, half) }, options);
  const second = await runWrite(db, { ...command, documents: documents.slice(half) }, options);
  const later = second.writeErrors.map((error) => ({ ...error, index: error.index + half }));
  return { n: first.n + second.n, writeErrors: [...first.writeErrors, ...later] };
}

/**
 * A write command reports failures in a reply that says ok. This throws all but `expected`.
 * The documents of an `insertCommand` are stored exactly as they are.
 */
export async function runWrite(
  db: Db,
  command: Document,
  options: WriteOptions = {},
): Promise<WriteReply> {
  const documents = ((command.documents ?? []) as RawValue[]).map(({ bytes }) => bytes);
  try {
    return await (documents.some(hasEmptyTimestamp)
      ? insertKeepingTimestamps(db, command, documents, options)
      : sendWrite(db, command, options));
  } catch (error) {
    const { code, errmsg } = error as WriteError;
    if (!MALFORMED.includes(code) || !options.expected?.includes(code)) throw error;
    if (documents.length > 1) return insertHalves(db, command, options);
    return { n: 0, writeErrors: [{ index: 0, code, errmsg }] };
  }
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
  {
    projection,
    session,
    filter,
  }: { projection?: Document; session?: ClientSession; filter?: Document } = {},
): Promise<Buffer[]> {
  const find = {
    find: name,
    collectionUUID: uuid,
    filter: { ...filter, _id: { $in: ids } },
    batchSize: ids.length + 1,
  };
  const command = { ...find, ...(projection && { projection }) };
  return new BatchCursor<Buffer>(db, command, { session, raw: true }).toArray();
}
