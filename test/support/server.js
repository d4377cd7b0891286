// A deployment for one test file. Jest cannot load the runner itself.
import { startMongo } from '../../scripts/mongodb.js';
import { startS3 } from '../../scripts/s3.js';

const { topology, options } = JSON.parse(process.argv[2]);
const server = await (topology === 's3' ? startS3(options) : startMongo(topology, options));
process.once('disconnect', () => server.stop().finally(() => process.exit()));
const { uri, endpoint, directory, env, cluster } = server;
const pids = cluster?.serialize().servers.map(({ pid }) => pid);
process.send({ uri, endpoint, directory, env, pids });
