import type { Document } from 'mongodb';
import { rootsOf } from '../documents.js';
import { BatchCursor } from '../mongo/batch-cursor.js';
import { serialize } from '../mongo/bson.js';
import { commandSized } from '../mongo/bulk.js';
import { driverOf } from '../mongo/driver.js';
import { duplicateKeyError } from '../mongo/duplicate-key.js';
import { orderedDocument } from '../mongo/exact.js';
import type { Index } from '../mongo/indexes.js';
import { translate } from '../mongo/translate.js';
import { aggregateOn } from '../query/plan/commands.js';
import { both } from '../query/plan/targets.js';
import { ROW, rowProjection, type WriteCall } from './call.js';
import {
  decodeTyped,
  filterForKeys,
  indexedPaths,
  isLeftOut,
  keysOf,
  type Key,
} from './index-keys.js';

/*
 * A unique index decides only within its collection. So a write first looks for its keys in all the
 * others. Two writes in different collections could both pass that look. So the rare one, outside the
 * live collection, takes the exclusive `rekey` lock and gives notice as a recorded move does. One in the
 * live collection needs no lock if it has seen no such notice, and meets its deadline.
 */

const KEYS_AT_ONCE = 1000;
const KEY = '__mongoRotateKey';

/** For each document that would be a duplicate, the server's description of that error. */
export type Duplicates<D> = Map<D, Document>;

function describe(call: WriteCall, index: Index, key: Key): Document {
  // An index holds an empty array as undefined.
  const values = key.map((value) =>
    Array.isArray(value) && value.length === 0 ? undefined : value,
  );
  const keyValue = orderedDocument(
    Object.keys(index.key).map((path, position) => [path, values[position]]),
  );
  const { db, source } = call;
  const { code, errmsg } = duplicateKeyError(db, source.layouts.name, index, keyValue);
  return translate(
    { code, errmsg, keyPattern: orderedDocument(Object.entries(index.key)), keyValue },
    driverOf(db),
  );
}

/** Has the server say which of the keys that it is given equal a holder's. Only it knows the collation. */
async function matchKeys(
  call: WriteCall,
  index: Index,
  own: Document[],
  held: Key[],
): Promise<Document[]> {
  const holders = held.map((key) => ({ [KEY]: { key, isHeld: true } }));
  const stages = [
    { $match: { $or: [{ [`${KEY}.isHeld`]: true }, index.partialFilterExpression ?? {}] } },
    { $replaceWith: `$${KEY}` },
    { $group: { _id: '$key', isHeld: { $max: '$isHeld' }, own: { $push: '$$ROOT' } } },
    { $match: { isHeld: true } },
    { $unwind: '$own' },
    { $replaceWith: '$own' },
    { $match: { isHeld: { $exists: false } } },
  ];
  const command = {
    ...aggregateOn([...own, ...holders], stages),
    collation: index.collation,
  };
  return new BatchCursor(call.db, command, { ...call.bson, ignoreUndefined: false }).toArray();
}

/** Finds the documents whose key in `index` a stored document has. Those in `exceptIds` do not count. */
export async function findDuplicates(
  call: WriteCall,
  index: Index,
  documents: Document[],
  exceptIds: unknown[] = [],
): Promise<Duplicates<Document>> {
  const duplicates: Duplicates<Document> = new Map();
  const paths = indexedPaths(index);
  const filtered = rootsOf(paths.slice(Object.keys(index.key).length));
  const keys = documents.flatMap((document, position) => {
    if (isLeftOut(document, index)) return [];
    const fields = Object.fromEntries(
      Object.entries(document).filter(([name]) => filtered.includes(name)),
    );
    return keysOf(document, index).map((key): Document => ({
      ...fields,
      [KEY]: { key: withNulls(key), position },
    }));
  });
  const others = exceptIds.length > 0 ? { _id: { $nin: exceptIds } } : {};
  // A filter has each key again in the command of a union's every branch.
  for (const group of commandSized(keys, (row) => serialize(row).length * 16, KEYS_AT_ONCE)) {
    const filter = both(
      filterForKeys(
        index,
        group.map((row) => row[KEY].key as Key),
      ),
      others,
    );
    const spec = { filter, projection: rowProjection(paths), byKey: true };
    for await (const batch of call.find(spec, { collation: index.collation })) {
      const held = batch.documents.flatMap((row) =>
        keysOf(decodeTyped(row[ROW][0]), index).map(withNulls),
      );
      for (const some of commandSized(held, (key) => serialize({ key }).length * 2)) {
        for (const { position, key } of await matchKeys(call, index, group, some))
          duplicates.set(documents[Number(position)]!, describe(call, index, key));
      }
    }
  }
  return duplicates;
}

function withNulls(key: Key): Key {
  return Array.from(key, (value) => value ?? null);
}
