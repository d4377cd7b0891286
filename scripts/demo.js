// A tour of mongo-rotate on a private replica set. With --keep, it leaves the server and the daemon running.
import { DateTime } from 'luxon';
import { rotatingCollection } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import { accessEvent, accessEvents, seededRandom } from './access-events.js';
import { startMongo, withDatabase } from './mongodb.js';
import { adminClient, canStartS3, isolateAws, startS3 } from './s3.js';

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

/** A bucket on a private S3 server, or a directory where there is none to be had. */
async function exportStore(s3, parent) {
  if (s3) {
    Object.assign(process.env, s3.env);
    await (await adminClient(s3)).createBucket({ Bucket: 'archive' });
    return { s3: { bucket: 'archive', endpoint: s3.endpoint } };
  }
  const directory = join(parent, 'archive');
  mkdirSync(directory);
  return { directory };
}

async function tour(db, configFile) {
  const thisMonth = DateTime.utc().startOf('month');
  say(`Loading ${MONTHS} months of access-log events`);
  await loadMonths(db, thisMonth);
  const gone = thisMonth.minus({ months: MONTHS });
  const goneName = `events-${gone.toFormat('yyyyMM')}`;
  const notFound = await db.collection(goneName).countDocuments({ status: 404 });

  say(`Rotating while ${WRITERS} plain-driver writers insert into "events"`);
  const acknowledged = await underWriters(db, () => command(configFile, 'rotate'));
  const found = await rotatingCollection(db, 'events').countDocuments({ live: true });
  assert.equal(found, acknowledged);
  console.log(
    `${acknowledged} inserts were acknowledged meanwhile, none failed, and ${found} are there.`,
  );

  say('Exporting and dropping what is past retention');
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

  say(`Which pages were not found in ${gone.toFormat('LLLL yyyy')}, which has left the database?`);
  assert.deepEqual(await db.listCollections({ name: goneName }).toArray(), []);
  const missing = '[{$match: {status: 404}}, {$sortByCount: "$path"}, {$limit: 5}]';
  const range = ['--from', gone.toISODate(), '--to', gone.plus({ months: 1 }).toISODate()];
  await command(
    configFile,
    'aggregate',
    missing,
    ...range,
    '--include-exports',
    '--format',
    'table',
  );
  const time = { $gte: gone.toJSDate(), $lt: gone.plus({ months: 1 }).toJSDate() };
  const all = rotatingCollection(db, 'events', { includeExports: true });
  assert.equal(await all.countDocuments({ status: 404, time }), notFound);
  console.log(
    `The export has all ${notFound} such requests that the month had. Nothing was restored.`,
  );
}

function leaveRunning(server, s3, configFile) {
  const variables = Object.entries({ MONGO_ROTATE_CONFIG: configFile, ...s3?.env });
  const log = join(server.directory, 'daemon.log');
  const daemon = spawn(process.execPath, [CLI, 'run', '--config', configFile], {
    detached: true,
    stdio: ['ignore', 'ignore', openSync(log, 'a')],
  });
  say('The server and the daemon are still running. Try:');
  console.log(`  export ${variables.map((pair) => pair.join('=')).join(' ')}
  npx mongo-rotate find '{status: 500}' --sort=-time --limit 3
  npx mongo-rotate count '{status: 500}' --include-exports --explain
  npx mongo-rotate plan --at ${DateTime.utc().plus({ months: 2 }).toISODate()}
  npx mongo-rotate rotate --force
  npx mongo-rotate history
  cat ${log}

To stop them, and delete the data:
  kill ${daemon.pid}; kill -9 ${server.cluster.serialize().servers[0].pid} ${s3?.pid ?? ''}; rm -r ${server.directory} ${s3?.directory ?? ''}`);
  process.exit(0);
}

isolateAws();
say(`Starting a private replica set${canStartS3() ? ' and S3 server' : ''}`);
// A server that outlives this process must log to a file, not to its pipe.
const server = await startMongo('replset', { logsToFile: true });
let s3;
const stop = () => Promise.all([server.stop(), s3?.stop()]);
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(signal, () => stop().finally(() => process.exit(1)));
process.stdout.once('error', () => stop().finally(() => process.exit(1)));
const uri = withDatabase(server.uri, 'logs');
const client = new MongoClient(uri);
try {
  s3 = canStartS3() ? await startS3() : undefined;
  const exportTo = await exportStore(s3, server.directory);
  const configFile = join(server.directory, 'mongo-rotate.yaml');
  writeFileSync(
    configFile,
    stringify({ uri, collections: { events: { retention: { periods: 12 }, exportTo } } }),
  );
  await tour(client.db(), configFile);
  if (keep) leaveRunning(server, s3, configFile);
} finally {
  await client.close();
  await stop();
}
