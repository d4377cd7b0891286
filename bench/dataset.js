import { createRotator } from 'mongo-rotate';
import { ObjectId } from 'mongodb';
import { Calendar } from '../dist/model/period.js';
import { accessEvents, seededRandom } from '../scripts/access-events.js';

export const SIZES = {
  default: { period: 'month', periods: 12, each: 100_000 },
  large: { period: 'month', periods: 12, each: 1_000_000 },
  daily: { period: 'day', periods: 401, each: 3000 },
};

export const INDEXES = [{ key: { time: 1 } }, { key: { host: 1, time: 1 } }, { key: { path: 1 } }];
const NOW = new Date('2026-12-31T23:00:00Z');
export const clock = () => NOW;
export const TEN_YEARS = 10 * 365 * 86_400;

async function fill(collections, batches) {
  let inserting;
  for (const batch of batches) {
    for (const event of batch) event._id = new ObjectId();
    await inserting;
    inserting = Promise.all(
      collections.map((collection) => collection.insertMany(batch, { ordered: false })),
    );
  }
  await inserting;
}

/** The same events three times: as a fenced series, in one collection with TTL, and as a time series. */
export async function loadDataset(client, { period, periods, each }, seed) {
  const db = client.db('bench');
  const calendar = new Calendar(period, 'UTC');
  const random = seededRandom(seed);
  const timeSeries = await db.createCollection('timeSeries', {
    timeseries: { timeField: 'time', metaField: 'host', granularity: 'hours' },
  });
  const one = db.collection('one');
  const members = Array.from({ length: periods }, (_, position) => {
    const range = calendar.shift(calendar.at(+NOW), position + 1 - periods);
    return { ...range, name: position === periods - 1 ? 'events' : `events-${range.key}` };
  });
  for (const { name, start, end } of members) {
    await fill(
      [db.collection(name), one, timeSeries],
      accessEvents(random, start, Math.min(end, NOW), each),
    );
    await db.collection(name).createIndexes(INDEXES);
  }
  await one.createIndexes([
    { key: { time: 1 }, expireAfterSeconds: TEN_YEARS },
    ...INDEXES.slice(1),
  ]);
  await timeSeries.createIndexes([INDEXES[0], INDEXES[2]]);
  await createRotator(db, { collections: { events: { period } } }, { clock }).runOnce();
  await db.admin().command({ fsync: 1 });
  return { db, one, timeSeries, members, period, each };
}
