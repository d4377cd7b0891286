import type { Db } from 'mongodb';
import type { Period } from '../../model/period.js';
import type { TimeCodec } from '../../model/time-codec.js';
import type { ListedCollection } from '../../mongo/collections.js';
import type { Definition } from '../../series/definition.js';
import type { Lease } from '../../series/leases.js';
import type { BlockIndex } from '../blocks/read.js';
import type { Batches } from '../contents.js';
import type { Manifest } from '../manifest.js';
import type { Writer } from './blob-store.js';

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
  /** Undefined if it has none, and must be read whole. */
  index(manifest: Manifest): Promise<BlockIndex | undefined>;
  /** Reads the whole index, if there is one, and throws if it is damaged. */
  checkIndex(manifest: Manifest): Promise<void>;
  /** `describe` is called once the batches have been read. The manifest is stored last. */
  write(
    definition: Definition,
    batches: Batches,
    describe: () => Manifest,
    lease: Lease,
    time: TimeCodec,
  ): Promise<void>;
  /** The manifest goes first. With a `writer`, it stops once another has taken over. */
  remove(writer?: Writer): Promise<void>;
  /** The two places that it is read from. Absent for one of those. */
  generations?: { own: ExportLocation; next: ExportLocation };
}

export interface Store {
  at(name: string, period: Period): ExportLocation;
  /**
   * The names of whatever is stored. Some may be among `recorded`. Absent for copies in databases,
   * where listing.ts also has to find the databases.
   */
  names?: (recorded: string[]) => Promise<string[]>;
  /** By default, for the current period. */
  checkWritable(period?: Period): Promise<void>;
  /** Absent for a store that never does. See `BlobStore`. */
  keepsVersions?: () => Promise<boolean | undefined>;
}

/** A copy in an export database, with the TTL indexes that are deleting from it. */
export interface ExpiringCopy {
  location: string;
  db: Db;
  collection: ListedCollection;
  indexes: string[];
}

/** What can be told of an export without reading it. */
export interface Inspection {
  /** What this user may not look at does not count as missing. */
  missing: boolean;
  expiring?: ExpiringCopy;
}
