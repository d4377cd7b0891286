import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freshDatabase, scratchFolder } from './database.js';
import { bucketAt, freshBucket, hasS3 } from './s3.js';

/** For `describe.each`: each kind of store, with a function that gives an empty one's `exportTo`. */
export const STORES = Object.entries({
  directory: async () => ({ directory: scratchFolder() }),
  database: async () => ({ database: freshDatabase().databaseName }),
  ...(hasS3 && { s3: async () => ({ s3: (await freshBucket()).s3 }) }),
});

/** The stores that keep files. */
export const FILE_STORES = STORES.filter(([kind]) => kind !== 'database');

/** The files that a store keeps for a database, by their names. */
export async function filesIn({ directory, s3 }, { databaseName }) {
  if (directory) {
    const path = (name = '') => join(directory, databaseName, name);
    return {
      list: async () => readdirSync(path()),
      read: async (name) => readFileSync(path(name)),
      write: async (name, bytes) => writeFileSync(path(name), bytes),
      remove: async (name) => rmSync(path(name)),
    };
  }
  const { keys, read, write, remove } = await bucketAt(s3);
  const folder = `${s3.prefix}${databaseName}/`;
  return {
    list: async () => (await keys()).map((key) => key.replace(folder, '')),
    read: (name) => read(folder + name),
    write: (name, bytes) => write(folder + name, bytes),
    remove: (name) => remove(folder + name),
  };
}
