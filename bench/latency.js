// The longest that a rotation holds a writer up, on each topology and across slow links.
import { createRotator } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startMongo, withDatabase } from '../scripts/mongodb.js';
import { startRelay } from '../scripts/relay.js';

const ROTATIONS = { 0: 20, 20: 5, 120: 3, 200: 3 };
const TRANSACTION_MS = 15_000;

async function holdTransaction(db) {
  const session = db.client.startSession();
  session.startTransaction();
  await db.collection('events').insertOne({ time: new Date() }, { session });
  return { ended: sleep(TRANSACTION_MS).then(() => session.endSession()) };
}

/** Tries again when the server is busy, as the daemon would. */
async function rotate(rotator, force) {
  try {
    return (await rotator.rotate({ force })).series[0].steps;
  } catch (error) {
    if (!error.retryable) throw error;
    const { steps } = error.report.series[0];
    await sleep(3000);
    const hasRotated = steps.some(({ action }) => action === 'rotate');
    return [...steps, ...(await rotate(rotator, force && !hasRotated))];
  }
}

async function measure(server, topology) {
  const uri = withDatabase(server.uri, 'logs');
  const relay = await startRelay();
  const [near, far] = [{}, relay.clientOptions].map((options) =>
    new MongoClient(uri, options).db(),
  );
  await near.collection('events').createIndexes([{ key: { time: 1 } }, { key: { host: 1 } }]);
  if (topology === 'sharded')
    await near.admin().command({ shardCollection: 'logs.events', key: { _id: 'hashed' } });
  const writers = fork('bench/stall-writers.js', [uri]);
  await once(writers, 'message');

  async function slowestInsert(roundTripMs, rotations, besideTransaction = false) {
    relay.roundTripMs = roundTripMs;
    const rotator = createRotator(roundTripMs ? far : near, {
      collections: { events: { refileLimit: 0 } },
    });
    writers.send('start');
    await sleep(200);
    let mended = 0;
    for (let done = 0; done < rotations; done++) {
      const transaction = besideTransaction && (await holdTransaction(near));
      const steps = await rotate(rotator, true);
      if (steps.some(({ action }) => action === 'mend')) mended++;
      await transaction.ended;
    }
    writers.send('stop');
    const [ms] = await once(writers, 'message');
    return `${Math.round(ms)} ms, ${mended} of ${rotations} mended`;
  }

  const row = {};
  for (const [roundTripMs, rotations] of Object.entries(ROTATIONS))
    row[`${roundTripMs} ms away`] = await slowestInsert(Number(roundTripMs), rotations);
  if (topology !== 'standalone') row['a 15 s transaction open'] = await slowestInsert(0, 1, true);
  writers.disconnect();
  await Promise.all([near.client.close(), far.client.close()]);
  relay.stop();
  return row;
}

for (const topology of process.argv[2]?.split(',') ?? ['replset', 'standalone', 'sharded']) {
  const server = await startMongo(topology, topology === 'sharded' ? { shards: 2 } : {});
  console.log(topology, await measure(server, topology).finally(() => server.stop()));
}
