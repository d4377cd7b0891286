import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../src/index.js';
import { freshDatabase, REPLICA_SET, rotatorAt, utc } from './support/database.js';

const numbers = async (cursor) => (await cursor.toArray()).map(({ n }) => n);
const range = (length) => Array.from({ length }, (_, n) => n);

/** Daily archives from 1 January 2023, with one document each. */
async function makeDays(db, count) {
  for (const n of range(count)) {
    const time = new Date(Date.UTC(2023, 0, 1 + n));
    await db
      .collection(`events-${time.toISOString().slice(0, 10).replaceAll('-', '')}`)
      .insertOne({ n, time }, { writeConcern: { w: 1 } });
  }
}

test('a thousand archives are read in every way', async () => {
  const db = freshDatabase();
  await makeDays(db, 1000);
  const events = rotatingCollection(db, 'events', { period: 'day' });
  const all = range(1000);
  expect(await events.countDocuments()).toBe(1000);
  expect(await numbers(events.find())).toEqual(all);
  expect(await numbers(events.find({ $where: 'this.n === 7' }))).toEqual([7]);
  expect(await numbers(events.find().sort({ time: 1 }))).toEqual(all);
  expect(await numbers(events.find().sort({ n: -1 }).limit(2))).toEqual([999, 998]);
  expect(await events.aggregate([{ $group: { _id: null, all: { $push: '$n' } } }]).next()).toEqual({
    _id: null,
    all,
  });
});

test.each([
  ['a count', (events) => events.countDocuments()],
  ['a find', async (events) => (await events.find().toArray()).length],
  [
    'the latest',
    async (events) => (await events.find().sort('time', -1).limit(99).toArray()).length,
  ],
])('%s misses no archive in a bundle that was renamed since the last query', async (_, count) => {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  await makeDays(db, 40);
  await rotatorAt(db, '2023-03-01', { period: 'day' }).runOnce();
  const events = rotatingCollection(db, 'events');
  let bundled;
  db.client.on('commandStarted', ({ command }) => {
    bundled ??= command.pipeline?.find((stage) => stage.$unionWith)?.$unionWith.coll;
  });
  expect(await count(events)).toBe(40);
  await db.renameCollection(bundled, `${bundled}-p2`);
  expect(await count(events)).toBe(40);
});

test("a month of days has one stored result, which any one day's change or drop ends", async () => {
  const db = freshDatabase();
  await makeDays(db, 59);
  const series = { period: 'day', appendOnly: true };
  await rotatorAt(db, '2023-03-01', series).runOnce();
  const count = () => rotatingCollection(db, 'events').countDocuments();
  const stored = () => db.collection('mongo_rotate.partials').countDocuments();
  expect([await count(), await stored()]).toEqual([59, 2]);
  await db.collection('events-20230215').insertOne({ time: utc('2023-02-15') });
  expect([await count(), await stored()]).toEqual([60, 2]);
  await rotatorAt(db, '2023-03-01', { ...series, retention: { periods: 58 } }).prune();
  expect([await stored(), await count()]).toEqual([1, 59]);
});
