import type { Db, Document, MongoServerError } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { RotateError } from '../errors.js';
import { findCollection } from '../mongo/collections.js';
import {
  helperName,
  modifyCollection,
  ownDatabase,
  renameCommand,
  type CollectionRef,
} from '../mongo/database.js';
import { hasCode, isOutage, SERVER_CODES } from '../mongo/errors.js';
import type { Index } from '../mongo/indexes.js';
import { createIndexes, type Definition } from './definition.js';
import type { AnySeries } from './series.js';

/*
 * A command that needs a collection to itself waits for the transactions that are open on it, and
 * every writer then waits behind that command. So each such wait has a limit.
 */

/** Short waits outlast one long transaction. Only transactions that overlap need the longer ones. */
const TRIES: [restMs: number, limitMs: number][] = [
  ...[0, 250, 500, 1000, 2000, 4000, 4000, 4000].map((rest): [number, number] => [rest, 250]),
  [4000, 1500],
  [3000, 3000],
];

export type Subject = Pick<AnySeries, 'db' | 'server' | 'signal'>;

/** Through mongos, one shard's error hides another's. */
function hasTimedOut(error: unknown): boolean {
  const replies = Object.values<Document>((error as MongoServerError).errorResponse?.raw ?? {});
  return (
    hasCode(error, 'MaxTimeMSExpired', 'LockTimeout') ||
    replies.some(({ code }) => code === SERVER_CODES.MaxTimeMSExpired)
  );
}

/** Tries `attempt`, which must give up after `limitMs`, until it has got its lock. */
export async function withLockLimit<T>(
  { signal }: Subject,
  name: string,
  attempt: (limitMs: number) => Promise<T>,
): Promise<T> {
  let cause: unknown;
  for (const [restMs, limitMs] of TRIES) {
    if (restMs > 0) await sleep(restMs, undefined, { signal });
    try {
      return await attempt(limitMs);
    } catch (error) {
      if (!hasTimedOut(error)) throw error;
      cause = error;
    }
  }
  throw new RotateError(
    'BUSY',
    `"${name}" was not free for a moment in half a minute: a transaction or another operation holds a lock on it for longer than 3 seconds. Try again when that has ended; db.currentOp() shows it.`,
    { cause },
  );
}

/** A rename that takes the collection's exclusive lock, and then fails for want of a source. */
export function decoyRename(db: Db, name: string): Document {
  return renameCommand(db, { name: helperName('standby') }, name);
}

/** Takes the collection's exclusive lock, within the limit, and changes nothing. */
export async function probeLock(
  { db, server }: Subject,
  { name, uuid }: CollectionRef,
  limitMs: number,
): Promise<void> {
  const limit = { maxTimeMS: limitMs, writeConcern: { w: 1 } };
  // mongos cannot cancel a rename. It can cancel this, which fails under the lock as the names are the same.
  const indexes = [1, -1].map((probe) => ({ key: { probe }, name: 'mongo_rotate_probe' }));
  await (
    server.topology === 'sharded'
      ? db.command({ createIndexes: name, collectionUUID: uuid, indexes, ...limit })
      : ownDatabase(db, 'admin').command({ ...decoyRename(db, name), ...limit })
  ).catch((error: unknown) => {
    if (hasTimedOut(error) || isOutage(error)) throw error;
  });
}

/** For a command that may run for long, and so can have no time limit. It starts when no transaction is open. */
export function whenUnlocked(series: Subject, collection: CollectionRef): Promise<void> {
  return withLockLimit(series, collection.name, (limitMs) =>
    probeLock(series, collection, limitMs),
  );
}

/** Before 8.0, a shard may lock its whole database to make its part of a new sharded collection. */
export async function whenShardable(series: AnySeries, { sharding }: Definition): Promise<void> {
  const { db, name, server } = series;
  if (!sharding || server.topology !== 'sharded' || parseInt(server.version) >= 8) return;
  const live = await findCollection(db, name);
  if (live) await whenUnlocked(series, live);
}

export async function buildIndexes(
  series: Subject,
  collection: CollectionRef,
  indexes: Index[],
): Promise<void> {
  if (indexes.length === 0) return;
  await whenUnlocked(series, collection);
  await createIndexes(series.db, collection, indexes, series.server);
}

/** A collMod that is done as soon as it has its lock. A cluster finishes one whatever its time limit. */
export async function modifyPromptly(
  series: Subject,
  collection: CollectionRef,
  changes: Document,
): Promise<void> {
  const { db, server } = series;
  if (server.topology === 'sharded') {
    await whenUnlocked(series, collection);
    return modifyCollection(db, collection, changes);
  }
  // The limit is not for replication: the lease's next renewal waits for the majority.
  return withLockLimit(series, collection.name, (maxTimeMS) =>
    modifyCollection(db, collection, { ...changes, maxTimeMS, writeConcern: { w: 1 } }),
  );
}
