import type { Document } from 'mongodb';
import { PartialCache } from './partial-cache.js';
import type { Query } from './query.js';
import type { Target } from './targets.js';

/**
 * Runs the same stages on each collection apart, and returns all their rows as raw BSON.
 * `inspect` sees each reply, and may throw to give up.
 */
export async function partialRows(
  query: Query,
  filter: Document,
  stages: Document[],
  inspect?: (rows: Buffer[]) => void,
): Promise<Buffer[]> {
  const stagesFor = (target: Target): Document[] => [{ $match: target.filter }, ...stages];
  const cache = new PartialCache(query, stagesFor);
  const perCollection = await query.perTarget(
    filter,
    async (read, target) => {
      const stored = cache.get(target);
      if (stored) {
        inspect?.(stored);
        return stored;
      }
      const aggregate = {
        aggregate: target.member.name,
        pipeline: stagesFor(target),
        cursor: { batchSize: 10_000 },
      };
      const feed = read.feed<Buffer>(target.member, aggregate, { raw: true, batchSize: 10_000 });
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
