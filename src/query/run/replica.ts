import {
  type ClusterTime,
  type CollectionInfo,
  type Db,
  type Document,
  type ReadPreference,
} from 'mongodb';
import { Naming } from '../../model/naming.js';
import { sessionAt } from '../../mongo/batch-cursor.js';
import { PLAIN_BSON } from '../../mongo/database.js';
import { tolerate } from '../../mongo/errors.js';
import { pinnedTo } from '../../mongo/pinned.js';
import { mapConcurrently } from './concurrently.js';
import type { TimeLimit } from './time-limit.js';

/**
 * The member of a replica set that a query reads, and at which read concern. It may be behind the
 * primary, so the state, the listing and the documents must all come from it.
 */
export interface Replica {
  address: string;
  /** Selects only this member. */
  readPreference: ReadPreference;
  level?: string;
  /** When the last write that it shows was made. */
  asOf: Date;
  timeLimit: TimeLimit;
}

/** Lets the driver choose a member, as it would for a query on one collection. */
export async function chooseReplica(
  db: Db,
  readPreference: ReadPreference,
  level: string | undefined,
  timeLimit: TimeLimit,
): Promise<Replica> {
  const { me, lastWrite } = await db.command({ hello: 1 }, { ...PLAIN_BSON, readPreference });
  const address = (me as string).toLowerCase();
  return {
    address,
    readPreference:
      readPreference.mode === 'primary' ? readPreference : pinnedTo(db, address, readPreference),
    level,
    asOf: level === 'majority' ? lastWrite.majorityWriteDate : lastWrite.lastWriteDate,
    timeLimit,
  };
}

/** `time` is for a find that waits for one which the replica may not have heard of. */
export function findOn(
  db: Db,
  replica: Replica,
  find: Document,
  time?: ClusterTime,
): Promise<Document> {
  const { readPreference, level = 'local', timeLimit } = replica;
  const session = sessionAt(db, time);
  const command = {
    ...find,
    maxTimeMS: find.maxTimeMS ?? timeLimit.left,
    batchSize: 0,
    singleBatch: true,
    readConcern: { level, ...find.readConcern },
  };
  return db
    .command(command, { ...PLAIN_BSON, readPreference, session })
    .finally(() => session.endSession());
}

/** A listing takes no read concern, so it may show a rename or a new collection before a read does. */
export class VisibleNames {
  /** For each replica, the names that reads have been seen to agree with, at one version of the state. */
  readonly #agreed = new Map<string, { version: number; names: Set<string> }>();

  constructor(
    private readonly db: Db,
    private readonly live: string,
  ) {}

  /** The listing, with the names that reads on `replica` find the collections under. */
  async of(
    listing: CollectionInfo[],
    replica: Replica,
    version: number,
  ): Promise<CollectionInfo[]> {
    const id = `${replica.address} ${replica.level}`;
    const earlier = this.#agreed.get(id);
    const names = new Set<string>();
    const found = await mapConcurrently(listing, async ({ name, info }) => {
      const key = `${name} ${info?.uuid?.toString('hex')}`;
      const isKnown = !info?.uuid || (earlier?.version === version && earlier.names.has(key));
      const visible = isKnown ? name : await this.#nameOn(replica, name, info.uuid!);
      if (visible === name) names.add(key);
      return visible;
    });
    this.#agreed.set(id, { version, names });

    const visible: CollectionInfo[] = [];
    for (const [position, collection] of listing.entries()) {
      const name = found[position];
      if (name) visible.push({ ...collection, name });
      // One that has taken over another's name is the new live collection, with nothing to show yet.
      else if (!found.includes(collection.name) && (await this.#waitFor(replica, collection)))
        visible.push(collection);
    }
    return visible;
  }

  /** Tries the listed name, and then those that a rotation or a drop may just have taken from it. */
  async #nameOn(
    replica: Replica,
    listed: string,
    collectionUUID: unknown,
  ): Promise<string | undefined> {
    const names = [false, true].map((is) => new Naming(this.live).expiring(listed, is));
    for (const name of new Set([listed, this.live, ...names])) {
      const reply = findOn(this.db, replica, { find: name, collectionUUID });
      if (await reply.catch(tolerate('CollectionUUIDMismatch'))) return name;
    }
    return undefined;
  }

  /** A collection that reads cannot find may have been renamed by hand. False if it is empty. */
  async #waitFor(replica: Replica, { name, info }: CollectionInfo): Promise<boolean> {
    const collectionUUID = info?.uuid;
    const options = { ...PLAIN_BSON, readPreference: replica.readPreference };
    const find = {
      find: name,
      collectionUUID,
      projection: { _id: 1 },
      limit: 1,
      singleBatch: true,
    };
    const { cursor, operationTime } = await this.db.command(find, options);
    if (cursor.firstBatch.length === 0) return false;
    await findOn(this.db, replica, {
      find: name,
      readConcern: { afterClusterTime: operationTime },
    });
    return true;
  }
}
