import { startMongo } from '../../scripts/mongodb.js';

export default async function startServers() {
  const args = ['--setParameter', 'ttlMonitorSleepSecs=1'];
  globalThis.servers = await Promise.all(
    ['replset', 'standalone'].map((topology) => startMongo(topology, { args })),
  );
  [process.env.REPLICA_SET_URI, process.env.STANDALONE_URI] = globalThis.servers.map(
    ({ uri }) => uri,
  );
}
