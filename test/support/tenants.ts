import { randomBytes } from 'node:crypto';
import { afterTest, connect, insertTimes, REPLICA_SET } from './database.js';

/** Databases with a prefix of their own, which are all dropped after the test. */
export function freshTenants(server = REPLICA_SET, options = {}) {
  const prefix = `t${randomBytes(4).toString('hex')}_`;
  const any = connect(server, options);
  const { client } = any;
  const db = (name) => client.db(prefix + name);
  async function list() {
    const { databases } = await any.admin().listDatabases({ nameOnly: true });
    return databases
      .flatMap(({ name }) => (name.startsWith(prefix) ? name.slice(prefix.length) : []))
      .sort();
  }
  afterTest(async () => {
    for (const name of await list()) await db(name).dropDatabase();
  });
  return {
    prefix,
    databases: [`${prefix}*`],
    any,
    db,
    list,
    add: (name, ...times) => insertTimes(db(name), 'events', ...times),
  };
}
