import { expect, test } from '@jest/globals';
import { keepLastCollection, rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  connect,
  freshDatabase,
  insertTimes,
  makeMonths,
  monthsOf,
  names,
  REPLICA_SET,
  rotationsIn,
  rotatorAt,
  STANDALONE,
} from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { generator } from '../support/generate.js';
import { repetitions } from '../support/repetitions.js';
import { STRICT } from '../support/sessions.js';

const NOW = '2026-08-20';
const QUERIES = repetitions(24, 200);

test.each([
  ['months', { seed: 41 }],
  ['bundles of weeks, on a standalone server', { seed: 42, period: 'week', server: STANDALONE }],
  ['months read at majority', { seed: 43, client: { readConcernLevel: 'majority' } }],
])('under serverApi.strict, %s answer as one collection', async (_name, settings) => {
  const { seed, period, server = REPLICA_SET, client } = settings;
  const db = freshDatabase(server);
  const make = generator(SEEDED.seed * 1000 + seed);
  const plain = await scatter(db, make, 'time', {}, period);
  await rotatorAt(db, NOW, { period, appendOnly: true }).runOnce();
  const series = rotatingCollection(connect(db.uri, { ...STRICT, ...client }), 'events');
  expect(await compareQueries(series, plain, make, QUERIES)).toBeGreaterThan(QUERIES / 3);
  expect(await series.estimatedDocumentCount()).toBe(300);
  expect((await series.find().explain('queryPlanner')).collections[0].plan).toBeDefined();
});

test('the answers are the same during rotations and refiles', async () => {
  const db = freshDatabase();
  const make = generator(SEEDED.seed);
  const plain = await scatter(db, make, 'time');
  const rotator = rotatorAt(db, NOW);
  const stop = loop(() => rotator.rotate({ force: true }));
  const series = rotatingCollection(connect(db.uri, STRICT), 'events');
  for (let n = 300; (await rotationsIn(db)) <= repetitions(4, 15); n++) {
    const document = make.document(n);
    await Promise.all([db.collection('events').insertOne(document), plain.insertOne(document)]);
    await compareQueries(series, plain, make, 4);
  }
  expect((await stop()).errors).toEqual([]);
}, 300_000);

test.each([[{}], [{ time: 1 }]])('a cursor sorted by %j outlives a rotation', async (sort) => {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2025, 1, 12));
  const rotator = rotatorAt(db, NOW);
  await rotator.runOnce();
  await insertTimes(db, 'events', '2026-08-01');
  const found = [];
  const series = rotatingCollection(connect(db.uri, STRICT), 'events');
  for await (const { _id } of series.find({}, { sort, batchSize: 1 })) {
    if (found.push(String(_id)) !== 2) continue;
    await rotator.rotate({ force: true });
    await db.collection('events-202511').rename('events-202511-p2');
  }
  expect([found.length, new Set(found).size]).toEqual([13, 13]);
});

test('distinct finds what the command finds, though the Stable API lacks it', async () => {
  const db = freshDatabase();
  const values = [
    null,
    [],
    [null],
    [[1, 2], 3],
    { b: [4, [5]], 0: 6 },
    [{ b: 7 }, { b: { c: 8 } }, [{ b: 9 }], { 0: 10 }, { b: [] }],
    { b: null },
  ];
  const series = rotatingCollection(connect(db.uri, STRICT), 'events');
  const events = db.collection('events');
  await events.insertMany([{}, ...values.map((a, n) => ({ a, n }))]);
  for (const key of ['a', 'a.b', 'a.b.c', 'a.0', 'a.0.b', 'a.2.0.b', 'a.b.1', 'none'])
    for (const filter of [{}, { n: 1 }, { n: 2 }])
      expect([key, new Set(await series.distinct(key, filter))]).toEqual([
        key,
        new Set(await events.distinct(key, filter)),
      ]);
});

test('maintenance is refused, and says what to change', async () => {
  const own = freshDatabase();
  const db = connect(own.uri, STRICT);
  await expect(rotatorAt(db, NOW).runOnce()).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringContaining('without "strict"'),
  });
  expect(await names(own)).toEqual([]);
  const recent = keepLastCollection(db, 'recent', { by: 'user', keep: 2 });
  for (let n = 0; n < 5; n++) await recent.insertOne({ user: 1, n, time: new Date(n) });
  expect(await recent.latest(1)).toMatchObject([{ n: 4 }, { n: 3 }]);
});
