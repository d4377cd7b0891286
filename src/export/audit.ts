import type { Db } from 'mongodb';
import { stat } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import pLimit from 'p-limit';
import { findCollection, type ListedCollection } from '../mongo/collections.js';
import { MAJORITY, modifyCollection, ownDatabase } from '../mongo/database.js';
import { requirePrivileges } from '../mongo/server.js';
import { createIndexes, readDefinition } from '../series/definition.js';
import type { Members } from '../series/members.js';
import type { Series } from '../series/series.js';
import {
  CLUSTERED_INDEX,
  isSuspended,
  readTtlIndexes,
  setTtl,
  suspendedSeconds,
  withoutTtl,
} from '../series/ttl.js';
import { readExportRecords, type ExportRecord } from './records.js';
import { openStore } from './stores/store.js';

/** A copy in an export database, with the TTL indexes that are eating it. */
export interface ExpiringCopy {
  location: string;
  db: Db;
  collection: ListedCollection;
  indexes: string[];
}

export interface AuditedExport extends ExportRecord {
  missing: boolean;
  /** Its archive is gone, so there is no other copy. */
  isOnlyCopy: boolean;
  expiring?: ExpiringCopy;
}

type Found = Pick<AuditedExport, 'missing' | 'expiring'>;

/** What this user may not look at does not count as missing. */
async function lookAt(series: Series, location: string): Promise<Found> {
  if (isAbsolute(location)) {
    const files = [location, location.replace(/bson\.gz$/, 'manifest.json')];
    return Promise.all(files.map((file) => stat(file))).then(
      () => ({ missing: false }),
      ({ code }: NodeJS.ErrnoException) => ({ missing: code === 'ENOENT' || code === 'ENOTDIR' }),
    );
  }
  const dot = location.indexOf('.');
  const db = ownDatabase(series.db, location.slice(0, dot));
  if (!series.server.can('listCollections', db.databaseName)) return { missing: false };
  const collection = await findCollection(db, location.slice(dot + 1));
  if (!collection) return { missing: true };
  const indexes = (await readTtlIndexes(db, collection))
    .filter((index) => !isSuspended(index))
    .map(({ name }) => name);
  return {
    missing: false,
    expiring: indexes[0] ? { location, db, collection, indexes } : undefined,
  };
}

/** Looks for every recorded export, without reading it. */
export async function auditExports(series: Series, members: Members): Promise<AuditedExport[]> {
  const entries = await readExportRecords(series.db, series.name);
  const calendar = series.calendar.withAllUnits();

  /** The exports may have been moved along with `exportTo`. */
  async function lookInStore({ _id, period }: ExportRecord): Promise<Found> {
    const store = await openStore(series).catch(() => undefined);
    return store
      ? lookAt(series, store.slot(_id, calendar.parse(period)!).location)
      : { missing: true };
  }
  const finished = entries.filter(({ documents }) => documents !== undefined);
  return pLimit(4).map(finished, async (entry) => {
    const found = await lookAt(series, entry.location);
    return {
      ...entry,
      ...(found.missing ? await lookInStore(entry) : found),
      isOnlyCopy: !members.archives.some(
        ({ uuid, name }) => uuid.equals(entry.source) || name === entry._id,
      ),
    };
  });
}

/** The readWrite role may build an index again, and the daemon's role may only change its TTL. */
export async function stopExpiry({ server }: Series, copy: ExpiringCopy): Promise<void> {
  const { db, collection } = copy;
  const { indexes } = withoutTtl(await readDefinition(db, server, collection));
  for (const name of copy.indexes) {
    if (name !== CLUSTERED_INDEX && server.can('dropIndex', db.databaseName)) {
      await db.command({ dropIndexes: collection.name, index: name, writeConcern: MAJORITY });
      await createIndexes(db, collection, [indexes.find((index) => index.name === name)!], server);
      continue;
    }
    requirePrivileges(server, db.databaseName, ['collMod']);
    await (name === CLUSTERED_INDEX
      ? modifyCollection(db, collection, { expireAfterSeconds: 'off' })
      : setTtl({ db, server }, collection, name, suspendedSeconds(name)));
  }
}
