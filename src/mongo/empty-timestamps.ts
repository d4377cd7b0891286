import { BSONType, type Db, type Document, type MongoServerError } from 'mongodb';
import { RotateError } from '../errors.js';
import { hasCode } from './errors.js';
import { asBuffer, rawFields, rawId, RawValue } from './raw.js';

/*
 * An insert replaces a top-level Timestamp(0, 0) with the current time, unless it has
 * bypassEmptyTsReplacement. On a server that lacks the option, a $set puts the value back.
 */

const EMPTY = Buffer.alloc(8);

function emptyTimestamps(document: Uint8Array): string[] {
  const bytes = asBuffer(document);
  // Most documents are ruled out without being parsed.
  if (!bytes.includes(EMPTY)) return [];
  return [...rawFields(bytes)]
    .filter(
      ([name, value]) =>
        value.type === BSONType.timestamp && EMPTY.equals(value.bytes) && name !== '_id',
    )
    .map(([name]) => name);
}

export function hasEmptyTimestamp(document: Uint8Array): boolean {
  return emptyTimestamps(document).length > 0;
}

/** Asks with an insert of nothing, as an unknown option in the real one would end its transaction. */
export async function canBypassReplacement(db: Db, collection: string): Promise<boolean> {
  const probe = { insert: collection, documents: [], bypassEmptyTsReplacement: true };
  return db.command(probe).then(
    () => true,
    (error: MongoServerError) => {
      if (hasCode(error, 'UnknownField')) return false;
      if (error.codeName === 'InvalidLength') return true;
      throw error;
    },
  );
}

/** The update that gives the stored copy of `document` its empty timestamps back, if it has any. */
export function timestampRepair(document: Uint8Array): Document | undefined {
  const names = emptyTimestamps(document);
  if (names.length === 0) return undefined;
  const unreachable = names.find((name) => /^$|^\$|\./.test(name));
  if (unreachable !== undefined) {
    throw new RotateError(
      'UNSUPPORTED',
      `The field "${unreachable}" holds Timestamp(0, 0), which this server would replace in a copy. Rename the field, or upgrade MongoDB to the latest patch release.`,
    );
  }
  const $set = Object.fromEntries(
    names.map((name) => [name, new RawValue(EMPTY, BSONType.timestamp)]),
  );
  return { q: { _id: { $eq: rawId(document) } }, u: { $set }, multi: true };
}
