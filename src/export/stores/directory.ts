import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import {
  access,
  constants,
  mkdir,
  open,
  readdir,
  readFile,
  rename,
  rm,
  stat,
} from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { createGunzip, gunzipSync, gzip, gzipSync } from 'node:zlib';
import { messageOf, RotateError } from '../../errors.js';
import { parseExact, stringifyExact } from '../../mongo/exact-json.js';
import { splitDocuments } from '../../mongo/raw.js';
import type { Definition } from '../../series/definition.js';
import type { Lease } from '../../series/leases.js';
import type { Series } from '../../series/series.js';
import type { Batches } from '../contents.js';
import { readManifest, sha256, writeManifest, type Manifest } from '../manifest.js';
import { readExportRecords } from '../records.js';
import type { ExportLocation, Store } from './store.js';

const DATA = '.bson.gz';
const METADATA = '.metadata.json.gz';
const MANIFEST = '.manifest.json';
/** In the order in which they are moved into place. */
const FILES = [DATA, METADATA, MANIFEST];
const STAGED = '.partial';

/** With the longest ending, this makes the 255 bytes that a file name may have. */
const LONGEST_STEM = 238;
const SHORTENED = /^.{208}%24[\w-]{27}$/;

/** A long name is cut as mongodump cuts it, so mongorestore takes the real one from the metadata. */
function stemOf(name: string): string {
  const stem = encodeURIComponent(name);
  if (stem.length <= LONGEST_STEM) return stem;
  return `${stem.slice(0, 208)}%24${createHash('sha1').update(name).digest('base64url')}`;
}

const compress = promisify(gzip);
const CHUNK_BYTES = 2 ** 20;

/** A gzip file may be many members in a row, so batches are compressed side by side. */
function compressed(batches: Batches): AsyncIterable<Buffer> {
  return Readable.from(batches, { highWaterMark: 1 }).map(
    (documents: Buffer[]) =>
      compress(Buffer.concat(documents), { level: 5, chunkSize: CHUNK_BYTES }),
    { concurrency: 3, highWaterMark: 1 } as { concurrency: number },
  );
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot open a folder, and needs no such sync.
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

async function exists(path: string): Promise<boolean> {
  return stat(path).then(
    () => true,
    (error: NodeJS.ErrnoException) => (error.code === 'ENOENT' ? false : Promise.reject(error)),
  );
}

/** One collection as mongodump --gzip lays it out, with a manifest beside it. */
class DirectorySlot implements ExportLocation {
  readonly location: string;
  readonly #stem: string;

  constructor(
    private readonly folder: string,
    readonly name: string,
  ) {
    this.#stem = stemOf(name);
    this.location = this.#path(DATA);
  }

  async isTaken(): Promise<boolean> {
    return (await Promise.all(FILES.map((file) => exists(this.#path(file))))).includes(true);
  }

  async manifest(): Promise<Manifest> {
    return readManifest(await readFile(this.#path(MANIFEST), 'utf8'));
  }

  async definition(manifest: Manifest): Promise<Definition> {
    const bytes = await readFile(this.#path(METADATA));
    this.#checkSum(manifest, METADATA, sha256(bytes));
    const { options, indexes, sharding } = parseExact(gunzipSync(bytes).toString());
    return { options, indexes, sharding };
  }

  async *read(manifest: Manifest): Batches {
    const hash = createHash('sha256');
    const file = createReadStream(this.#path(DATA), { highWaterMark: CHUNK_BYTES });
    const gunzip = createGunzip({ chunkSize: CHUNK_BYTES });
    file.on('data', (chunk) => hash.update(chunk));
    const piped = pipeline(file, gunzip);
    // A failure also ends the loop below, which reports it.
    piped.catch(() => {});
    let rest: Buffer = Buffer.alloc(0);
    for await (const chunk of gunzip) {
      const split = splitDocuments(Buffer.concat([rest, chunk]));
      rest = split.rest;
      yield split.documents;
    }
    await piped;
    this.#checkSum(manifest, DATA, hash.digest('hex'));
  }

  async write(
    definition: Definition,
    batches: Batches,
    describe: () => Manifest,
    lease: Lease,
  ): Promise<void> {
    await mkdir(this.folder, { mode: 0o700 }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    });
    await this.#removeStaged();
    try {
      const { options, indexes, sharding } = definition;
      const metadata = {
        collectionName: this.name,
        type: 'collection',
        options,
        indexes,
        ...(sharding && { sharding }),
      };
      const sums = {
        [this.#stem + DATA]: await this.#stage(DATA, compressed(batches)),
        [this.#stem + METADATA]: await this.#stage(METADATA, [gzipSync(stringifyExact(metadata))]),
      };
      await this.#stage(MANIFEST, [Buffer.from(writeManifest({ ...describe(), sha256: sums }))]);
      await lease.renew();
      if (await this.isTaken()) throw new Error('another export has appeared there');
      for (const file of FILES) await rename(this.#stagedPath(file), this.#path(file));
      await Promise.all([this.folder, dirname(this.folder)].map(syncFolder));
    } catch (error) {
      // After a lost lease, the staged files may be its next holder's.
      await lease.renew();
      await this.#removeStaged();
      throw error;
    }
  }

  async remove(): Promise<void> {
    for (const file of FILES.toReversed()) await rm(this.#path(file), { force: true });
  }

  async #removeStaged(): Promise<void> {
    for (const file of FILES) await rm(this.#stagedPath(file), { force: true });
  }

  /** Writes and syncs a file under a name that mongorestore passes over. Returns its SHA-256. */
  async #stage(file: string, chunks: AsyncIterable<Buffer> | Buffer[]): Promise<string> {
    const hash = createHash('sha256');
    async function* hashed(): AsyncGenerator<Buffer> {
      let isEmpty = true;
      for await (const chunk of chunks) {
        isEmpty = false;
        hash.update(chunk);
        yield chunk;
      }
      if (!isEmpty) return;
      // No bytes at all are not a gzip file.
      hash.update(gzipSync(''));
      yield gzipSync('');
    }
    await pipeline(
      hashed,
      createWriteStream(this.#stagedPath(file), { flags: 'wx', mode: 0o600, flush: true }),
    );
    return hash.digest('hex');
  }

  #checkSum(manifest: Manifest, file: string, sum: string): void {
    if (manifest.sha256?.[this.#stem + file] !== sum) {
      throw new Error(`the SHA-256 of ${this.#stem + file} is not the one in its manifest`);
    }
  }

  #stagedPath(file: string): string {
    const fits = this.#stem.length + STAGED.length <= LONGEST_STEM;
    return join(this.folder, (fits ? this.#stem : sha256(this.name)) + file + STAGED);
  }

  #path(file: string): string {
    return join(this.folder, this.#stem + file);
  }
}

export async function checkDirectory(directory: string, writable: boolean): Promise<void> {
  try {
    if (!(await stat(directory)).isDirectory()) throw new Error('it is not a directory');
    await access(directory, writable ? constants.W_OK : constants.R_OK);
  } catch (cause) {
    throw new RotateError(
      'CONFIG',
      `exportTo.directory ${resolve(directory)} cannot be used (${messageOf(cause)}). Create or mount it, and let this user write to it.`,
    );
  }
}

async function nameOf(folder: string, stem: string): Promise<string> {
  if (!SHORTENED.test(stem)) return unescape(stem);
  // A damaged export of another series must not stand in the way of this one.
  return readFile(join(folder, stem + MANIFEST), 'utf8')
    .then((text) => readManifest(text).collection)
    .catch(() => stem);
}

export async function openDirectoryStore(
  { db, name: series }: Series,
  directory: string,
): Promise<Store> {
  await checkDirectory(directory, false);
  const folder = resolve(directory, db.databaseName);
  return {
    slot: (name) => new DirectorySlot(folder, name),
    async names() {
      const files = (await exists(folder)) ? await readdir(folder) : [];
      const stems = files.flatMap((name) =>
        FILES.filter((file) => name.endsWith(file)).map((file) => name.slice(0, -file.length)),
      );
      const recorded = (await readExportRecords(db, series)).map(({ _id }) => _id);
      const known = new Map(recorded.map((name) => [stemOf(name), name]));
      const names = [];
      for (const stem of new Set(stems))
        names.push(known.get(stem) ?? (await nameOf(folder, stem)));
      return names;
    },
  };
}
