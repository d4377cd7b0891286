import { Binary, type Collection, type Db, type UUID } from 'mongodb';
import { randomUUID } from 'node:crypto';
import type { CollectionRef } from '../mongo/database.js';
import { readStats } from './stats.js';

const PARTIALS = 'mongo_rotate.partials';
const PARTIALS_FORMAT = 1;
const ENTRY_BYTES = 2 ** 20;
const TOTAL_BYTES = 64 * 2 ** 20;

/** What one pipeline gave for some archives. It is good while `stamp` describes them. */
export interface Partial {
  _id: string;
  archives: UUID[];
  stamp: string;
  /** BSON documents, end to end. */
  rows: Uint8Array;
}

type Stored = Omit<Partial, 'rows'> & { rows: Binary; format: number; at: Date };

function partials(db: Db): Collection<Stored> {
  return db.collection<Stored>(PARTIALS, { writeConcern: { w: 1 } });
}

export async function readPartials(db: Db, ids: string[]): Promise<Map<string, Partial>> {
  const found = await partials(db)
    .find({ _id: { $in: ids }, format: PARTIALS_FORMAT }, { batchSize: ids.length + 1 })
    .toArray();
  return new Map(found.map((stored) => [stored._id, { ...stored, rows: stored.rows.value() }]));
}

/**
 * Puts empty entries in the place of results that are about to be worked out. A write to an archive
 * meanwhile deletes its entries, and `storePartials` fills only those that are left. Returns their stamp.
 */
export async function reservePartials(
  db: Db,
  entries: Pick<Partial, '_id' | 'archives'>[],
): Promise<string> {
  const empty = {
    stamp: randomUUID(),
    rows: new Binary(),
    format: PARTIALS_FORMAT,
    at: new Date(),
  };
  await partials(db).bulkWrite(
    entries.map(({ _id, archives }) => ({
      replaceOne: { filter: { _id }, replacement: { archives, ...empty }, upsert: true },
    })),
    { ordered: false },
  );
  return empty.stamp;
}

export async function storePartials(
  db: Db,
  reserved: string,
  fresh: Omit<Partial, 'archives'>[],
): Promise<void> {
  const small = fresh.filter(({ rows }) => rows.length <= ENTRY_BYTES);
  if (small.length === 0) return;
  await partials(db).bulkWrite(
    small.map(({ _id, stamp, rows }) => ({
      updateOne: {
        filter: { _id, stamp: reserved },
        update: { $set: { stamp, rows: new Binary(rows) } },
      },
    })),
    { ordered: false },
  );
  // Delete the older half until the rest fits.
  for (let stats; (stats = await readStats(db, PARTIALS)).bytes > TOTAL_BYTES;) {
    const options = { sort: { at: 1 }, skip: stats.documents >> 1, projection: { at: 1 } } as const;
    const middle = await partials(db).findOne({}, options);
    if (!middle) return;
    await partials(db).deleteMany({ at: { $lte: middle.at } });
  }
}

export async function forgetPartials(db: Db, { uuid }: CollectionRef): Promise<void> {
  await partials(db).deleteMany({ archives: uuid });
}

/** An export's entries are under the archive that it was made from, or under none. */
export async function forgetExportPartials(db: Db, source?: UUID): Promise<void> {
  const $or = [{ archives: { $size: 0 } }, ...(source ? [{ archives: source }] : [])];
  await partials(db).deleteMany({ $or });
}

/** An entry does not say which series it is of, and an erase must leave none behind. */
export async function forgetAllPartials(db: Db): Promise<void> {
  await db.collection(PARTIALS).deleteMany({});
}
