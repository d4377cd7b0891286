import { createReadStream, createWriteStream } from 'node:fs';
import { access, constants, mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf, RotateError } from '../../errors.js';
import { MissingBlobError, type BlobStore, type ByteRange } from './blob-store.js';

const NEW_FILE = { flags: 'wx', mode: 0o600, flush: true };

/** For `.catch()`: the named failures are expected, and give undefined. */
function ignore(...codes: string[]): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (!codes.includes(error.code!)) throw error;
  };
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot open a folder, and needs no such sync.
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

export async function checkDirectory(directory: string, mode = constants.R_OK): Promise<void> {
  try {
    if (!(await stat(directory)).isDirectory()) throw new Error('it is not a directory');
    await access(directory, mode);
  } catch (cause) {
    throw new RotateError(
      'CONFIG',
      `exportTo.directory ${resolve(directory)} cannot be used (${messageOf(cause)}). Create or mount it, and let this user write to it.`,
    );
  }
}

async function* read(path: string, range?: ByteRange): AsyncGenerator<Buffer> {
  if (range && range.start >= range.end) return;
  const bytes = range && { start: range.start, end: range.end - 1 };
  try {
    yield* createReadStream(path, { highWaterMark: 2 ** 20, ...bytes });
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ENOENT' ? new MissingBlobError(path) : error;
  }
}

/** `folder` is made when it is first written to. Its parent never is: it may be a mount point. */
export function directoryBlobs(folder: string): BlobStore {
  const locate = (key: string): string => join(folder, key);
  const remove = (key: string): Promise<void> => rm(locate(key), { force: true });
  const has = async (key: string): Promise<boolean> =>
    Boolean(await stat(locate(key)).catch(ignore('ENOENT', 'ENOTDIR')));
  return {
    locate,
    has,
    delete: remove,
    get: (key, range) => read(locate(key), range),
    list: async () => (await readdir(folder).catch(ignore('ENOENT'))) ?? [],
    checkWritable: () => checkDirectory(dirname(folder), constants.W_OK),
    async putIfAbsent(blobs, writer) {
      await mkdir(folder, { mode: 0o700 }).catch(ignore('EEXIST'));
      for (const { draftKey } of blobs) await remove(draftKey);
      try {
        for (const { chunks, draftKey } of blobs)
          await pipeline(chunks, createWriteStream(locate(draftKey), NEW_FILE));
        await writer.renew();
        for (const { key } of blobs)
          if (await has(key)) throw new Error('another export has appeared there');
        for (const { key, draftKey } of blobs) await rename(locate(draftKey), locate(key));
        await Promise.all([folder, dirname(folder)].map(syncFolder));
      } catch (error) {
        // If another writer has taken over, the drafts may be its own.
        await writer.renew();
        for (const { draftKey } of blobs) await remove(draftKey);
        throw error;
      }
    },
  };
}
