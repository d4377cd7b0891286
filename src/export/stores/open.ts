import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { RotateError } from '../../errors.js';
import { sourceDatabase, type Series } from '../../series/series.js';
import type { Manifest } from '../manifest.js';
import type { BlobStore } from './blob-store.js';
import { databaseStore, inspectCopy } from './database.js';
import { checkDirectory, directoryBlobs } from './directory.js';
import { dumpStore, inspectDump } from './dump.js';
import { withGenerations } from './generations.js';
import { checkBucket, s3Blobs, s3BlobsAround } from './s3/blobs.js';
import type { Inspection, Store } from './store.js';

/* The one file that knows which kinds of store there are. */

export async function openStore(series: Series): Promise<Store> {
  return withGenerations(await configuredStore(series));
}

async function configuredStore(series: Series): Promise<Store> {
  const { exportTo } = series.config;
  if (!exportTo) {
    throw new RotateError(
      'CONFIG',
      `"${series.name}" has no exportTo. Set it in the configuration file.`,
    );
  }
  if ('database' in exportTo) return databaseStore(series, exportTo.database);
  if ('s3' in exportTo) {
    const folder = `${exportTo.s3.prefix ?? ''}${sourceDatabase(series)}/`;
    await checkBucket(exportTo.s3, folder);
    return dumpStore(await s3Blobs(exportTo.s3, folder));
  }
  await checkDirectory(exportTo.directory);
  return dumpStore(directoryBlobs(resolve(exportTo.directory, sourceDatabase(series))));
}

/** The folder that has a recorded location, unless that is in a database. */
async function blobsAround({ config }: Series, location: string): Promise<BlobStore | undefined> {
  if (isAbsolute(location)) return directoryBlobs(dirname(location));
  if (!location.startsWith('s3://')) return undefined;
  const { exportTo } = config;
  return s3BlobsAround(location, exportTo && 's3' in exportTo ? exportTo.s3 : undefined);
}

/** Looks at a recorded location, which may be in a store that is no longer configured. */
export async function inspectExport(series: Series, location: string): Promise<Inspection> {
  const blobs = await blobsAround(series, location);
  return blobs ? inspectDump(blobs, basename(location)) : inspectCopy(series, location);
}

/** The store that has a recorded location, which may no longer be the configured one. */
export async function storeOf(series: Series, location: string): Promise<Store> {
  const blobs = await blobsAround(series, location);
  return withGenerations(
    blobs ? dumpStore(blobs) : databaseStore(series, location.slice(0, location.indexOf('.'))),
  );
}

/** Files are in a folder for each database, but several may export to one database. */
export function isOwnExport(series: Series, manifest: Manifest): boolean {
  return (
    (manifest.series ?? series.name) === series.name &&
    (!('database' in series.config.exportTo!) ||
      [series.db.databaseName, sourceDatabase(series)].includes(manifest.database))
  );
}
