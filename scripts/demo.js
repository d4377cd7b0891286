// A tour of mongo-rotate on a private replica set. With --keep, it leaves the server and the daemon running.
import { DateTime } from 'luxon';
import { rotatingCollection } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { accessEvent, accessEvents, seededRandom } from './access-events.js';
import { startMongo, withDatabase } from './mongodb.js';

const CLI = 'dist/bin/mongo-rotate.js';
const MONTHS = 14;
const WRITERS = 16;
const { keep } = parseArgs({ options: { keep: { type: 'boolean' } } }).values;
const random = seededRandom(1);
const say = (text) => console.log(`\n== ${text}`);

async function command(configFile, ...args) {
  console.log(
    `$ mongo-rotate ${args.map((word) => (/^[\w-]+$/.test(word) ? word : `'${word}'`)).join(' ')}`,
  );
  const [code] = await once(
    spawn(process.execPath, [CLI, ...args, '--config', configFile], { stdio: 'inherit' }),
    'exit',
  );
  assert.equal(code, 0, `mongo-rotate ${args[0]} failed`);
}

/** Last month is still in `events`, as it would be when the month has just ended. */
async function loadMonths(db, thisMonth) {
  for (let age = MONTHS; age >= 1; age--) {
    const start = thisMonth.minus({ months: age });
    const collection = db.collection(age === 1 ? 'events' : `events-${start.toFormat('yyyyMM')}`);
    await collection.createIndexes([{ key: { time: 1 } }, { key: { host: 1, time: 1 } }]);
    const count = Math.round(3000 + (MONTHS - age) * 500 + random() * 2000);
    for (const batch of accessEvents(random, start, start.plus({ months: 1 }), count))
      await collection.insertMany(batch);
  }
}

/** Returns how many inserts were acknowledged while `work` ran. */
async function underWriters(db, work) {
  let isWriting = true;
  let acknowledged = 0;
  const writers = Array.from({ length: WRITERS }, async () => {
    for (; isWriting; await sleep(15)) {
      await db.collection('events').insertOne({ ...accessEvent(random, new Date()), live: true });
      acknowledged++;
    }
  });
  await Promise.all([
    sleep(200)
      .then(work)
      .finally(() => (isWriting = false)),
    ...writers,
  ]);
  return acknowledged;
}

async function tour(db, configFile) {
  const thisMonth = DateTime.utc().startOf('month');
  say(`Loading ${MONTHS} months of access-log events`);
  await loadMonths(db, thisMonth);

  say(`Rotating while ${WRITERS} plain-driver writers insert into "events"`);
  const acknowledged = await underWriters(db, () => command(configFile, 'rotate'));
  const found = await rotatingCollection(db, 'events').countDocuments({ live: true });
  assert.equal(found, acknowledged);
  console.log(
    `${acknowledged} inserts were acknowledged meanwhile, none failed, and ${found} are there.`,
  );

  say('Dropping what is past retention');
  await command(configFile, 'prune');

  say('One query over the last six months');
  const report =
    '[{$group: {_id: "$status", requests: {$sum: 1}, bytes: {$sum: "$response_size"}}}, {$sort: {requests: -1}}]';
  await command(
    configFile,
    'aggregate',
    report,
    '--from',
    thisMonth.minus({ months: 6 }).toISODate(),
    '--format',
    'table',
  );

  say('Where things stand');
  await command(configFile, 'status');
}

function leaveRunning(server, configFile) {
  const log = join(server.directory, 'daemon.log');
  const daemon = spawn(process.execPath, [CLI, 'run', '--config', configFile], {
    detached: true,
    stdio: ['ignore', 'ignore', openSync(log, 'a')],
  });
  say('The server and the daemon are still running. Try:');
  console.log(`  export MONGO_ROTATE_CONFIG=${configFile}
  npx mongo-rotate find '{status: 500}' --sort=-time --limit 3
  npx mongo-rotate plan --at ${DateTime.utc().plus({ months: 2 }).toISODate()}
  npx mongo-rotate rotate --force
  npx mongo-rotate history
  cat ${log}

To stop both, and delete the data:
  kill ${daemon.pid}; kill -9 ${server.cluster.serialize().servers[0].pid}; rm -r ${server.directory}`);
  process.exit(0);
}

say('Starting a private replica set');
// A server that outlives this process must log to a file, not to its pipe.
const server = await startMongo('replset', { logsToFile: true });
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(signal, () => server.stop().finally(() => process.exit(1)));
process.stdout.once('error', () => server.stop().finally(() => process.exit(1)));
const uri = withDatabase(server.uri, 'logs');
const client = new MongoClient(uri);
try {
  const configFile = join(server.directory, 'mongo-rotate.yaml');
  writeFileSync(
    configFile,
    stringify({ uri, collections: { events: { retention: { periods: 12 } } } }),
  );
  await tour(client.db(), configFile);
  if (keep) leaveRunning(server, configFile);
} finally {
  await client.close();
  await server.stop();
}
