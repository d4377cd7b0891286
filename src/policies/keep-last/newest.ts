import type { Collection, Document } from 'mongodb';
import { commandSized } from '../../mongo/bulk.js';
import { defaultIndexName, type Index } from '../../mongo/indexes.js';
import { rawCursor, rawId } from '../../mongo/raw.js';

export interface KeepLastRule {
  by: string;
  keep: number;
  timeField: string;
}

const TRIM_BATCH = 1000;

/** `_id` breaks ties, so that everyone agrees on which documents are the newest. */
export function newestFirst({ timeField }: KeepLastRule): Record<string, -1> {
  return { [timeField]: -1, _id: -1 };
}

export function keepLastIndex(rule: KeepLastRule): Index {
  const key = { [rule.by]: 1, ...newestFirst(rule) };
  return { key, name: defaultIndexName(key) };
}

/** A document with no key, or with several, belongs to no one key and is never trimmed. */
export function hasOneKey({ by }: KeepLastRule): Document {
  return {
    $expr: { $not: { $in: [{ $type: `$${by}` }, ['missing', 'null', 'undefined', 'array']] } },
  };
}

/**
 * Deletes one batch of a key's surplus, and returns its size. Each of those documents was seen
 * behind `keep` newer ones, and no insert or other trim can bring it back among the newest.
 */
export async function trimBatch(
  collection: Collection,
  rule: KeepLastRule,
  key: unknown,
): Promise<number> {
  const ofKey = { [rule.by]: { $eq: key }, ...hasOneKey(rule) };
  const surplus = collection.find(ofKey, {
    sort: newestFirst(rule),
    skip: rule.keep,
    limit: TRIM_BATCH,
    projection: { _id: 1 },
    readPreference: 'primary',
  });
  // Decoding would alter some ids, such as a string that is not UTF-8.
  const ids = (await rawCursor(surplus).toArray()).map((row) => rawId(row as unknown as Buffer));
  let deleted = 0;
  for (const group of commandSized(ids, ({ bytes }) => bytes.length))
    deleted += (await collection.deleteMany({ _id: { $in: group }, ...ofKey })).deletedCount;
  return deleted;
}
