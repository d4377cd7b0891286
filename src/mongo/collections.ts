import type { CollectionInfo, Db, Document, UUID } from 'mongodb';
import { RotateError } from '../errors.js';
import type { CollectionRef } from './database.js';
import { readExact } from './exact.js';

export interface ListedCollection extends CollectionRef {
  options: Document;
}

export async function listCollections(db: Db, filter: Document): Promise<CollectionInfo[]> {
  const cursor = db.listCollections(filter, { nameOnly: false });
  return (await readExact(cursor)) as CollectionInfo[];
}

export function toListed({ name, options = {}, info }: CollectionInfo): ListedCollection {
  return { name, uuid: info?.uuid as UUID, options };
}

export function refuseSpecial({ name, type, options }: CollectionInfo): void {
  const reason =
    type === 'view'
      ? 'a view, which holds no documents of its own. Name the collection behind it'
      : type === 'timeseries'
        ? 'a time-series collection, which MongoDB cannot rename. Use its own expireAfterSeconds'
        : options?.encryptedFields &&
          'encrypted with Queryable Encryption, whose metadata cannot be rotated';
  if (reason) throw new RotateError('UNSUPPORTED', `"${name}" is ${reason}.`);
}

export async function findCollection(db: Db, name: string): Promise<ListedCollection | undefined> {
  const [info] = await listCollections(db, { name });
  if (info) refuseSpecial(info);
  return info && toListed(info);
}

/** For a collection that was there a moment ago. */
export async function requireCollection(db: Db, name: string): Promise<ListedCollection> {
  const collection = await findCollection(db, name);
  if (collection) return collection;
  throw new RotateError('LAYOUT_CHANGED', `"${name}" was renamed or dropped meanwhile. Try again.`);
}
