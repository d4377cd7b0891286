import { expect, test } from '@jest/globals';
import { keepLastCollection } from '../../src/index.js';
import {
  actions,
  afterTest,
  connect,
  definitionOf,
  failCommands,
  freshDatabase,
  rotatorOf,
} from '../support/database.js';
import { daysAgo } from '../support/values.js';

const waitsFor = (documents) => ({
  series: [
    {
      attention: [
        { kind: 'paused', message: expect.stringContaining(`delete ${documents} document`) },
      ],
    },
  ],
});

test('ttl makes its index, changes it in place, and asks before it deletes at once', async () => {
  const db = freshDatabase();
  await db.admin().command({ setParameter: 1, ttlMonitorEnabled: false });
  afterTest(() => db.admin().command({ setParameter: 1, ttlMonitorEnabled: true }));
  const ttl = (expireAfter) => rotatorOf(db, { policy: 'ttl', timeField: 'at', expireAfter });
  const expiry = async () => (await db.collection('c').indexes())[1].expireAfterSeconds / 86_400;
  await ttl('30d').runOnce();
  expect(await expiry()).toBe(30);

  await db
    .collection('c')
    .insertMany([{ at: daysAgo(1) }, { at: daysAgo(10) }, { at: daysAgo(12) }, { at: 'soon' }]);
  await ttl('20d').runOnce();
  expect(await ttl('5d').runOnce()).toMatchObject(waitsFor(2));
  expect(await expiry()).toBe(20);
  await ttl('5d').prune({ yes: true });
  expect(await expiry()).toBe(5);
  const { ttl: status } = (await ttl('5d').status()).series[0];
  expect([Math.round(status.lagSeconds / 86_400), status.undated]).toEqual([7, 1]);
  expect((await ttl('5d').history()).map(({ action }) => action)).toEqual([
    'create',
    'expire',
    'expire',
    'expire',
  ]);
});

test('ttl takes over a plain index', async () => {
  const db = freshDatabase();
  await db.collection('c').createIndex({ time: -1 }, { name: 'mine' });
  await db.collection('c').insertOne({ time: daysAgo(3) });
  expect(await rotatorOf(db, { policy: 'ttl', expireAfter: '1d' }).runOnce()).toMatchObject(
    waitsFor(1),
  );
  await rotatorOf(db, { policy: 'ttl', expireAfter: '1w' }).runOnce();
  expect((await db.collection('c').indexes()).slice(1)).toMatchObject([
    { name: 'mine', expireAfterSeconds: 604_800 },
  ]);
});

test('capped is created, and resized in place', async () => {
  const db = freshDatabase();
  const capped = (limits) => rotatorOf(db, { policy: 'capped', ...limits });
  await capped({ size: '1MB', max: 50 }).runOnce();
  await db.collection('c').insertMany(Array.from({ length: 60 }, () => ({})));
  expect(await capped({ size: '1MB', max: 10 }).runOnce()).toMatchObject(waitsFor(40));
  expect(actions(await capped({ size: 2_000_001 }).runOnce())).toEqual(['resize']);
  expect(actions(await capped({ size: 2_000_001 }).runOnce())).toEqual([]);
  await db.collection('c').insertOne({});
  expect(await db.collection('c').countDocuments()).toBe(51);
});

test('the largest max is not set again at every pass', async () => {
  const rotator = rotatorOf(freshDatabase(), { policy: 'capped', size: '1MB', max: 2 ** 31 - 1 });
  expect(actions(await rotator.runOnce())).toEqual(['create']);
  expect(actions(await rotator.runOnce())).toEqual([]);
});

test('a conversion to capped gets its indexes back, even after a failure in between', async () => {
  const db = freshDatabase();
  const collection = await db.createCollection('c', {
    validator: { n: { $gte: 0 } },
    collation: { locale: 'fr' },
  });
  await collection.createIndexes([
    { key: { n: 1 }, unique: true },
    { key: { text: 1 }, sparse: true },
  ]);
  await collection.insertMany(
    Array.from({ length: 100 }, (_, n) => ({ n, text: 'x'.repeat(1000) })),
  );
  const before = await definitionOf(db, 'c');
  const rotator = rotatorOf(db, { policy: 'capped', size: '50KB', max: 70 });
  expect(await rotator.runOnce()).toMatchObject(waitsFor(51));
  const stopFailing = await failCommands(db, 'alwaysOn', {
    failCommands: ['createIndexes'],
    errorCode: 8,
  });
  await expect(rotator.prune({ yes: true })).rejects.toThrow();
  await stopFailing();
  await rotator.runOnce();
  expect(await definitionOf(db, 'c')).toEqual({
    ...before,
    options: { ...before.options, capped: true, size: 51_200, max: 70 },
  });
  expect(await collection.findOne({ n: 99 })).not.toBeNull();
});

test('keepLast asks before it takes over or tightens, and then trims by itself', async () => {
  const db = freshDatabase();
  const keeping = (keep) =>
    rotatorOf(db, { policy: 'keepLast', by: 'client', keep, timeField: 'at' });
  const insert = (client, count) =>
    db
      .collection('c')
      .insertMany(Array.from({ length: count }, (_, n) => ({ client, n, at: daysAgo(n) })));
  await Promise.all([
    insert('a', 2500),
    insert({ $gt: '' }, 6),
    insert('b', 2),
    insert(null, 9),
    insert(['a', 'b'], 1),
  ]);
  expect(await keeping(5).runOnce()).toMatchObject(waitsFor('2,496'));
  await keeping(5).prune({ yes: true });
  const recent = keepLastCollection(db, 'c');
  expect((await recent.latest({ $gt: '' })).map(({ n }) => n)).toEqual([0, 1, 2, 3, 4]);
  expect(await db.collection('c').countDocuments()).toBe(5 + 5 + 2 + 9 + 1);

  await insert('c', 8);
  expect((await keeping(5).status()).series[0].surplus).toEqual({ keys: 1, documents: 3 });
  expect(actions(await keeping(5).runOnce())).toEqual(['trim']);
  expect(await keeping(4).runOnce()).toMatchObject(waitsFor(3));
});

test('32 writers on one key, with tied times, never lose one of the newest', async () => {
  const db = freshDatabase();
  const rule = { by: 'client', keep: 20, timeField: 'at' };
  const inserted = [];
  async function write(writer) {
    const recent = keepLastCollection(connect(db.uri, { w: 1 }), 'c', rule);
    for (let n = 0; n < 100; n++) {
      const document = {
        _id: ((n * 37) % 100) * 32 + writer,
        client: 'one',
        at: new Date((n * 7 + writer) % 5),
      };
      await recent.insertOne(document);
      inserted.push(document);
    }
  }
  await Promise.all(Array.from({ length: 32 }, (_, writer) => write(writer)));
  const newest = inserted.sort((a, b) => b.at - a.at || b._id - a._id).slice(0, 20);
  expect(await keepLastCollection(db, 'c', rule).latest('one')).toEqual(newest);
  expect(await db.collection('c').countDocuments()).toBeLessThan(1200);
});

test("trimming a key reads only that key's documents", async () => {
  const db = freshDatabase();
  await db
    .collection('c')
    .insertMany(Array.from({ length: 5000 }, (_, client) => ({ client, time: new Date() })));
  const recent = keepLastCollection(db, 'c', { by: 'client', keep: 3 });
  await recent.insertOne({ client: 'busy', time: new Date() });
  await db.command({ profile: 2 });
  for (let n = 0; n < 1000; n++)
    await recent.insertOne({ client: 'busy', time: new Date() }, { writeConcern: { w: 1 } });
  await db.command({ profile: 0 });
  const [costliest] = await db
    .collection('system.profile')
    .find({ op: { $ne: 'insert' } })
    .sort({ keysExamined: -1 })
    .toArray();
  expect(costliest.keysExamined).toBeLessThan(2500);
  expect(
    await db
      .collection('system.profile')
      .countDocuments({ planSummary: 'COLLSCAN', ns: `${db.databaseName}.c` }),
  ).toBe(0);
});
