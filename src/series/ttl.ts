import type { Db, Document } from 'mongodb';
import type { ListedCollection } from '../mongo/collections.js';
import { isSameUuid, type CollectionRef } from '../mongo/database.js';
import type { Index } from '../mongo/indexes.js';
import { listIndexes } from './definition.js';
import { modifyPromptly, type Subject } from './lock-wait.js';
import type { SeriesState } from './state.js';

/** A clustered collection has its TTL as an option. Here it stands as one on this index. */
export const CLUSTERED_INDEX = '_id_';

export type TtlIndex = Index & { expireAfterSeconds: number };

/**
 * A TTL cannot be taken off an index, so it is suspended by a number that nobody else would
 * choose: 68 years, or for a clustered collection, which allows no more than the time since 1970, 56.
 */
export function suspendedSeconds(index: string): number {
  return index === CLUSTERED_INDEX ? 1_767_000_017 : 2_147_400_017;
}

export function isSuspended({ name, expireAfterSeconds }: Index): boolean {
  return expireAfterSeconds === suspendedSeconds(name);
}

/** A collection that inherited a suspended index has no entry, and takes the longest of that name. */
export function ownExpiry(
  state: SeriesState,
  { uuid }: CollectionRef,
  { name }: Index,
): number | undefined {
  const entries = (state.suspendedTtl ?? []).filter(({ index }) => index === name);
  const own = entries.findLast(({ collection }) => isSameUuid(collection, uuid));
  return (own ?? entries.sort((a, b) => a.seconds - b.seconds).at(-1))?.seconds;
}

export function ttlIndexesOf(options: Document, indexes: Index[]): TtlIndex[] {
  const clustered = {
    name: CLUSTERED_INDEX,
    key: { _id: 1 },
    expireAfterSeconds: options.expireAfterSeconds,
  };
  return [clustered, ...indexes.filter(({ name }) => name !== CLUSTERED_INDEX)].filter(
    (index): index is TtlIndex => typeof index.expireAfterSeconds === 'number',
  );
}

export async function readTtlIndexes(db: Db, collection: ListedCollection): Promise<TtlIndex[]> {
  return ttlIndexesOf(collection.options, await listIndexes(db, collection.name));
}

export function setTtl(
  series: Subject,
  collection: CollectionRef,
  name: string,
  expireAfterSeconds: number,
): Promise<void> {
  return modifyPromptly(
    series,
    collection,
    name === CLUSTERED_INDEX ? { expireAfterSeconds } : { index: { name, expireAfterSeconds } },
  );
}

/** The same definition, for a collection from which nothing may expire. */
export function withoutTtl<D extends { options: Document; indexes: Index[] }>(definition: D): D {
  const { expireAfterSeconds, ...options } = definition.options;
  const indexes = definition.indexes.map(({ expireAfterSeconds, ...index }) => index);
  return { ...definition, options, indexes };
}
