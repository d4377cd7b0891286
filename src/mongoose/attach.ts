import type { Db, Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { isEqual } from '../mongo/bson.js';
import { addDriver, type Driver } from '../mongo/driver.js';
import type { RotatingCollectionOptions } from '../query/api/collection-options.js';
import { unsupported } from '../query/plan/options.js';
import { collectionForMongoose } from './collection.js';

/**
 * Mongoose's wrapper, one for each name on a connection. It buffers and logs each call, and passes
 * it to the driver's collection in `collection`.
 */
interface Wrapper {
  collectionName: string;
  conn: Connection;
}

interface Connection {
  db?: Db;
  models: Record<string, Model | undefined>;
  bulkWrite(operations: { model?: Model | string }[], options?: Document): Promise<unknown>;
}

/** As much of a Mongoose model as the plugin uses. */
export interface Model {
  base: { Model: Document; mongo: Driver };
  collection: Wrapper;
  schema: { options: { timeseries?: unknown } };
}

const attached = new WeakMap<Wrapper, Document>();
const guarded = new WeakSet<Connection>();

/** A connection's bulkWrite goes straight to the client, and so to the live collection alone. */
function guardBulkWrite(connection: Connection): void {
  if (guarded.has(connection)) return;
  guarded.add(connection);
  const bulkWrite = connection.bulkWrite.bind(connection);
  connection.bulkWrite = async (operations, options) => {
    for (const { model } of operations) {
      const collection = (typeof model === 'string' ? connection.models[model] : model)?.collection;
      if (collection && attached.has(collection)) {
        throw unsupported(
          `connection.bulkWrite() on "${collection.collectionName}"`,
          "Use the model's bulkWrite().",
        );
      }
    }
    return bulkWrite(operations, options);
  };
}

/** Gives the whole series to every model of this one's collection. It may be repeated. */
export function attach(
  { base, collection: wrapper }: Model,
  given: RotatingCollectionOptions,
): void {
  const { collectionName, conn } = wrapper;
  const earlier = attached.get(wrapper);
  const options = { ...earlier };
  for (const [name, value] of Object.entries(given)) {
    if (value === undefined || isEqual((options[name] ??= value), value)) continue;
    throw new RotateError(
      'CONFIG',
      `rotatingPlugin has been given two values of ${name} for "${collectionName}". Give it one.`,
    );
  }
  if (earlier && Object.keys(earlier).length === Object.keys(options).length) return;
  attached.set(wrapper, options);
  addDriver(base.mongo);
  guardBulkWrite(conn);

  let current: { db: Db; collection: object } | undefined;
  Object.defineProperty(wrapper, 'collection', {
    configurable: true,
    get(): object | null {
      const { db } = conn;
      if (!db) return null;
      // A connection that is closed and opened again has a new client.
      if (current?.db !== db)
        current = { db, collection: collectionForMongoose(db, collectionName, options) };
      return current.collection;
    },
    // Mongoose assigns the driver's collection each time that the connection opens.
    set(): void {},
  });
}
