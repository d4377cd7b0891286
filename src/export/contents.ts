import type { Db } from 'mongodb';
import { crc32 } from 'node:zlib';
import { rawBatches } from '../mongo/batch-cursor.js';
import type { CollectionRef } from '../mongo/database.js';
import type { Server } from '../mongo/server.js';
import type { Series } from '../series/series.js';

/** Documents as raw BSON, some at a time. */
export type Batches = AsyncIterable<Buffer[]>;

/** Tells whether two sets of documents are the same, in whatever order they come. */
export interface Contents {
  count: number;
  bytes: number;
  /** The sum of the documents' CRC-32s, modulo 2^48. */
  crcSum: number;
}

export const NO_CONTENTS: Readonly<Contents> = { count: 0, bytes: 0, crcSum: 0 };

function addContents(contents: Contents, documents: Buffer[]): void {
  contents.count += documents.length;
  for (const document of documents) {
    contents.bytes += document.length;
    contents.crcSum = (contents.crcSum + crc32(document)) % 2 ** 48;
  }
}

/** Passes batches on, and adds them to `contents`. */
export async function* counted(batches: Batches, contents: Contents): Batches {
  for await (const documents of batches) {
    addContents(contents, documents);
    yield documents;
  }
}

export async function contentsOf(batches: Batches): Promise<Contents> {
  const contents = { ...NO_CONTENTS };
  for await (const documents of batches) addContents(contents, documents);
  return contents;
}

export function sameContents(a: Contents, b: Contents): boolean {
  return a.count === b.count && a.bytes === b.bytes && a.crcSum === b.crcSum;
}

export function readCollection(
  db: Db,
  server: Server,
  { name, uuid }: CollectionRef,
  options?: { prefetch: boolean },
): Batches {
  return rawBatches(db, server, { find: name, collectionUUID: uuid }, 4000, options);
}

/** A query fetches and sends whole blocks, so they are small. Smaller ones would compress worse. */
const BLOCK = { documents: 2000, bytes: 2 ** 20 };

/** The same documents, a block at a time. One that is larger than a block is a block by itself. */
export async function* inBlocks(batches: Batches | Buffer[][]): Batches {
  let block: Buffer[] = [];
  let bytes = 0;
  for await (const documents of batches) {
    for (const document of documents) {
      const isFull = block.length === BLOCK.documents || bytes + document.length > BLOCK.bytes;
      if (isFull && block.length > 0) {
        yield block;
        [block, bytes] = [[], 0];
      }
      block.push(document);
      bytes += document.length;
    }
  }
  if (block.length > 0) yield block;
}

/** Passes batches on, reporting progress and stopping when the caller is told to. */
export async function* tracked(
  series: Pick<Series, 'signal' | 'onProgress'>,
  task: string,
  total: number,
  batches: Batches,
): Batches {
  let done = 0;
  for await (const documents of batches) {
    series.signal?.throwIfAborted();
    yield documents;
    series.onProgress?.({ task, done: (done += documents.length), total });
  }
}
