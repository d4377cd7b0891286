import { createHash, hash } from 'node:crypto';
import { unescape } from 'node:querystring';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, gunzipSync, gzipSync } from 'node:zlib';
import { parseExact } from '../../mongo/extended-json.js';
import { splitDocuments } from '../../mongo/raw.js';
import { stringifyExact } from '../../mongo/to-json.js';
import { BlockIndex } from '../blocks/read.js';
import { BlockWriter } from '../blocks/write.js';
import type { Batches } from '../contents.js';
import { readManifest, writeManifest, type Manifest } from '../manifest.js';
import type { BlobStore, Chunks, Writer } from './blob-store.js';
import type { ExportLocation, Inspection, Store } from './store.js';

/* An export as mongodump --gzip lays out a collection, with a manifest and an index beside it. */

const DATA = '.bson.gz';
const METADATA = '.metadata.json.gz';
/** Not ".bin", which mongorestore would take for documents. */
const INDEX = '.blocks';
const MANIFEST = '.manifest.json';
/** In the order in which they are stored. */
const FILES = [DATA, METADATA, INDEX, MANIFEST];
/** mongorestore passes over a file with this ending. */
const DRAFT = '.partial';

/** With the longest ending, this makes the 255 bytes that a file name may have. */
const LONGEST_STEM = 238;
const SHORTENED = /^.{208}%24[\w-]{27}$/;

/** A long name is cut as mongodump cuts it, so mongorestore takes the real one from the metadata. */
function stemOf(name: string): string {
  const stem = encodeURIComponent(name);
  if (stem.length <= LONGEST_STEM) return stem;
  return `${stem.slice(0, 208)}%24${hash('sha1', name, 'base64url')}`;
}

/** Passes a file's chunks on, and then notes its SHA-256 in `sums`. */
async function* summed(
  key: string,
  chunks: Chunks,
  sums: Record<string, string>,
): AsyncGenerator<Buffer> {
  const sum = createHash('sha256');
  for await (const chunk of chunks) {
    sum.update(chunk);
    yield chunk;
  }
  sums[key] = sum.digest('hex');
}

/** The documents in a stream of BSON. Only those that lie across two chunks are copied. */
async function* documentsIn(chunks: AsyncIterable<Buffer>): Batches {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const missing = rest.length >= 4 ? rest.readInt32LE(0) - rest.length : 0;
    // The end of the document that the last chunk began, and then the others.
    const begun = splitDocuments(Buffer.concat([rest, chunk.subarray(0, missing)]));
    const after = chunk.subarray(missing);
    const others = splitDocuments(
      begun.rest.length > 0 ? Buffer.concat([begun.rest, after]) : after,
    );
    rest = others.rest;
    yield begun.documents.concat(others.documents);
  }
}

function checkSum({ sha256 }: Manifest, key: string, sum?: string): void {
  if (!sum || sha256?.[key] !== sum)
    throw new Error(`the SHA-256 of ${key} is not the one in its manifest`);
}

async function manifestOf(blobs: BlobStore, stem: string): Promise<Manifest> {
  return readManifest((await buffer(blobs.get(stem + MANIFEST))).toString());
}

function dumpLocation(blobs: BlobStore, name: string): ExportLocation {
  const stem = stemOf(name);
  const draft = stem.length + DRAFT.length <= LONGEST_STEM ? stem : hash('sha256', name);
  return {
    name,
    location: blobs.locate(stem + DATA),
    isTaken: async () =>
      (await Promise.all(FILES.map((file) => blobs.has(stem + file)))).includes(true),
    manifest: () => manifestOf(blobs, stem),
    async definition(manifest) {
      const bytes = await buffer(blobs.get(stem + METADATA));
      checkSum(manifest, stem + METADATA, hash('sha256', bytes));
      const { options, indexes, sharding } = parseExact(gunzipSync(bytes).toString());
      return { options, indexes, sharding };
    },
    async *read(manifest) {
      const key = stem + DATA;
      const sums: Record<string, string> = {};
      // With room to run ahead, zlib's thread inflates one chunk while this one checks the last.
      const options = { chunkSize: 2 ** 20, highWaterMark: 2 ** 22 };
      const gunzip = createGunzip(options);
      const piped = pipeline(summed(key, blobs.get(key), sums), gunzip);
      // A failure also ends the loop below, which reports it.
      piped.catch(() => {});
      yield* documentsIn(gunzip);
      await piped;
      checkSum(manifest, key, sums[key]);
    },
    index: async ({ index }) =>
      index && BlockIndex.open({ blobs, data: stem + DATA, index: stem + INDEX }, index),
    async checkIndex(manifest) {
      if (!manifest.index) return;
      const sum = createHash('sha256');
      for await (const chunk of blobs.get(stem + INDEX)) sum.update(chunk);
      checkSum(manifest, stem + INDEX, sum.digest('hex'));
    },
    async write({ options, indexes, sharding }, batches, describe, writer: Writer, time) {
      const metadata = { collectionName: name, type: 'collection', options, indexes, sharding };
      const blocks = new BlockWriter(indexes, time);
      const sha256 = {};
      function* manifest(): Generator<Buffer> {
        yield Buffer.from(writeManifest({ ...describe(), sha256, index: blocks.summary }));
      }
      const files = Object.entries({
        [DATA]: summed(stem + DATA, blocks.data(batches), sha256),
        [METADATA]: summed(stem + METADATA, [gzipSync(stringifyExact(metadata))], sha256),
        [INDEX]: summed(stem + INDEX, blocks.index(), sha256),
        [MANIFEST]: manifest(),
      }).map(([file, chunks]) => ({ key: stem + file, draftKey: draft + file + DRAFT, chunks }));
      return blobs.putIfAbsent(files, writer);
    },
    async remove(writer) {
      const drafts = FILES.map((file) => draft + file + DRAFT);
      for (const key of [...FILES.toReversed().map((file) => stem + file), ...drafts]) {
        await writer?.renew();
        await blobs.delete(key);
      }
    },
  };
}

async function nameOf(blobs: BlobStore, stem: string): Promise<string> {
  if (!SHORTENED.test(stem)) return unescape(stem);
  // A damaged export of another series must not stand in the way of this one.
  return (await manifestOf(blobs, stem).catch(() => undefined))?.collection ?? stem;
}

export function dumpStore(blobs: BlobStore): Store {
  return {
    at: (name) => dumpLocation(blobs, name),
    checkWritable: () => blobs.checkWritable(),
    keepsVersions: blobs.keepsVersions?.bind(blobs),
    async names(recorded) {
      const stems = (await blobs.list()).flatMap((key) =>
        FILES.filter((file) => key.endsWith(file)).map((file) => key.slice(0, -file.length)),
      );
      const known = new Map(recorded.map((name) => [stemOf(name), name]));
      const names = [];
      for (const stem of new Set(stems)) names.push(known.get(stem) ?? (await nameOf(blobs, stem)));
      return names;
    },
  };
}

/** `key` is that of the export's data. */
export async function inspectDump(blobs: BlobStore, key: string): Promise<Inspection> {
  const keys = [key, key.slice(0, -DATA.length) + MANIFEST];
  const found = await Promise.all(keys.map((key) => blobs.has(key).catch(() => true)));
  return { missing: found.includes(false) };
}
