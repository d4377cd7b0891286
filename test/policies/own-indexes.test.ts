import { expect, test } from '@jest/globals';
import { keepLastCollection } from '../../src/index.js';
import {
  actions,
  attention,
  controlTtlMonitor,
  freshDatabase,
  insertTimes,
  rotatorAt,
  rotatorOf,
} from '../support/database.js';
import { daysAgo } from '../support/values.js';

const indexNames = async (collection) =>
  (await collection.indexes())
    .map(({ name }) => name)
    .slice(1)
    .sort();
const OWN = 'time_1_mongo_rotate_1';
const PARTIAL_TTL = { expireAfterSeconds: 60, partialFilterExpression: { debug: true } };

test.each([
  ['another name', { name: 'by_time' }, ['by_time']],
  ['a partial TTL', PARTIAL_TTL, ['time_1', OWN]],
  ['sparse', { sparse: true }, ['time_1', OWN]],
])(
  "the application's time index with %s can be made again after each rotation",
  async (_name, options, expected) => {
    const db = freshDatabase();
    const events = db.collection('events');
    await events.createIndex({ time: 1 }, options);
    for (const now of ['2026-08-10', '2026-09-10', '2026-10-10']) {
      expect(attention(await rotatorAt(db, now).runOnce())).toEqual([]);
      expect(await indexNames(events)).toEqual(expected);
      await events.createIndex({ time: 1 }, options);
      await insertTimes(db, 'events', now);
    }
  },
);

test.each([{}, { name: 'by_time' }, { expireAfterSeconds: 2e9 }])(
  "the application may make its time index with %j after the tool's, which then goes at the next rotation",
  async (options) => {
    const db = freshDatabase();
    const events = db.collection('events');
    await insertTimes(db, 'events', '2026-09-10');
    await rotatorAt(db, '2026-09-10').runOnce();
    expect(await indexNames(events)).toEqual([OWN]);
    const name = await events.createIndex({ time: 1 }, options);
    expect(attention(await rotatorAt(db, '2026-10-10').runOnce())).toEqual([]);
    expect(await indexNames(events)).toEqual([name]);
  },
);

test("beside the application's partial index, reads by time and the TTL have an index that works", async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  const collection = db.collection('c');
  await collection.createIndex({ time: 1 }, PARTIAL_TTL);
  await collection.insertMany([{ time: daysAgo(3) }, { time: daysAgo(1) }]);
  await rotatorOf(db, { policy: 'ttl', expireAfter: '2d' }).prune({ yes: true });
  const { queryPlanner } = await collection
    .find({ time: { $gt: daysAgo(2) } })
    .sort({ time: -1 })
    .explain();
  const plan = JSON.stringify(queryPlanner.winningPlan);
  expect([plan.includes('time_2'), plan.includes('SORT')]).toEqual([true, false]);
  await expire();
  expect(await collection.countDocuments()).toBe(1);
});

test('a time index that the configuration names is the only one', async () => {
  const db = freshDatabase();
  await rotatorAt(db, '2026-10-10', { indexes: [{ key: { time: 1 }, name: 'by_time' }] }).runOnce();
  await db.collection('events').createIndex({ time: 1 }, { name: 'by_time' });
  expect(await indexNames(db.collection('events'))).toEqual(['by_time']);
});

test('a plain and a unique index on one key are both inherited', async () => {
  const db = freshDatabase();
  const indexes = [{ key: { time: 1 } }, { key: { time: 1 }, name: 'once', unique: true }];
  await db.collection('events-202609').createIndexes(indexes);
  await insertTimes(db, 'events-202609', '2026-09-15');
  await rotatorAt(db, '2026-10-10').runOnce();
  expect(await indexNames(db.collection('events'))).toEqual(['once', 'time_1']);
  await db.collection('events').createIndexes(indexes);
});

test("the ttl policy leaves the application's partial TTL index as it is", async () => {
  const db = freshDatabase();
  const collection = db.collection('c');
  await collection.createIndex({ time: 1 }, PARTIAL_TTL);
  for (const expireAfter of ['1d', '2d'])
    await rotatorOf(db, { policy: 'ttl', expireAfter }).runOnce();
  await collection.createIndex({ time: 1 }, PARTIAL_TTL);
  expect((await collection.indexes()).slice(2)).toEqual([
    { v: 2, key: { time: 2 }, name: 'time_2', expireAfterSeconds: 172_800 },
  ]);
});

test('keepLast works beside a partial index that has the name of its own', async () => {
  const db = freshDatabase();
  await db
    .collection('c')
    .createIndex({ user: 1, time: -1, _id: -1 }, { partialFilterExpression: { debug: true } });
  const rotator = rotatorOf(db, { policy: 'keepLast', by: 'user', keep: 1, timeField: 'time' });
  expect(attention(await rotator.runOnce())).toEqual([]);
  await keepLastCollection(db, 'c').insertOne({ user: 1, time: new Date() });
  expect(actions(await rotator.runOnce())).toEqual([]);
  expect(await indexNames(db.collection('c'))).toEqual([
    'user_1_time_-1__id_-1',
    'user_2_time_-2__id_-2',
  ]);
});

test.each([
  ['few documents have', daysAgo(12), 300],
  ['is an array of dates', [daysAgo(1), daysAgo(12)], 300],
])('a ttl on a field that %s is accepted', async (_name, finished, undated) => {
  const db = freshDatabase();
  await controlTtlMonitor(db);
  const unfinished = Array.from({ length: undated }, (_, n) => ({
    created: new Date(),
    ...(n % 2 && { finished: null }),
  }));
  await db.collection('c').insertMany([...unfinished, { finished }]);
  const rotator = rotatorOf(db, { policy: 'ttl', timeField: 'finished', expireAfter: '5d' });
  expect(attention(await rotator.runOnce())[0].message).toContain('delete 1 document');
  await rotator.prune({ yes: true });
  const { ttl } = (await rotator.status()).series[0];
  expect([Math.round(ttl.lagSeconds / 86_400), ttl.undated]).toEqual([7, undated]);
});

test('a ttl on a field that is never a date is refused', async () => {
  const db = freshDatabase();
  await db.collection('c').insertMany([{ finished: 'today' }, { finished: ['today'] }, {}]);
  const { series } = await rotatorOf(db, {
    policy: 'ttl',
    timeField: 'finished',
    expireAfter: '5d',
  }).check();
  expect(series[0].error).toMatchObject({
    code: 'CONFIG',
    message: expect.stringContaining('never a Date'),
  });
});
