import type { Db, Document } from 'mongodb';
import { messageOf } from '../errors.js';
import { requireCollection, type ListedCollection } from '../mongo/collections.js';
import { PLAIN_BSON, runDurably, type CollectionRef } from '../mongo/database.js';
import { toRotateError } from '../mongo/errors.js';
import { readExact } from '../mongo/exact.js';
import { SIMPLE_COLLATION, type Index } from '../mongo/indexes.js';
import { permissive, standIn } from '../mongo/stand-ins.js';
import type { Server } from '../mongo/server.js';
import { readSharding, shardCollection, type Sharding } from '../mongo/sharding.js';
import { isCompressed, withoutCompression } from './compression.js';
import { withoutFence } from './fence.js';

/** Everything about a collection but its name and documents. */
export interface Definition {
  options: Document;
  indexes: Index[];
  sharding?: Sharding;
}

export const BARE: Definition = { options: {}, indexes: [] };

/** Without the ICU version, which belongs to the server's build: another build would refuse it. */
export function collationOf(options: Document): Document {
  const { version, ...collation } = options.collation ?? SIMPLE_COLLATION;
  return collation as Document;
}

export async function listIndexes(db: Db, name: string): Promise<Index[]> {
  return (await readExact(db.collection(name).listIndexes())) as Index[];
}

/** A listed index, as it can be made on any collection. With no collation it has the simple one, not its collection's. */
export function toIndexSpec({ v, ns, background, ...index }: Index & Document): Index {
  return { ...index, collation: collationOf(index) };
}

/** `server` is needed only through mongos. */
export async function readDefinition(
  db: Db,
  server: Server | undefined,
  collection: ListedCollection,
): Promise<Definition> {
  const options = { ...withoutFence(collection.options) };
  if (options.collation) options.collation = collationOf(options);
  const listed = await listIndexes(db, collection.name);
  const indexes = listed
    .filter(({ name, clustered }) => name !== '_id_' && !clustered)
    .map(toIndexSpec);
  const sharding =
    server?.topology === 'sharded' ? await readSharding(db, server, collection) : undefined;
  return { options, indexes, sharding };
}

/** By default, an index build waits for every member, even one that is down. */
export function commitQuorumOn({ topology }: Server): 'majority' | undefined {
  return topology === 'standalone' ? undefined : 'majority';
}

/** Give `server` for a collection with documents, or the build waits for a member that is down. */
export async function createIndexes(
  db: Db,
  { name, uuid }: Pick<CollectionRef, 'name'> & Partial<CollectionRef>,
  indexes: Index[],
  server?: Server,
): Promise<void> {
  if (indexes.length === 0) return;
  const commitQuorum = server && commitQuorumOn(server);
  await runDurably(db, { createIndexes: name, collectionUUID: uuid, indexes, commitQuorum });
}

/** `compressionRefusal` is what the server said, if the collection had to be made uncompressed. */
type CreatedCollection = ListedCollection & { compressionRefusal?: string };

/** Makes the empty collection, without indexes or sharding. */
export async function createWithOptions(
  db: Db,
  name: string,
  options: Document,
): Promise<CreatedCollection> {
  try {
    await db.command({ create: name, ...options, writeConcern: { w: 1 } }, PLAIN_BSON);
  } catch (error) {
    // Hosted servers refuse storage options, each with a code of its own. Any other fault comes again.
    if (!isCompressed(options) || toRotateError(error).retryable) throw error;
    const created = await createWithOptions(db, name, withoutCompression(options));
    return { ...created, compressionRefusal: messageOf(error).slice(0, 200) };
  }
  return requireCollection(db, name);
}

export async function completeCollection(
  db: Db,
  collection: CollectionRef,
  { indexes, sharding }: Definition,
): Promise<void> {
  await createIndexes(db, collection, indexes);
  if (sharding) await shardCollection(db, collection.name, sharding);
}

export async function createCollection(
  db: Db,
  name: string,
  definition: Definition,
): Promise<CreatedCollection> {
  const collection = await createWithOptions(db, name, definition.options);
  await completeCollection(db, collection, definition);
  return collection;
}

export function withoutValidator(options: Document): Document {
  const { validator, validationLevel, validationAction, ...rest } = options;
  return rest;
}

/** For an archive that documents are filed into: a capped one would push others out. */
export function uncapped(definition: Definition): Definition {
  const { capped, size, max, ...options } = definition.options;
  return { ...definition, options };
}

/** For a collection that must take duplicates and invalid documents, and keep them. */
export function acceptingAll({ options, indexes }: Definition, unindexable = false): Definition {
  const { collation, storageEngine, indexOptionDefaults } = options;
  const lenient = indexes.map(permissive);
  return {
    options: { collation, storageEngine, indexOptionDefaults },
    indexes: unindexable ? lenient.map(standIn) : lenient,
  };
}
