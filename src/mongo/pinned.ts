import type { Db, ReadPreference, ServerDescription } from 'mongodb';
import { driverOf } from './driver.js';

/** No read preference names a server, but the driver takes one that is a function as its selector. */
export function pinnedTo(db: Db, address: string, preference: ReadPreference): ReadPreference {
  function select({ servers }: { servers: Map<string, ServerDescription> }): ServerDescription[] {
    // A direct connection may know its one server by another name.
    const server = servers.size === 1 ? [...servers.values()][0] : servers.get(address);
    if (server?.isReadable) return [server];
    throw new (driverOf(db).MongoNetworkError)(`${address} became unavailable during the query`);
  }
  return Object.setPrototypeOf(select, preference) as ReadPreference;
}
