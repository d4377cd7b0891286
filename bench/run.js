// Compares mongo-rotate with the alternatives, on one private replica set. See docs/performance.md.
import { MongoClient } from 'mongodb';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { startMongo, withDatabase } from '../scripts/mongodb.js';
import { buckets } from './buckets.js';
import { cold } from './cold.js';
import { commands } from './commands.js';
import { loadDataset, SIZES } from './dataset.js';
import { expiry } from './expiry.js';
import { fleet } from './fleet.js';
import { idle, memory, startUp } from './footprint.js';
import { crowded, keys } from './keys.js';
import { lists } from './lists.js';
import { methods } from './methods.js';
import { disk, reads } from './reads.js';
import { chart, TABLE_HEAD, tableRow } from './report.js';
import { reports } from './reports.js';
import { stall } from './stall.js';
import { exporting, exportingToS3, importing, refiling } from './transfer.js';
import { writes } from './writes.js';

// The idle daemon is the last to use the access log, as it rotates it by the real clock.
const PARTS = {
  expiry,
  stall,
  reads,
  keys,
  lists,
  reports,
  writes,
  methods,
  commands,
  disk,
  export: exporting,
  s3: exportingToS3,
  cold,
  import: importing,
  refile: refiling,
  memory,
  start: startUp,
  idle,
  fleet,
  crowded,
};
/** These have data of their own. */
const WITHOUT_ACCESS_LOG = [
  'keys',
  'lists',
  'reports',
  'writes',
  'methods',
  'commands',
  'fleet',
  'crowded',
];
const text = { type: 'string' };
const {
  size = 'default',
  seed = '1',
  tenants = '50',
  only,
  chart: chartFile,
} = parseArgs({
  options: { size: text, seed: text, tenants: text, only: text, chart: text },
}).values;
const parts =
  only?.split(',') ??
  (size === 'daily'
    ? ['reads', 'keys', 'lists', 'start', 'idle']
    : Object.keys(PARTS).filter((part) => part !== 'crowded'));
if (
  !SIZES[size] ||
  parts.some((part) => !PARTS[part]) ||
  !/^\d+ [1-9]\d*$/.test(`${seed} ${tenants}`)
) {
  console.error(
    `Usage: npm run bench -- [--size ${Object.keys(SIZES).join('|')}] [--seed N] [--tenants N] [--only ${Object.keys(PARTS)}] [--chart FILE]`,
  );
  process.exit(2);
}

const server = await startMongo('replset', {
  args: ['--oplogSize', '30000', '--setParameter', 'ttlMonitorSleepSecs=1'],
});
const client = new MongoClient(server.uri);
const s3 = buckets();
const stopServers = () => Promise.all([server.stop(), s3.stop()]);
process.once('SIGINT', () => stopServers().finally(() => process.exit(1)));
try {
  const { version } = await client.db().admin().buildInfo();
  console.log(
    `MongoDB ${version}, Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}; size ${size}, seed ${seed}.\n`,
  );
  const needsAccessLog = parts.some((part) => !WITHOUT_ACCESS_LOG.includes(part));
  const context = {
    ...(needsAccessLog && (await loadDataset(client, SIZES[size], Number(seed)))),
    client,
    size: SIZES[size],
    seed: Number(seed),
    tenants: Number(tenants),
    freshBucket: s3.freshBucket,
    scratch: server.directory,
    uriOf: (db) => withDatabase(server.uri, db.databaseName),
  };
  const rows = [];
  console.log(TABLE_HEAD);
  for (const part of parts) {
    for await (const row of PARTS[part](context)) console.log(tableRow(rows[rows.push(row) - 1]));
  }
  if (chartFile) writeFileSync(chartFile, chart(rows));
} finally {
  await client.close();
  await stopServers();
}
