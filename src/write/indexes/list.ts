import type { Db, Document, ListIndexesOptions } from 'mongodb';
import type { LayoutSource } from '../../query/run/layout.js';
import { isSuspended, ownExpiry } from '../../series/ttl.js';
import { readSeriesIndexes } from './catalog.js';

/** The indexes as the application made them: without the tool's own, and with no sign of a hold. */
export async function listSeriesIndexes(
  db: Db,
  source: LayoutSource,
  options?: ListIndexesOptions,
): Promise<Document[]> {
  const list = (name: string): Promise<Document[]> =>
    db
      .collection(name)
      // The names come from the primary.
      .listIndexes({ ...options, readPreference: 'primaryPreferred' })
      .toArray() as Promise<Document[]>;
  const { state, models, listed } = await readSeriesIndexes(source, list);
  // This gives the driver's error for a collection that does not exist.
  if (models.length === 0) return list(source.name);
  return listed.map(({ index, member }) => {
    const seconds = isSuspended(index) ? ownExpiry(state, member, index) : undefined;
    return seconds === undefined ? index : { ...index, expireAfterSeconds: seconds };
  });
}
