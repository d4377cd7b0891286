// A deployment for one test file. Jest cannot load the runner itself.
import { startMongo } from '../../scripts/mongodb.js';

const { topology, options } = JSON.parse(process.argv[2]);
const server = await startMongo(topology, options);
process.once('disconnect', () => server.stop().finally(() => process.exit()));
process.send({ uri: server.uri, pids: server.cluster.serialize().servers.map(({ pid }) => pid) });
