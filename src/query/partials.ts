import type { Document } from 'mongodb';
import type { Feed } from './feed.js';
import { PartialCache } from './partial-cache.js';
import type { Query } from './query.js';
import type { Read } from './read.js';
import { isEmpty, type Target } from './targets.js';
import { emptyUnion } from './union-read.js';

const BATCH_ROWS = 10_000;

/** The work that each collection does apart: per-document stages, and then one `$group`. */
export interface PartialWork {
  filter: Document;
  each: Document[];
  group: Document;
}

function onlyCounts({ _id, ...accumulators }: Document): boolean {
  return (
    _id === null &&
    Object.values<Document>(accumulators).every(({ $sum, $count }) => $sum === 1 || $count)
  );
}

function open(
  read: Read,
  { member, filter }: Target,
  { each, group }: PartialWork,
  isSharded: boolean,
): Feed<Buffer> {
  const counts = onlyCounts(group);
  // Counting keys is about twice as fast as counting documents.
  const byKeys =
    counts && each.length === 0 && isEmpty(filter) && !isSharded && !member.options.clusteredIndex;
  // On the 8.x builds measured, a leading $group is up to ten times slower than one after a union.
  // But a union would take the work away from the shards, and the index from a bare grouping.
  const detour =
    !counts && !isSharded && Object.keys(group).length > 1 ? [emptyUnion(member.name)] : [];
  const aggregate = {
    aggregate: member.name,
    pipeline: [{ $match: filter }, ...each, ...detour, { $group: group }],
    hint: byKeys ? '_id_' : undefined,
    cursor: { batchSize: BATCH_ROWS },
  };
  return read.feed(member, aggregate, { raw: true, batchSize: BATCH_ROWS });
}

/** All the collections' rows, as raw BSON. `inspect` sees each reply, and may throw to give up. */
export async function partialRows(
  query: Query,
  work: PartialWork,
  inspect?: (rows: Buffer[]) => void,
): Promise<Buffer[]> {
  const isSharded = await query.source.isSharded();
  const cache = new PartialCache(query, ({ filter }) => ({ ...work, filter }));
  const perCollection = await query.perTarget(
    work.filter,
    async (read, target) => {
      const stored = cache.get(target);
      if (stored) {
        inspect?.(stored);
        return stored;
      }
      const feed = open(read, target, work, isSharded);
      const rows: Buffer[] = [];
      for (let reply = await feed.next(); reply.length > 0; reply = await feed.next()) {
        inspect?.(reply);
        rows.push(...reply);
      }
      cache.set(target, rows);
      return rows;
    },
    (read, targets) => cache.load(read, targets),
  );
  await cache.store();
  return perCollection.flat();
}
