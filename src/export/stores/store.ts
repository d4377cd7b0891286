import { RotateError } from '../../errors.js';
import type { Period } from '../../model/period.js';
import { toRotateError } from '../../mongo/errors.js';
import type { Definition } from '../../series/definition.js';
import type { Lease } from '../../series/leases.js';
import type { Series } from '../../series/series.js';
import { contentsOf, sameContents, tracked, type Batches } from '../contents.js';
import type { Manifest } from '../manifest.js';
import { openDatabaseStore } from './database.js';
import { openDirectoryStore } from './directory.js';

/** The place for the export of one archive. */
export interface ExportLocation {
  name: string;
  location: string;
  /** Whether anything is there, whole or not. */
  isTaken(): Promise<boolean>;
  manifest(): Promise<Manifest>;
  definition(manifest: Manifest): Promise<Definition>;
  /** Throws, at the latest at the end, if what is stored is damaged. */
  read(manifest: Manifest): Batches;
  /** `describe` is called once the batches have been read. The manifest is stored last. */
  write(
    definition: Definition,
    batches: Batches,
    describe: () => Manifest,
    lease: Lease,
  ): Promise<void>;
  remove(): Promise<void>;
}

export interface Store {
  slot(name: string, period: Period): ExportLocation;
  /** The names of whatever is stored in the place where `period` would be. */
  names(period: Period): Promise<string[]>;
}

export async function openStore(series: Series): Promise<Store> {
  const { exportTo } = series.config;
  if (!exportTo) {
    throw new RotateError(
      'CONFIG',
      `"${series.name}" has no exportTo. Set it in the configuration file.`,
    );
  }
  return 'directory' in exportTo
    ? openDirectoryStore(series, exportTo.directory)
    : openDatabaseStore(series, exportTo.database);
}

/** For `.catch()`: says what could not be done, unless it was for a passing reason. */
export function explainFailure(what: string, fix: string): (cause: unknown) => never {
  return (cause) => {
    const { retryable, code, message } = toRotateError(cause);
    if (retryable || code === 'EXPORT' || (cause as Error).name === 'AbortError') throw cause;
    throw new RotateError('EXPORT', `${what}: ${message.replace(/\.$/, '')}. ${fix}`, { cause });
  };
}

/** Reads an export from end to end and checks it against its manifest. */
export async function verify(series: Series, slot: ExportLocation): Promise<Manifest> {
  async function check(): Promise<Manifest> {
    const manifest = await slot.manifest();
    await slot.definition(manifest);
    const found = await contentsOf(
      tracked(series, `verify ${slot.name}`, manifest.count, slot.read(manifest)),
    );
    if (sameContents(found, manifest)) return manifest;
    throw new Error(`its ${found.count} documents are not the ${manifest.count} in its manifest`);
  }
  return check().catch(
    explainFailure(
      `The export at ${slot.location} fails its check`,
      'Nothing was dropped or restored. Replace it with a good copy or, if the archive still exists, move it away.',
    ),
  );
}
