import { RotateError } from '../errors.js';
import { listCollections, toListed } from '../mongo/collections.js';
import { dropCollection } from '../mongo/database.js';
import { tolerate } from '../mongo/errors.js';
import type { AnySeries, SeriesId } from './series.js';
import { IS_RECORDED, STATE, STATE_FORMAT, states } from './state.js';
import { hasDocuments } from './stats.js';

/*
 * Any write creates its database, and a tenant's may be dropped at any moment. So a tenant's state
 * is made in one place, after a look at its collection. Leases need that state, and steps a lease.
 */

/** Whether the database has the live collection, or had it when the series was last served. */
export async function hasSeries({ db, name }: SeriesId): Promise<boolean> {
  const found = await db
    .listCollections({ name: { $in: [name, STATE] } }, { nameOnly: true })
    .toArray();
  if (found.some((collection) => collection.name === name)) return true;
  return found.length > 0 && hasDocuments(db, STATE, { _id: name, ...IS_RECORDED });
}

export function droppedError({ db, name }: SeriesId): RotateError {
  return new RotateError(
    'LEASE_LOST',
    `The state of "${name}" in database "${db.databaseName}" was dropped meanwhile. Try again.`,
  );
}

/** Gives a tenant's series its state, if it has none yet. */
export async function enrol(series: SeriesId): Promise<void> {
  const { db, name } = series;
  if (await hasDocuments(db, STATE, { _id: name })) return;
  if (!(await hasSeries(series))) throw droppedError(series);
  await states(db).updateOne(
    { _id: name },
    { $setOnInsert: { format: STATE_FORMAT } },
    // The lease that follows waits for the majority, and so for this write too.
    { upsert: true, writeConcern: { w: 1 } },
  );
  // If that write made the database again, no settings may follow it.
  if (!(await hasSeries(series))) throw droppedError(series);
}

/**
 * A write that was on its way when the database was dropped has made it again. This removes what
 * it made, unless the database has anything else in it.
 */
export async function clearRemains({ db, name, naming, config }: AnySeries): Promise<void> {
  const listing = await listCollections(db, {});
  const view = 'view' in config ? config.view : undefined;
  for (const { name: one, type } of listing) {
    const isOwn =
      one.startsWith('mongo_rotate.') ||
      (view && (one === 'system.views' || (one === view && type === 'view'))) ||
      (one !== name && naming.parse(one) && !(await hasDocuments(db, one)));
    if (!isOwn) return;
  }
  if (await hasDocuments(db, STATE, IS_RECORDED)) return;
  // Views go first, as system.views cannot be dropped while it defines one.
  for (const one of listing.toSorted((a, b) => +(b.type === 'view') - +(a.type === 'view')))
    await dropCollection(db, toListed(one)).catch(
      tolerate('NamespaceNotFound', 'CollectionUUIDMismatch'),
    );
}
