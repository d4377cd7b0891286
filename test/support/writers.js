// An application that knows nothing of rotation: plain-driver inserts until told to stop.
import { MongoClient } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';

const { uri, writers = 64, pauseMs = 60, time, w = 1 } = JSON.parse(process.argv[2]);
const client = await new MongoClient(uri, { minPoolSize: writers, w }).connect();
const acknowledged = [];
const errors = [];
const slowest = [];
let isWriting = true;
let next = 0;

async function write() {
  await sleep(Math.random() * pauseMs);
  for (; isWriting; await sleep(pauseMs)) {
    const n = next++;
    const began = performance.now();
    await client
      .db()
      .collection('events')
      .insertOne({ n, time: time ? new Date(time) : new Date(), host: `host-${n % 50}` })
      .then(
        () => acknowledged.push(n),
        (error) => errors.push(error.message),
      );
    slowest.push(performance.now() - began);
  }
}

const began = performance.now();
const running = Array.from({ length: writers }, write);
process.once('message', async () => {
  isWriting = false;
  await Promise.all(running);
  const rate = acknowledged.length / ((performance.now() - began) / 1000);
  const longestMs = slowest.reduce((a, b) => Math.max(a, b), 0);
  process.send({ acknowledged, errors, rate, longestMs }, () => process.exit());
});
process.send('ready');
