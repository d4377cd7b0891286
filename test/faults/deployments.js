import { MongoClient } from 'mongodb';
import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { startMongo, withDatabase } from '../../scripts/mongodb.js';
import { startSecured } from '../support/users.js';

/** Three members that elect quickly, any of which can be killed and brought back. */
export async function startReplicaSet() {
  const server = await startMongo('replset', {
    secondaries: 2,
    args: ['--wiredTigerCacheSizeGB', '0.5'],
  });
  const members = server.cluster.serialize().servers;
  const uri = withDatabase(server.uri, 'logs');
  const client = new MongoClient(uri);
  const admin = client.db('admin');
  const { config } = await admin.command({ replSetGetConfig: 1 });
  for (const member of config.members) member.priority = 1;
  Object.assign(config.settings, { electionTimeoutMillis: 2000, heartbeatIntervalMillis: 500 });
  await admin.command({ replSetReconfig: { ...config, version: config.version + 1 } });
  const restarted = new Map();

  return {
    uris: { daemon: uri, application: uri },
    db: client.db(),
    admin,
    async killPrimary(downMs) {
      const { me } = await admin.command({ hello: 1 });
      const member = members.find(({ port }) => me.endsWith(`:${port}`));
      process.kill(restarted.get(member)?.pid ?? member.pid, 'SIGKILL');
      await sleep(downMs);
      const [program, ...args] = member.commandline;
      args[args.indexOf('--port') + 1] = String(member.port);
      restarted.set(member, spawn(program, args, { stdio: 'ignore' }));
      // A second loss before this member is back would leave no majority.
      const isWhole = ({ members: all }) =>
        all.every(({ stateStr }) => ['PRIMARY', 'SECONDARY'].includes(stateStr));
      const deadline = Date.now() + 90_000;
      while (
        !(await sleep(500).then(() =>
          admin.command({ replSetGetStatus: 1 }).then(isWhole, () => false),
        ))
      ) {
        if (Date.now() > deadline) throw new Error('The killed member did not come back');
      }
    },
    async stop() {
      await client.close();
      for (const child of restarted.values()) child.kill('SIGKILL');
      await server.stop();
    },
  };
}

/** Two shards with access control on, where each process has only its documented role. */
export async function startCluster() {
  const { db, uriOf, stop } = await startSecured(startMongo, 'sharded', { shards: 2 });
  return {
    uris: { daemon: uriOf('shardingDaemon'), application: uriOf('writer') },
    db,
    admin: db.client.db('admin'),
    stop,
  };
}
