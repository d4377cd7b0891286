import type { Db } from 'mongodb';
import { commandSized, insertCommand, runWrite } from '../catalog/bulk.js';
import type { Claim } from '../catalog/claims.js';
import {
  helperName,
  MAJORITY,
  modifyCollection,
  ownDatabase,
  type CollectionRef,
} from '../catalog/database.js';
import {
  createCollection,
  createIndexes,
  withoutValidator,
  type Definition,
} from '../catalog/definition.js';
import type { Index } from '../catalog/indexes.js';
import type { Series } from '../catalog/series.js';
import { hasDocuments } from '../catalog/stats.js';
import type { Batches } from './contents.js';

export interface Loaded {
  collection: CollectionRef;
  /** Indexes made without their TTL, which would have deleted documents at once. */
  disarmed: string[];
}

async function wouldDelete(
  db: Db,
  name: string,
  { key, expireAfterSeconds }: Index,
): Promise<boolean> {
  if (expireAfterSeconds === undefined) return false;
  const expiry = new Date(Date.now() - expireAfterSeconds * 1000);
  return hasDocuments(db, name, { [Object.keys(key)[0]!]: { $lt: expiry } });
}

/** Fills a helper collection, which nobody reads until the caller renames it. */
export async function load(
  { server }: Series,
  claim: Claim,
  db: Db,
  definition: Definition,
  batches: Batches,
): Promise<Loaded> {
  const name = helperName('loading');
  await claim.update({ $push: { loading: { database: db.databaseName, name } } });

  // Documents may be older than their validator, so it goes on last, if the user may do that.
  const { expireAfterSeconds, ...options } = definition.options;
  const { validator, validationLevel, validationAction } = options;
  const validatesLast = server.can('collMod', db.databaseName);
  const sharding = server.topology === 'sharded' ? definition.sharding : undefined;
  const collection = await createCollection(db, name, {
    options: validatesLast ? withoutValidator(options) : options,
    indexes: sharding
      ? definition.indexes.filter((index) => index.expireAfterSeconds === undefined)
      : [],
    sharding,
  });

  for await (const documents of batches) {
    for (const group of commandSized(documents, ({ length }) => length)) {
      await runWrite(db, { ...insertCommand(collection, group), writeConcern: MAJORITY });
    }
  }

  const disarmed: string[] = [];
  const indexes: Index[] = [];
  for (const index of definition.indexes) {
    if (await wouldDelete(db, name, index)) disarmed.push(index.name);
    indexes.push(
      disarmed.includes(index.name) ? { ...index, expireAfterSeconds: undefined } : index,
    );
  }
  await createIndexes(db, collection, indexes, server);
  if (validatesLast && (validator || validationLevel || validationAction)) {
    await modifyCollection(db, collection, { validator, validationLevel, validationAction });
  }
  return { collection, disarmed };
}

/** Drops the helper collections that were never renamed into place. */
export async function discardLoading({ db }: Series, claim: Claim): Promise<void> {
  await claim.renew();
  for (const { database, name } of claim.state.loading ?? []) {
    await ownDatabase(db, database).dropCollection(name);
  }
  await claim.update({ $unset: { loading: true } });
}
