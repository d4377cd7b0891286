import type { Collection, Db } from 'mongodb';
import { RotateError } from '../../errors.js';
import type { Period } from '../../model/period.js';
import { findCollection, listCollections, type ListedCollection } from '../../mongo/collections.js';
import { dropCollection, ownDatabase, renameCollection } from '../../mongo/database.js';
import { requirePrivileges, WRITE_ACTIONS } from '../../mongo/server.js';
import { readDefinition, type Definition } from '../../series/definition.js';
import type { Lease } from '../../series/leases.js';
import type { Series } from '../../series/series.js';
import { readCollection, type Batches } from '../contents.js';
import { discardLoading, load } from '../load.js';
import { readManifest, writeManifest, type Manifest } from '../manifest.js';
import type { ExportLocation, Store } from './store.js';

const MANIFESTS = 'mongo_rotate.manifests';

/** A collection in another database, with its manifest stored beside it. */
class DatabaseSlot implements ExportLocation {
  readonly location: string;
  readonly #manifests: Collection<{ _id: string; text: string }>;

  constructor(
    private readonly series: Series,
    private readonly db: Db,
    readonly name: string,
  ) {
    this.location = `${db.databaseName}.${name}`;
    this.#manifests = db.collection(MANIFESTS);
  }

  async isTaken(): Promise<boolean> {
    return (await listCollections(this.db, { name: this.name })).length > 0;
  }

  async manifest(): Promise<Manifest> {
    const stored = await this.#manifests.findOne({ _id: this.name });
    if (!stored) throw new Error('it has no manifest');
    return readManifest(stored.text);
  }

  async definition(): Promise<Definition> {
    return readDefinition(this.db, this.series.server, await this.#collection());
  }

  async *read(): Batches {
    yield* readCollection(this.db, this.series.server, await this.#collection());
  }

  async write(
    definition: Definition,
    batches: Batches,
    describe: () => Manifest,
    lease: Lease,
  ): Promise<void> {
    try {
      const collection = await load(this.series, lease, this.db, definition, batches);
      await lease.renew();
      await renameCollection(this.db, collection, this.name);
      await this.#manifests.replaceOne(
        { _id: this.name },
        { text: writeManifest(describe()) },
        { upsert: true },
      );
    } finally {
      await discardLoading(this.series, lease);
    }
  }

  async remove(): Promise<void> {
    const collection = await findCollection(this.db, this.name);
    await this.#manifests.deleteOne({ _id: this.name });
    if (collection) await dropCollection(this.db, collection);
  }

  async #collection(): Promise<ListedCollection> {
    const collection = await findCollection(this.db, this.name);
    if (!collection) throw new Error('it does not exist');
    return collection;
  }
}

export function exportDatabase({ db, server }: Series, template: string, { key }: Period): Db {
  const name = template.replaceAll('{period}', key);
  if ([db.databaseName.toLowerCase(), 'admin', 'config', 'local'].includes(name.toLowerCase())) {
    throw new RotateError(
      'CONFIG',
      `exportTo.database cannot be "${name}". Name a database of its own.`,
    );
  }
  requirePrivileges(server, name, WRITE_ACTIONS);
  return ownDatabase(db, name);
}

export function openDatabaseStore(series: Series, template: string): Store {
  return {
    slot: (name, period) =>
      new DatabaseSlot(series, exportDatabase(series, template, period), name),
    names: async (period) =>
      (await listCollections(exportDatabase(series, template, period), {})).map(({ name }) => name),
  };
}
