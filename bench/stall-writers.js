// 64 plain-driver writers, about 1,000 inserts a second. Each "stop" is answered with the slowest insert.
import { MongoClient } from 'mongodb';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const client = await new MongoClient(process.argv[2], { minPoolSize: 64, w: 1 }).connect();
const events = client.db().collection('events');
process.on('disconnect', () => process.exit());

for (process.send('ready'); ;) {
  await once(process, 'message');
  let isWriting = true;
  let slowest = 0;
  const writers = Array.from({ length: 64 }, async (_, writer) => {
    for (await sleep(writer); isWriting; await sleep(62)) {
      const began = performance.now();
      await events.insertOne({ time: new Date(), host: 'a', path: '/' });
      slowest = Math.max(slowest, performance.now() - began);
    }
  });
  await once(process, 'message');
  isWriting = false;
  await Promise.all(writers);
  process.send(slowest);
}
