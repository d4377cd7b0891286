import * as mongodb from 'mongodb';
import { createRequire } from 'node:module';
import { RotateError } from '../errors.js';

/** One copy of the `mongodb` package. npm may install several, as Mongoose asks for its own. */
export type Driver = typeof mongodb;

/** A `Db` of any copy of the driver. To TypeScript, each copy's is another type. */
export interface AnyDb {
  readonly databaseName: string;
  command(command: mongodb.Document): Promise<mongodb.Document>;
}

/** The copy that this package resolves. The caller's may be another. */
export const OWN_DRIVER: Driver = mongodb;

const drivers = [OWN_DRIVER];

/** Every copy that has been met, ours first. */
export const KNOWN_DRIVERS: readonly Driver[] = drivers;

/** Makes a copy known that could not be looked up, as in a bundle. */
export function addDriver(driver: Driver): Driver {
  const known = drivers.find(({ Db }) => Db === driver.Db);
  if (!known) drivers.push(driver);
  return known ?? driver;
}

/** Nothing leads from a driver's object to its package, so this looks among the loaded modules. */
function findLoaded(db: unknown): Driver | undefined {
  const { cache } = createRequire(process.execPath);
  return Object.keys(cache)
    .filter((path) => /[\\/]lib[\\/]index\.js$/.test(path))
    .map((path) => cache[path]?.exports as Driver | undefined)
    .find((loaded) => loaded?.Db?.prototype && loaded.BSON && db instanceof loaded.Db);
}

/** What was passed in place of a `Db`, and what to pass. */
function describeMistake(value: unknown): string {
  const has = (...names: string[]): boolean => names.every((name) => name in Object(value));
  const plugin = 'or add rotatingPlugin from "mongo-rotate/mongoose" to the schema';
  if (value === undefined || value === null)
    return `${value}. Pass client.db(), or Mongoose's connection.db, which is set only once it has connected`;
  if (has('modelName', 'schema'))
    return `a Mongoose model. Pass Model.db.db once connected, ${plugin}`;
  if (has('conn', 'collectionName'))
    return `a Mongoose collection. Pass collection.conn.db once connected, ${plugin}`;
  if (has('openUri')) return `a Mongoose connection. Pass connection.db once connected, ${plugin}`;
  if (has('Schema', 'connection'))
    return `Mongoose itself. Pass mongoose.connection.db once connected, ${plugin}`;
  if (has('db', 'startSession')) return 'a MongoClient. Pass client.db()';
  if (has('collectionName')) return "a collection. Pass client.db(), and the collection's name";
  if (has('then')) return 'a promise. Await it, and pass the Db';
  // A string may be a URI with a password, so it is not shown.
  return `${typeof value === 'object' ? 'another object' : `a ${typeof value}`}. Pass client.db() of a MongoClient`;
}

/** The copy of the driver that made `db`. Errors and values for the caller are made with it. */
export function driverOf(db: AnyDb): Driver {
  for (const driver of drivers) if (db instanceof driver.Db) return driver;
  if (typeof db?.databaseName !== 'string' || typeof db.command !== 'function')
    throw new RotateError('USAGE', `"db" must be the driver's Db, but is ${describeMistake(db)}.`);
  // The driver has had `db.client` since 6.20.
  if (!('client' in db)) {
    throw new RotateError(
      'UNSUPPORTED',
      'This Db is from a mongodb driver older than 6.20. Upgrade the driver, or the Mongoose that brings it.',
    );
  }
  const loaded = findLoaded(db);
  if (loaded) return addDriver(loaded);
  throw new RotateError(
    'UNSUPPORTED',
    'This Db is from a second copy of the mongodb driver, which cannot be found inside a bundle. Leave mongodb and mongoose out of the bundle, or install the version of mongodb that made the Db, so that there is one copy.',
  );
}
