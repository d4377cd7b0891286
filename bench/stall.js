import { createRotator } from 'mongo-rotate';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { INDEXES } from './dataset.js';
import { OURS, race } from './measure.js';

const SCRIPT = 'rename-and-create script';

/** The slowest insert while one rotation runs, with a small and with a full live collection. */
export async function* stall({ db: source, members, each, uriOf }) {
  const db = source.client.db('stall');
  const events = db.collection('events');
  const writers = fork('bench/stall-writers.js', [uriOf(db)]);
  await once(writers, 'message');
  // With nothing refiled, this is the rotation alone, as the script is.
  const rotator = createRotator(db, { collections: { events: { refileLimit: 0 } } });

  const underWriters = (rotate) => async () => {
    await rotator.runOnce();
    writers.send('start');
    await sleep(100);
    const archive = await rotate();
    await sleep(50);
    writers.send('stop');
    const [ms] = await once(writers, 'message');
    // The full collection goes back, for the next round.
    if (archive) await db.collection(archive).rename('events', { dropTarget: true });
    await db.command({ collMod: 'events', validator: {} });
    return { ms, answer: (await events.indexes()).length };
  };

  try {
    for (const size of [1000, each]) {
      await source
        .collection(members[0].name)
        .aggregate([
          { $limit: size },
          { $set: { time: '$$NOW' } },
          { $out: { db: db.databaseName, coll: 'events' } },
        ])
        .toArray();
      await events.createIndexes(INDEXES);
      const figures = await race(
        {
          [OURS]: underWriters(
            async () =>
              /to (\S+),/.exec(
                (await rotator.rotate({ force: true })).series[0].steps[0].reason,
              )[1],
          ),
          [SCRIPT]: underWriters(async () => {
            await events.rename('old');
            await db
              .createCollection('events')
              .catch((error) => error.codeName === 'NamespaceExists' || Promise.reject(error));
            await events.createIndexes(INDEXES);
            return 'old';
          }),
          'no rotation': underWriters(() => sleep(100)),
        },
        { rounds: 21, warmUp: 2 },
      );
      yield {
        work: `Slowest insert in a rotation of ${size.toLocaleString('en-US')}`,
        unit: 'ms',
        figures,
        target: { against: [SCRIPT], atLeast: 3 },
      };
    }
  } finally {
    writers.disconnect();
  }
  await db.dropDatabase();
}
