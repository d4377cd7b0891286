import type { Db, Document, MongoServerError } from 'mongodb';
import { stringify } from './bson.js';
import { driverOf } from './driver.js';
import { SERVER_CODES } from './errors.js';
import type { Index } from './indexes.js';

/** The error that the server would give, had both documents been in one collection. */
export function duplicateKeyError(
  db: Db,
  collection: string,
  { name, key }: Index,
  keyValue: Document,
): MongoServerError {
  const values = Object.entries(keyValue).map(([path, value]) => `${path}: ${stringify(value)}`);
  return new (driverOf(db).MongoServerError)({
    errmsg: `E11000 duplicate key error collection: ${db.databaseName}.${collection} index: ${name} dup key: { ${values.join(', ')} }`,
    code: SERVER_CODES.DuplicateKey,
    codeName: 'DuplicateKey',
    keyPattern: key,
    keyValue,
  });
}
