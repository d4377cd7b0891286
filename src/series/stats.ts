import type { Db, Document, MongoClient } from 'mongodb';
import pLimit from 'p-limit';
import { NAMEABLE, type Period, type Range } from '../model/period.js';
import type { TimeCodec } from '../model/time-codec.js';
import { PLAIN_BSON } from '../mongo/database.js';
import { isOutage, tolerate } from '../mongo/errors.js';
import { union, type Branch } from '../mongo/union.js';
import type { SeriesShape } from './series.js';

export interface Stats {
  documents: number;
  /** The documents' own size: uncompressed, and without indexes. */
  bytes: number;
  /** Storage and indexes, as of the server's last checkpoint. */
  diskBytes: number;
  /** Documents on each shard; empty without sharding. */
  shards: Record<string, number>;
}

/** From the server's running totals, so the cost does not depend on the collection's size. */
export async function readStats(db: Db, name: string): Promise<Stats> {
  const storageStats = { count: 1, size: 1, totalSize: 1, numOrphanDocs: 1 };
  const pipeline = [{ $collStats: { storageStats: {} } }, { $project: { shard: 1, storageStats } }];
  // There is a row for each shard.
  const rows: Document[] | undefined = await db
    .runCursorCommand({ aggregate: name, pipeline, cursor: {} }, PLAIN_BSON)
    .toArray()
    .catch(tolerate('NamespaceNotFound'));
  const stats: Stats = { documents: 0, bytes: 0, diskBytes: 0, shards: {} };
  for (const row of rows ?? []) {
    const { count = 0, size = 0, totalSize = 0, numOrphanDocs = 0 } = row.storageStats;
    const owned = count - numOrphanDocs;
    stats.documents += owned;
    stats.bytes += count && Math.round((size * owned) / count);
    stats.diskBytes += totalSize;
    if (row.shard) stats.shards[row.shard as string] = owned;
  }
  return stats;
}

/** `bytes` is the documents' own size, uncompressed. */
export type Size = Pick<Stats, 'documents' | 'bytes'>;

/** Gives a collection's `count` and `size`, in a row for each shard. */
export function sizeQuery(name: string, fields: Document = {}): Branch {
  const totals = { count: '$storageStats.count', size: '$storageStats.size' };
  return {
    name,
    stages: [{ $collStats: { storageStats: {} } }, { $replaceWith: { ...fields, ...totals } }],
  };
}

/** Atlas Free and Flex refuse `dataSize`. */
const refusesDataSize = new WeakSet<MongoClient>();

/** From the same totals as `$collStats`, which takes far longer as it also gathers every statistic. */
async function readDataSize(db: Db, name: string): Promise<Size | undefined> {
  if (refusesDataSize.has(db.client)) return undefined;
  try {
    const command = { dataSize: `${db.databaseName}.${name}`, estimate: true };
    const { numObjects, size } = await db.command(command, PLAIN_BSON);
    return { documents: numObjects, bytes: size };
  } catch (error) {
    if (isOutage(error)) throw error;
    refusesDataSize.add(db.client);
    return undefined;
  }
}

/** The totals of several collections, with orphans: enough to notice a change. */
export async function readSizes(db: Db, names: string[], isSharded: boolean): Promise<Size[]> {
  const quick = isSharded ? undefined : await pLimit(4).map(names, (one) => readDataSize(db, one));
  if (quick?.every((size) => size !== undefined)) return quick;
  const { name, stages } = union(names.map((name, position) => sizeQuery(name, { position })));
  const sizes = names.map(() => ({ documents: 0, bytes: 0 }));
  const rows = await db
    .collection(name)
    .aggregate(stages)
    .toArray()
    .catch(tolerate('NamespaceNotFound'));
  for (const { position, count = 0, size = 0 } of rows ?? []) {
    sizes[position]!.documents += count;
    sizes[position]!.bytes += size;
  }
  return sizes;
}

/** Looks for a document, as the running totals can be wrong after a crash. */
export async function hasDocuments(db: Db, name: string, filter: Document = {}): Promise<boolean> {
  return (await db.collection(name).findOne(filter, { projection: { _id: 1 } })) !== null;
}

/** The oldest (1) or newest (-1) time that a collection has within a range, after `skip` others. */
export async function edgeTime(
  db: Db,
  name: string,
  time: TimeCodec,
  range: Range,
  direction: 1 | -1,
  skip?: number,
): Promise<number | undefined> {
  const document = await db.collection(name).findOne(time.inside(range), {
    sort: { [time.path]: direction },
    skip,
    projection: { [time.path]: 1 },
  });
  return document ? time.instantOf(time.valueIn(document)) : undefined;
}

export async function timeSpan(
  db: Db,
  name: string,
  time: TimeCodec,
  range: Range,
): Promise<{ oldest?: Date; newest?: Date }> {
  const [oldest, newest] = await Promise.all(
    ([1, -1] as const).map(async (direction) => {
      const instant = await edgeTime(db, name, time, range, direction);
      return instant === undefined ? undefined : new Date(instant);
    }),
  );
  return { oldest, newest };
}

export interface PeriodTally {
  period: Period;
  documents: number;
}

/** How many of the matching documents each period has, oldest first. */
export async function tallyByPeriod(
  db: Db,
  { calendar, time }: SeriesShape,
  name: string,
  filter: Document,
): Promise<PeriodTally[]> {
  const rows = db
    .collection(name)
    .aggregate([
      { $match: { $and: [filter, time.inside(NAMEABLE)] } },
      { $group: { _id: time.slot, n: { $sum: 1 } } },
      { $sort: { _id: 1 } },
    ]);
  const tallies: PeriodTally[] = [];
  for await (const { _id, n } of rows) {
    const period = calendar.at(time.instantOfSlot(_id));
    if (tallies.at(-1)?.period !== period) tallies.push({ period, documents: 0 });
    tallies.at(-1)!.documents += n;
  }
  return tallies;
}
