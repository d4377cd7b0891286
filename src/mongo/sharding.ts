import { Long, MaxKey, MinKey, type Db, type Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { ownDatabase, type CollectionRef } from './database.js';
import { hasCode } from './errors.js';
import { orderedDocument, readExact } from './exact.js';
import { SIMPLE_COLLATION } from './indexes.js';
import { requirePrivileges, type Server } from './server.js';

export interface Sharding {
  key: Document;
  unique: boolean;
  zones: { min: Document; max: Document; tag: string }[];
}

export const SHARD_ACTIONS = ['enableSharding', 'splitChunk', 'moveChunk'];

function config(db: Db, name: string): ReturnType<Db['collection']> {
  return ownDatabase(db, 'config').collection(name);
}

function readConfig(db: Db, name: string, filter: Document, options = {}): Promise<Document[]> {
  return readExact(config(db, name).find(filter, options));
}

export async function readSharding(
  db: Db,
  server: Server,
  { name, uuid }: CollectionRef,
): Promise<Sharding | undefined> {
  const ns = `${db.databaseName}.${name}`;
  try {
    const [entry] = await readConfig(db, 'collections', { _id: ns, uuid });
    if (!entry || entry.unsplittable) return undefined;
    requirePrivileges(server, db.databaseName, SHARD_ACTIONS);
    const options = { projection: { _id: 0, min: 1, max: 1, tag: 1 }, sort: { min: 1 } };
    const zones = (await readConfig(db, 'tags', { ns }, options)) as Sharding['zones'];
    return { key: entry.key, unique: Boolean(entry.unique), zones };
  } catch (error) {
    if (!hasCode(error, 'Unauthorized')) throw error;
    if (!(await db.command({ collStats: name })).sharded) return undefined;
    throw new RotateError(
      'PRIVILEGE',
      `"${name}" is sharded, and the user lacks find on database "config" to read its shard key. Grant the role in docs/operations.md.`,
    );
  }
}

export async function shardCollection(db: Db, name: string, sharding: Sharding): Promise<void> {
  const admin = ownDatabase(db, 'admin');
  const ns = `${db.databaseName}.${name}`;
  // With its zones in place first, an empty collection starts on the right shards.
  for (const { min, max, tag } of sharding.zones) {
    await admin.command({ updateZoneKeyRange: ns, min, max, zone: tag });
  }
  const { key, unique } = sharding;
  await admin.command({ shardCollection: ns, key, unique, collation: SIMPLE_COLLATION });
}

/** The shards that a hashed key should be spread over, or none if it already is. */
export async function shardsToSpreadOver(
  db: Db,
  { uuid }: CollectionRef,
  { key, zones }: Sharding,
): Promise<string[]> {
  if (Object.values(key)[0] !== 'hashed' || zones.length > 0) return [];
  const shards = await config(db, 'shards').distinct('_id', { draining: { $ne: true } });
  const inUse = await config(db, 'chunks').distinct('shard', { uuid });
  return inUse.length < shards.length ? shards.map(String) : [];
}

/** Sharding a collection that has documents leaves one chunk. This gives each shard its share. */
export async function spread(db: Db, collection: CollectionRef, sharding: Sharding): Promise<void> {
  const shards = await shardsToSpreadOver(db, collection, sharding);
  const admin = ownDatabase(db, 'admin');
  const ns = `${db.databaseName}.${collection.name}`;
  const point = (position: number): Document => {
    const hash = Long.fromBigInt(
      (2n ** 64n * BigInt(position)) / BigInt(shards.length) - 2n ** 63n,
    );
    return orderedDocument(
      Object.keys(sharding.key).map((field, depth) => [
        field,
        position === shards.length ? new MaxKey() : position && depth === 0 ? hash : new MinKey(),
      ]),
    );
  };
  const chunkAt = async (position: number): Promise<Document | undefined> =>
    (await readConfig(db, 'chunks', { uuid: collection.uuid, min: point(position) }))[0];

  for (let position = 1; position < shards.length; position++) {
    if (!(await chunkAt(position))) await admin.command({ split: ns, middle: point(position) });
  }
  for (const [position, to] of shards.entries()) {
    const chunk = await chunkAt(position);
    if (chunk && chunk.shard !== to) {
      await admin.command({ moveChunk: ns, bounds: [chunk.min, chunk.max], to });
    }
  }
}
