import { MongoClient, type Db } from 'mongodb';
import type { Loaded } from '../config/load.js';
import { RotateError } from '../errors.js';

const URI_PARTS =
  /^mongodb(?:\+srv)?:\/\/(?<authority>[^/?]*)(?<rest>\/?(?<database>[^?]*)(?<query>.*))$/s;
const DATABASE_NAME = /^[^/\\. "$\0]{1,63}$/;
/** Short enough that a wrong address is reported within ten seconds. */
const CONNECT_MS = 5000;

// No part of a URI that failed to parse is ever shown: any of it could be the password.
function malformed(): RotateError {
  return new RotateError(
    'CONFIG',
    'The MongoDB URI is not valid. It must begin with mongodb:// or mongodb+srv:// and name a host; check its options, and percent-encode any of : / ? # [ ] @ % in the password.',
  );
}

/** The client connects at its first operation. */
export function openDatabase({ uri, db, input }: Loaded): Db {
  const parts = URI_PARTS.exec(uri)?.groups;
  const atSigns = parts?.authority!.split('@').length;
  if (
    !parts ||
    atSigns! > 2 ||
    parts.database!.includes('@') ||
    (atSigns === 1 && parts.rest!.includes('@'))
  )
    throw malformed();
  const unlessSet = (name: string, value: unknown): object =>
    parts.query!.toLowerCase().includes(`${name.toLowerCase()}=`) ? {} : { [name]: value };

  let client: MongoClient;
  try {
    client = new MongoClient(uri, {
      ...unlessSet('appName', 'mongo-rotate'),
      ...unlessSet('serverSelectionTimeoutMS', CONNECT_MS),
    });
  } catch {
    throw malformed();
  }
  // With databases, the handle only carries the client.
  if (db === undefined && input.databases !== undefined) return client.db('admin');
  const name = db ?? (parts.database ? client.options.dbName : undefined);
  if (name === undefined)
    throw new RotateError(
      'CONFIG',
      'No database is named. End the URI with one, like /logs, or pass --db.',
    );
  if (name.includes('*'))
    throw new RotateError(
      'CONFIG',
      'The database name has a *, which is not a wildcard here. Name one database, or use --databases.',
    );
  if (!DATABASE_NAME.test(name))
    throw new RotateError(
      'CONFIG',
      'The database name is not valid. Use up to 63 characters, and none of / \\ . " $ or space.',
    );
  return client.db(name);
}
