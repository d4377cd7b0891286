import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { freshDatabase, REPLICA_SET, rotatorAt, utc } from '../support/database.js';
import { repetitions } from '../support/repetitions.js';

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

/** For each of some documents, the numbers of those that a `$lookup` from the series finds. */
async function joined(events, join, from) {
  const $lookup = { from: 'events', foreignField: 'n', as: 'found', ...join };
  const rows = await events.aggregate([{ $match: { n: { $in: from } } }, { $lookup }]).toArray();
  return rows.map(({ found }) => found.map(({ n }) => n));
}

const ARCHIVES = repetitions(300, 1000);

test(`${ARCHIVES} archives are read in every way`, async () => {
  const db = freshDatabase();
  await makeDays(db, ARCHIVES);
  const events = rotatingCollection(db, 'events', { period: 'day' });
  const all = range(ARCHIVES);
  expect(await events.countDocuments()).toBe(ARCHIVES);
  expect(await numbers(events.find())).toEqual(all);
  expect(await numbers(events.find({ $where: 'this.n === 7' }))).toEqual([7]);
  expect(await numbers(events.find().sort({ time: 1 }))).toEqual(all);
  expect(await numbers(events.find().sort({ n: -1 }).limit(2))).toEqual([
    ARCHIVES - 1,
    ARCHIVES - 2,
  ]);
  expect(await events.aggregate([{ $group: { _id: null, all: { $push: '$n' } } }]).next()).toEqual({
    _id: null,
    all,
  });
  const some = [0, ARCHIVES / 2, ARCHIVES - 1];
  expect(await joined(events, { localField: 'n' }, some)).toEqual(some.map((n) => [n]));
});

test('a $lookup from the series reads 210 archives', async () => {
  const db = freshDatabase();
  await makeDays(db, 210);
  await db
    .collection('events')
    .insertMany([
      { n: 300, to: [{ n: 209 }, { n: [0, 100] }] },
      { n: 301, to: { n: 7 } },
      { n: 302 },
      { n: null },
    ]);
  const events = rotatingCollection(db, 'events', { period: 'day' });
  const from = [300, 301, 302];
  expect(await joined(events, { localField: 'to.n' }, from)).toEqual([[0, 100, 209], [7], [null]]);
  const above = {
    let: { n: '$n' },
    pipeline: [{ $match: { $expr: { $gt: ['$n', { $subtract: ['$$n', 250] }] } } }],
  };
  expect(await joined(events, { localField: 'to.n', ...above }, from)).toEqual([
    [100, 209],
    [],
    [],
  ]);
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
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  await makeDays(db, 59);
  const series = { period: 'day', appendOnly: true };
  await rotatorAt(db, '2023-03-01', series).runOnce();
  const count = () => rotatingCollection(db, 'events').countDocuments();
  const stored = () => db.collection('mongo_rotate.partials').countDocuments();
  expect([await count(), await stored()]).toEqual([59, 2]);
  // $collStats takes longer for a small archive than counting it does.
  const sent = [];
  db.client.on('commandStarted', ({ commandName }) => sent.push(commandName));
  await count();
  expect(sent.filter((name) => name === 'dataSize')).toHaveLength(59);
  await db.collection('events-20230215').insertOne({ time: utc('2023-02-15') });
  expect([await count(), await stored()]).toEqual([60, 2]);
  await rotatorAt(db, '2023-03-01', { ...series, retention: { periods: 58 } }).prune();
  expect([await stored(), await count()]).toEqual([1, 59]);
});
