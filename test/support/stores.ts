import { freshDatabase, scratchFolder } from './database.js';
import { freshBucket, hasS3 } from './s3.js';

/** For `describe.each`: each kind of store, with a function that gives an empty one's `exportTo`. */
export const STORES: [string, () => Promise<any>][] = Object.entries({
  directory: async () => ({ directory: scratchFolder() }),
  database: async () => ({ database: freshDatabase().databaseName }),
  ...(hasS3 && { s3: async () => ({ s3: (await freshBucket()).s3 }) }),
});
