// The daemon over tenant_*, as `run` starts it, but that its clock stands where the parent puts it.
import { MongoClient } from 'mongodb';
import { parseConfig } from '../dist/config/schema.js';
import { Daemon } from '../dist/daemon/daemon.js';
import { keepHeapSmall } from '../dist/daemon/heap.js';
import { daemonLogger } from '../dist/daemon/logger.js';

const [uri, start] = process.argv.slice(2);
let now = new Date(start);
const config = parseConfig({
  databases: ['tenant_*'],
  http: { port: 0 },
  collections: { events: { retention: { periods: 1 } } },
});
keepHeapSmall();
const daemon = new Daemon(new MongoClient(uri).db(), config, {
  clock: () => now,
  logger: daemonLogger(),
});
process.on('message', (time) => {
  now = new Date(time);
  daemon.look();
});
process.on('disconnect', () => process.exit());
await daemon.start();
