import type { Db } from 'mongodb';
import { RotateError } from '../../errors.js';
import { DatabaseTemplate, isSystemDatabase } from '../../model/database-names.js';
import type { Period } from '../../model/period.js';
import { findCollection, listCollections, type ListedCollection } from '../../mongo/collections.js';
import {
  dropCollection,
  modifyCollection,
  ownDatabase,
  renameCollection,
  runDurably,
} from '../../mongo/database.js';
import { requirePrivileges, WRITE_ACTIONS } from '../../mongo/server.js';
import { createIndexes, readDefinition } from '../../series/definition.js';
import { sourceDatabase, type Series } from '../../series/series.js';
import {
  CLUSTERED_INDEX,
  isSuspended,
  readTtlIndexes,
  setTtl,
  suspendedSeconds,
  withoutTtl,
} from '../../series/ttl.js';
import { readCollection } from '../contents.js';
import { discardLoading, load } from '../load.js';
import { readManifest, writeManifest } from '../manifest.js';
import type { ExpiringCopy, ExportLocation, Inspection, Store } from './store.js';

const MANIFESTS = 'mongo_rotate.manifests';

/** A collection in another database, with its manifest stored beside it. */
function copyLocation(series: Series, db: Db, name: string): ExportLocation {
  const manifests = db.collection<{ _id: string; text: string }>(MANIFESTS);
  async function copy(): Promise<ListedCollection> {
    const collection = await findCollection(db, name);
    if (!collection) throw new Error('it does not exist');
    return collection;
  }
  return {
    name,
    location: `${db.databaseName}.${name}`,
    isTaken: async () => (await listCollections(db, { name })).length > 0,
    async manifest() {
      const stored = await manifests.findOne({ _id: name });
      if (!stored) throw new Error('it has no manifest');
      return readManifest(stored.text);
    },
    definition: async () => readDefinition(db, series.server, await copy()),
    async *read() {
      yield* readCollection(db, series.server, await copy());
    },
    index: () => Promise.resolve(undefined),
    checkIndex: () => Promise.resolve(),
    async write(definition, batches, describe, lease) {
      try {
        const collection = await load(series, lease, db, definition, batches);
        await lease.renew();
        await renameCollection(db, collection, name);
        const text = writeManifest(describe());
        await manifests.replaceOne({ _id: name }, { text }, { upsert: true });
      } finally {
        await discardLoading(series, lease);
      }
    },
    async remove(writer) {
      const collection = await findCollection(db, name);
      await writer?.renew();
      await manifests.deleteOne({ _id: name });
      if (collection) await dropCollection(db, collection);
    },
  };
}

export function databaseStore(series: Series, template: string): Store {
  const { db, server, calendar } = series;
  function databaseFor({ key }: Period): Db {
    const name = new DatabaseTemplate(template).nameFor(sourceDatabase(series), key);
    if (isSystemDatabase(name) || name.toLowerCase() === db.databaseName.toLowerCase()) {
      throw new RotateError(
        'CONFIG',
        `exportTo.database cannot be "${name}". Name a database of its own.`,
      );
    }
    return ownDatabase(db, name);
  }
  return {
    at: (name, period) => copyLocation(series, databaseFor(period), name),
    async checkWritable(period) {
      const { databaseName } = databaseFor(period ?? calendar.at(await series.now()));
      requirePrivileges(server, databaseName, WRITE_ACTIONS);
    },
  };
}

export async function inspectCopy(series: Series, location: string): Promise<Inspection> {
  const dot = location.indexOf('.');
  const db = ownDatabase(series.db, location.slice(0, dot));
  if (!series.server.can('listCollections', db.databaseName)) return { missing: false };
  const collection = await findCollection(db, location.slice(dot + 1));
  if (!collection) return { missing: true };
  const active = (await readTtlIndexes(db, collection)).filter((index) => !isSuspended(index));
  const indexes = active.map(({ name }) => name);
  return { missing: false, expiring: active[0] && { location, db, collection, indexes } };
}

/** The readWrite role may build an index again, and the daemon's role may only change its TTL. */
export async function stopExpiry({ server }: Series, copy: ExpiringCopy): Promise<void> {
  const { db, collection } = copy;
  const { indexes } = withoutTtl(await readDefinition(db, server, collection));
  for (const name of copy.indexes) {
    if (name !== CLUSTERED_INDEX && server.can('dropIndex', db.databaseName)) {
      await runDurably(db, { dropIndexes: collection.name, index: name });
      await createIndexes(db, collection, [indexes.find((index) => index.name === name)!], server);
      continue;
    }
    requirePrivileges(server, db.databaseName, ['collMod']);
    await (name === CLUSTERED_INDEX
      ? modifyCollection(db, collection, { expireAfterSeconds: 'off' })
      : setTtl({ db, server }, collection, name, suspendedSeconds(name)));
  }
}
