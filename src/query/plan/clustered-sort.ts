import { BSON, type Document } from 'mongodb';
import type { Member } from '../../series/members.js';
import { collationFor } from '../run/layout.js';
import type { Read } from '../run/read.js';

/**
 * The sort to send to `members`, after the conditions in `work`. Scanning a clustered collection
 * backwards, the server loses one end of a range of ids; and under another collation it scans
 * forwards instead. A second key, which no document has, makes it sort the matches.
 */
export function safeSort(read: Read, members: Member[], sort: Document, work: Document): Document {
  const clustered = members.filter(({ options }) => options.clusteredIndex);
  if (clustered.length === 0) return sort;
  const keys = sort instanceof Map ? [...(sort as Map<string, unknown>)] : Object.entries(sort);
  if (keys.length !== 1 || keys[0]![0] !== '_id' || Number(keys[0]![1]) !== -1) return sort;
  const text = Buffer.from(BSON.serialize(work));
  const isAtRisk =
    read.query.options.collation ??
    (clustered.some((member) => collationFor(read.layout, member)) ||
      (text.includes('_id\0') && text.includes('$gt')));
  return isAtRisk ? { _id: -1, __mongoRotateNone: 1 } : sort;
}
