import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { RotateError } from '../../errors.js';
import type { Series } from '../../series/series.js';
import type { Manifest } from '../manifest.js';
import { databaseStore, inspectCopy } from './database.js';
import { listCopies } from './databases.js';
import { checkDirectory, directoryBlobs } from './directory.js';
import { dumpStore, inspectDump } from './dump.js';
import type { Inspection, Store } from './store.js';

/* The one file that knows which kinds of store there are. */

/** The name that the series' exports are kept under. */
function sourceDatabase({ db, config }: Series): string {
  return config.exportTo?.sourceDatabase ?? db.databaseName;
}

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
  return dumpStore(directoryBlobs(resolve(exportTo.directory, sourceDatabase(series))));
}

/** Looks at a recorded location, which may be in a store that is no longer configured. */
export function inspectExport(series: Series, location: string): Promise<Inspection> {
  return isAbsolute(location)
    ? inspectDump(directoryBlobs(dirname(location)), basename(location))
    : inspectCopy(series, location);
}

/** The store that has a recorded location, which may no longer be the configured one. */
export async function storeOf(series: Series, location: string): Promise<Store> {
  return isAbsolute(location)
    ? dumpStore(directoryBlobs(dirname(location)))
    : databaseStore(series, location.slice(0, location.indexOf('.')));
}

/** The names in the configured store that are those of the series' archives. */
export async function listStore(
  series: Series,
  store: Store,
  recorded: string[],
): Promise<string[]> {
  const { config, calendar } = series;
  const naming = series.naming.withAllUnits();
  const names =
    'database' in config.exportTo!
      ? await listCopies(series, config.exportTo.database)
      : await store.names(calendar.at(0), recorded);
  return names.filter((name) => naming.periodOf(name));
}

/** Files are in a folder for each database, but several may export to one database. */
export function isOwnExport(series: Series, { database }: Manifest): boolean {
  return (
    !('database' in series.config.exportTo!) ||
    [series.db.databaseName, sourceDatabase(series)].includes(database)
  );
}
