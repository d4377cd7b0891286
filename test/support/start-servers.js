import { startMongo } from '../../scripts/mongodb.js';

export default async function startServers() {
  globalThis.servers = [await startMongo('replset'), await startMongo('standalone')];
  [process.env.REPLICA_SET_URI, process.env.STANDALONE_URI] = globalThis.servers.map(
    ({ uri }) => uri,
  );
}
