import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { RotateError } from '../../errors.js';
import type { Series } from '../../series/series.js';
import { databaseStore, inspectCopy } from './database.js';
import { checkDirectory, directoryBlobs } from './directory.js';
import { dumpStore, inspectDump } from './dump.js';
import type { Inspection, Store } from './store.js';

/* The one file that knows which kinds of store there are. */

export async function openStore(series: Series): Promise<Store> {
  const { exportTo } = series.config;
  if (!exportTo) {
    throw new RotateError(
      'CONFIG',
      `"${series.name}" has no exportTo. Set it in the configuration file.`,
    );
  }
  if ('database' in exportTo) return databaseStore(series, exportTo.database);
  await checkDirectory(exportTo.directory);
  return dumpStore(directoryBlobs(resolve(exportTo.directory, series.db.databaseName)));
}

/** Looks at a recorded location, which may be in a store that is no longer configured. */
export function inspectExport(series: Series, location: string): Promise<Inspection> {
  return isAbsolute(location)
    ? inspectDump(directoryBlobs(dirname(location)), basename(location))
    : inspectCopy(series, location);
}
