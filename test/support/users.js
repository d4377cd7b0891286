import { MongoClient } from 'mongodb';
import { readFileSync, writeFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withDatabase } from '../../scripts/mongodb.js';

export const PASSWORD = 's3cret';
const USERS = {
  daemon: ['mongoRotate'],
  shardingDaemon: ['mongoRotateSharding'],
  writer: [{ role: 'readWrite', db: 'logs' }],
  reader: [{ role: 'read', db: 'logs' }],
};

/** A deployment with access control on, and a user for each documented role on the database `logs`. */
export async function startSecured(startServer, topology, options = {}) {
  const folder = await mkdtemp(join(tmpdir(), 'mongo-rotate-key-'));
  const keyFile = join(folder, 'key');
  writeFileSync(keyFile, 'aKeyForThisTestOnly', { mode: 0o600 });
  const server = await startServer(topology, {
    ...options,
    args: ['--keyFile', keyFile, ...(options.args ?? [])],

    users: [{ username: 'root', password: PASSWORD, roles: [{ role: 'root', db: 'admin' }] }],
  });
  function uriOf(username, password = PASSWORD) {
    const uri = new URL(withDatabase(server.uri, 'logs'));
    Object.assign(uri, { username, password }).searchParams.set('authSource', 'admin');
    return uri.href;
  }
  const root = new MongoClient(uriOf('root'));
  for (const role of JSON.parse(readFileSync('config/roles.json', 'utf8')))
    await root.db('admin').command(role);
  for (const [createUser, roles] of Object.entries(USERS))
    await root.db('admin').command({ createUser, pwd: PASSWORD, roles });
  return {
    uriOf,
    db: root.db(),
    async stop() {
      await root.close();
      await server.stop();
      await rm(folder, { recursive: true });
    },
  };
}
