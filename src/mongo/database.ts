import { type Db, type DbOptions, type Document, type UUID } from 'mongodb';
import { randomBytes } from 'node:crypto';
import { driverOf } from './driver.js';
import { adaptDb } from './translate.js';

export const MAJORITY = { w: 'majority', wtimeout: 60_000 } as const;

/** BSON handling that is the same whatever the caller set. `command()` inherits none, so pass it there. */
export const PLAIN_BSON = {
  raw: false,
  promoteValues: true,
  promoteLongs: true,
  promoteBuffers: false,
  useBigInt64: false,
  bsonRegExp: true,
  ignoreUndefined: true,
  // The server stores strings that are not UTF-8, even as an _id.
  enableUtf8Validation: false,
} as const;

/** A collection as it was seen. Commands that carry the UUID fail if the name has passed on. */
export interface CollectionRef {
  name: string;
  uuid: UUID;
}

/** `UUID.equals` is false for a UUID that another copy of the driver decoded. */
export function isSameUuid(a?: UUID, b?: UUID): boolean {
  return a !== undefined && a.toHexString() === b?.toHexString();
}

/** The handle for the tool's own reads and writes, on the caller's connection. */
export function ownDatabase(db: Db, name: string = db.databaseName): Db {
  return adaptDb(
    db.client.db(name, {
      ...PLAIN_BSON,
      readPreference: 'primary',
      readConcern: new (driverOf(db).ReadConcern)('local'),
      writeConcern: MAJORITY,
    }),
  );
}

/** The same database, with some of the caller's options replaced. */
export function withDbOptions(db: Db, options: DbOptions): Db {
  return adaptDb(db.client.db(db.databaseName, { ...db.options, ...options }));
}

/** All names for a user with the listDatabases privilege, and else those where the user has any. */
export async function listDatabases(db: Db, signal?: AbortSignal): Promise<string[]> {
  // A client whose first connection failed does not try again by itself.
  await db.client.connect();
  const command = { listDatabases: 1, nameOnly: true };
  const reply = await ownDatabase(db, 'admin').command(command, { ...PLAIN_BSON, signal });
  return (reply.databases as { name: string }[]).map(({ name }) => name);
}

/** Random, so that a name found in the state can only be a collection that this tool made. */
export function helperName(purpose: 'standby' | 'loading'): string {
  return `mongo_rotate.${purpose}.${randomBytes(8).toString('hex')}`;
}

// The driver's own rename and drop helpers leave out collectionUUID.
export function renameCommand(db: Db, from: { name: string; uuid?: UUID }, to: string): Document {
  return {
    renameCollection: `${db.databaseName}.${from.name}`,
    to: `${db.databaseName}.${to}`,
    ...(from.uuid && { collectionUUID: from.uuid }),
  };
}

/** Runs a command that changes the catalog, and waits for a majority unless it says otherwise. */
export async function runDurably(db: Db, command: Document): Promise<void> {
  await db.command({ ...command, writeConcern: command.writeConcern ?? MAJORITY }, PLAIN_BSON);
}

export function renameCollection(db: Db, from: CollectionRef, to: string): Promise<void> {
  return runDurably(ownDatabase(db, 'admin'), renameCommand(db, from, to));
}

export function dropCollection(db: Db, { name, uuid }: CollectionRef): Promise<void> {
  return runDurably(db, { drop: name, collectionUUID: uuid });
}

export function modifyCollection(db: Db, target: CollectionRef, changes: Document): Promise<void> {
  return runDurably(db, { collMod: target.name, collectionUUID: target.uuid, ...changes });
}
