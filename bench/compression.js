import { createRotator } from 'mongo-rotate';
import { ObjectId } from 'mongodb';
import { accessEvents, seededRandom } from '../scripts/access-events.js';
import { INDEXES } from './dataset.js';
import { OURS, race, timed } from './measure.js';

const ONE = 'one collection';
const DOCUMENTS = 200_000;
const MONTH = [Date.UTC(2026, 0), Date.UTC(2026, 1)];

async function megabytes(collection) {
  const { storageStats } = await collection
    .aggregate([{ $collStats: { storageStats: {} } }])
    .next();
  return storageStats.totalSize / 2 ** 20;
}

/** A live collection under `compression: zstd`, against a default one. Both have their indexes from the start. */
export async function* compression({ client, seed }) {
  const db = client.db('compression');
  const checkpoint = () => db.admin().command({ fsync: 1 });
  const batches = [...accessEvents(seededRandom(seed), ...MONTH, DOCUMENTS)];
  for (const event of batches.flat()) event._id = new ObjectId();
  const sizes = {};

  const filling = (name, create) => async () => {
    await create();
    const events = db.collection('events');
    await checkpoint();
    // Pages are compressed when they are written out, so the time includes a checkpoint.
    const result = await timed(async () => {
      for (const batch of batches) await events.insertMany(batch, { ordered: false });
      await checkpoint();
    });
    sizes[name] = await megabytes(events);
    await db.dropDatabase();
    return result;
  };
  const config = { collections: { events: { compression: 'zstd', indexes: INDEXES } } };
  const times = await race({
    [OURS]: filling(OURS, () => createRotator(db, config).runOnce()),
    [ONE]: filling(ONE, () => db.collection('events').createIndexes(INDEXES)),
  });
  yield {
    work: 'Disk with zstd, with indexes',
    unit: 'MB',
    figures: sizes,
    target: { atLeast: 2.5 },
  };
  yield {
    work: `Insert ${DOCUMENTS.toLocaleString('en-US')} with zstd`,
    unit: 'ms',
    figures: times,
    target: { atLeast: 0.85 },
  };
}
