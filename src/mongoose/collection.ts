import type { Db, Document } from 'mongodb';
import type { RotatingCollectionOptions } from '../query/api/collection-options.js';
import { rotatingCollection } from '../query/api/collection.js';
import { unsupported } from '../query/plan/options.js';

/** As much of a cursor as Mongoose uses, which fails when it is read. */
function failingCursor(error: Error): object {
  const fail = (): Promise<never> => Promise.reject(error);
  return { next: fail, toArray: fail, explain: fail, close: () => Promise.resolve() };
}

/** The helper, as Mongoose expects the driver's collection to be. */
export function collectionForMongoose(
  db: Db,
  name: string,
  options: RotatingCollectionOptions,
): object {
  const series = rotatingCollection(db, name, options);
  const aggregate = series.aggregate.bind(series);
  const additions: Document = {
    // Mongoose 8 opens an aggregation's cursor in a callback, where a throw would end the process.
    aggregate(...args: Parameters<typeof aggregate>): object {
      try {
        return aggregate(...args);
      } catch (error) {
        return failingCursor(error as Error);
      }
    },
  };
  // Mongoose offers every method of the driver's collection.
  const members = Object.getOwnPropertyDescriptors(Object.getPrototypeOf(db.collection(name)));
  for (const [method, { value }] of Object.entries(members)) {
    if (typeof value !== 'function' || method in series) continue;
    additions[method] = () => {
      throw unsupported(`${method}()`, 'Call it on one collection, through connection.db.');
    };
  }
  return Object.assign(series, additions);
}
