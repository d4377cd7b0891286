import type { Db } from 'mongodb';
import { commandSized, insertCommand, runWrite } from '../mongo/bulk.js';
import {
  helperName,
  MAJORITY,
  modifyCollection,
  ownDatabase,
  type CollectionRef,
} from '../mongo/database.js';
import {
  createCollection,
  createIndexes,
  withoutValidator,
  type Definition,
} from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import { whenShardable } from '../series/lock-wait.js';
import type { Series } from '../series/series.js';
import { withoutTtl } from '../series/ttl.js';
import type { Batches } from './contents.js';

/** Fills a helper collection, which nobody reads until the caller renames it. It gets no TTL. */
export async function load(
  series: Series,
  lease: Lease,
  db: Db,
  definition: Definition,
  batches: Batches,
): Promise<CollectionRef> {
  const { server } = series;
  await whenShardable(series, definition);
  const name = helperName('loading');
  await lease.update({ $push: { loading: { database: db.databaseName, name } } });

  // Documents may be older than their validator, so it goes on last, if the user may do that.
  const { options, indexes } = withoutTtl(definition);
  const { validator, validationLevel, validationAction } = options;
  const validatesLast = server.can('collMod', db.databaseName);
  const sharding = server.topology === 'sharded' ? definition.sharding : undefined;
  const collection = await createCollection(db, name, {
    options: validatesLast ? withoutValidator(options) : options,
    indexes: sharding ? indexes : [],
    sharding,
  });

  for await (const documents of batches) {
    for (const group of commandSized(documents, ({ length }) => length)) {
      await runWrite(db, { ...insertCommand(collection, group), writeConcern: MAJORITY });
    }
  }

  await createIndexes(db, collection, indexes, server);
  if (validatesLast && (validator || validationLevel || validationAction)) {
    await modifyCollection(db, collection, { validator, validationLevel, validationAction });
  }
  return collection;
}

/** Drops the helper collections that were never renamed into place. */
export async function discardLoading({ db }: Series, lease: Lease): Promise<void> {
  await lease.renew();
  for (const { database, name } of lease.state.loading ?? []) {
    await ownDatabase(db, database).dropCollection(name);
  }
  await lease.update({ $unset: { loading: true } });
}
