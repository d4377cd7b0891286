import type { Document, MongoServerError } from 'mongodb';
import { modifyCollection, type CollectionRef } from '../mongo/database.js';
import { hasCode } from '../mongo/errors.js';
import { shardCollection, spread } from '../mongo/sharding.js';
import type { Lease } from '../series/leases.js';
import { buildIndexes, modifyPromptly, whenUnlocked } from '../series/lock-wait.js';
import { refile } from '../series/moves/refile.js';
import type { AnySeries } from '../series/series.js';
import { setTtl } from '../series/ttl.js';
import { plural } from '../text.js';
import type { MendStep } from './plan-mend.js';

/** The later documents of each set of duplicates that a refused conversion lists. */
function laterDuplicates({ errorResponse }: MongoServerError): unknown[] {
  const replies: Document[] = [errorResponse, ...Object.values<Document>(errorResponse.raw ?? {})];
  return replies.flatMap(({ violations = [] }) =>
    (violations as { ids: unknown[] }[]).flatMap(({ ids }) => ids.slice(1)),
  );
}

/** Returns how many duplicates had to be moved to the unfiled collection. */
async function makeUnique(series: AnySeries, live: CollectionRef, name: string): Promise<number> {
  const { db } = series;
  await modifyPromptly(series, live, { index: { name, prepareUnique: true } });
  for (let moved = 0; ;) {
    await whenUnlocked(series, live);
    try {
      await modifyCollection(db, live, { index: { name, unique: true } });
      return moved;
    } catch (error) {
      if (!hasCode(error, 'CannotConvertIndexToUnique')) throw error;
      const filter = { _id: { $in: laterDuplicates(error as MongoServerError) } };
      const { unfiled } = await refile(series, live, filter, { closedUntil: -Infinity });
      if (unfiled === 0) throw error;
      moved += unfiled;
    }
  }
}

export async function mend(
  series: AnySeries,
  step: MendStep,
  lease: Lease,
): Promise<string | undefined> {
  const { db, server } = series;
  const live = { name: step.collection, uuid: step.uuid };
  const toConvert = [...step.makeUnique];
  const refused: string[] = [];
  if (Object.keys(step.options).length > 0) await modifyPromptly(series, live, step.options);

  // Unique indexes come first: for as long as one is missing, duplicates get in.
  for (const { unique, ...plain } of step.indexes.filter((index) => index.unique)) {
    try {
      await buildIndexes(series, live, [{ ...plain, unique }]);
    } catch (error) {
      if (!hasCode(error, 'DuplicateKey')) throw error;
      if (!step.moveDuplicates) refused.push(plain.name);
      else await buildIndexes(series, live, [plain]);
      if (step.moveDuplicates && server.can('collMod')) toConvert.push(plain.name);
    }
  }
  let moved = 0;
  for (const name of toConvert) moved += await makeUnique(series, live, name);
  await buildIndexes(
    series,
    live,
    step.indexes.filter(({ unique }) => !unique),
  );
  for (const { name, expireAfterSeconds } of step.expiries)
    await setTtl(series, live, name, expireAfterSeconds);
  if (step.shard ?? step.spread) await whenUnlocked(series, live);
  if (step.shard) await shardCollection(db, live.name, step.shard);
  if (step.spread) await spread(db, live, step.spread);

  if (refused.length > 0) {
    await lease.update({ $addToSet: { refusedIndexes: { $each: refused } } });
    return `duplicates stand in the way of ${refused.join(', ')}`;
  }
  return moved > 0
    ? `${plural(moved, 'duplicate')} moved to ${series.naming.part('unfiled')}`
    : undefined;
}
