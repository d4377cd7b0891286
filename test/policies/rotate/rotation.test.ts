import { describe, expect, test } from '@jest/globals';
import { ObjectId } from 'mongodb';
import { createRotator, rotatingCollection } from '../../../src/index.js';
import {
  actions,
  allDocuments,
  counts,
  definitionOf,
  freshDatabase,
  insertTimes,
  makeMonths,
  names,
  rotatorAt,
  TOPOLOGIES,
  utc,
} from '../../support/database.js';

const COLLATION = { locale: 'en', strength: 2 };

async function makeRichCollection(db, options = {}) {
  const events = await db.createCollection('events', {
    validator: { n: { $type: 'number' } },
    ...options,
  });
  await events.createIndexes([
    { key: { time: 1 } },
    { key: { n: 1 }, unique: true },
    { key: { host: 1, time: -1 }, partialFilterExpression: { n: { $gt: 5 } }, name: 'partial' },
    { key: { seen: 1 }, expireAfterSeconds: 3600 },
    { key: { host: 1, message: 'text' }, weights: { message: 3 }, collation: { locale: 'simple' } },
    { key: { 'tags.$**': 1 } },
    { key: { path: 1 }, hidden: true, sparse: true, collation: { locale: 'simple' } },
  ]);
  await events.insertOne({ n: 1, time: utc('2026-10-15') });
  return definitionOf(db, 'events');
}

/** What a crash after the first rename leaves, with writers going on. */
async function renameAndWrite(db, documents) {
  await rotatorAt(db, '2026-10-20').runOnce();
  await db.collection('events').rename('events-202610');
  await db
    .collection('events')
    .insertMany(documents.map((document) => ({ time: utc('2026-11-01'), ...document })));
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test.each([
    [
      'a collation and a compressor',
      {
        collation: COLLATION,
        validationLevel: 'moderate',
        storageEngine: { wiredTiger: { configString: 'block_compressor=zstd' } },
      },
    ],
    ['a clustered index', { clusteredIndex: { key: { _id: 1 }, unique: true } }],
  ])('the fresh collection keeps its indexes, its validator and %s', async (_what, options) => {
    const db = freshDatabase(server);
    const before = await makeRichCollection(db, options);
    await rotatorAt(db, '2026-11-01').rotate({ yes: true });
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1 });
    expect(await definitionOf(db, 'events')).toEqual(before);
  });

  test('a bare collection is completed, without a second rotation or a lost duplicate', async () => {
    const db = freshDatabase(server);
    const before = await makeRichCollection(db);
    await renameAndWrite(db, [{ n: 2, copy: 1 }, { n: 2, copy: 2 }, { n: 3 }, { n: 2, copy: 3 }]);
    const report = await rotatorAt(db, '2026-11-01T00:05:00').runOnce();
    expect(actions(report)).not.toContain('rotate');
    expect(await definitionOf(db, 'events')).toEqual(before);
    expect(await counts(db)).toEqual({ events: 2, 'events-202610': 1, 'events-unfiled': 2 });
    expect(await db.collection('events').findOne({ n: 2 })).toMatchObject({ copy: 1 });
  });

  test('a bare collection that lacks the collation is set aside', async () => {
    const db = freshDatabase(server);
    const before = await makeRichCollection(db, { collation: COLLATION });
    await renameAndWrite(db, [{ n: 2, host: 'A' }]);
    expect(await rotatingCollection(db, 'events').countDocuments({ n: 2 })).toBe(1);
    await rotatorAt(db, '2026-11-01T00:05:00').runOnce();
    expect(await definitionOf(db, 'events')).toEqual(before);
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1, 'events-202611': 1 });
    expect(await rotatingCollection(db, 'events').countDocuments({ host: 'a' })).toBe(1);
  });

  test('three processes at once rotate once', async () => {
    const db = freshDatabase(server);
    await insertTimes(db, 'events', '2026-10-15');
    const reports = await Promise.all([1, 2, 3].map(() => rotatorAt(db, '2026-11-01').runOnce()));
    expect(reports.flatMap(actions).filter((action) => action === 'rotate')).toHaveLength(1);
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1 });
  });

  test('an index build delays a rotation, but no more', async () => {
    const db = freshDatabase(server);
    await insertTimes(db, 'events', '2026-10-15');
    await rotatorAt(db, '2026-10-20').runOnce();
    await db
      .admin()
      .command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode: 'alwaysOn' });
    const building = db.collection('events').createIndex({ host: 1 });
    setTimeout(
      () =>
        db
          .admin()
          .command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode: 'off' }),
      1000,
    );
    await Promise.all([rotatorAt(db, '2026-11-01').runOnce(), building]);
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1 });
    expect(await db.collection('events').indexExists('host_1')).toBe(true);
  });
});

test('a missing collection is created with what the configuration adds', async () => {
  const db = freshDatabase();
  await rotatorAt(db, '2026-10-20', {
    indexes: [{ key: { requestId: 1 }, unique: true }],
    options: { collation: COLLATION },
  }).runOnce();
  expect(await definitionOf(db, 'events')).toMatchObject({
    options: { collation: COLLATION },
    indexes: [
      { name: '_id_' },
      { name: 'requestId_1', unique: true },
      { key: { time: 1, mongo_rotate: 1 } },
    ],
  });
  expect(await names(db)).toEqual(['events']);
});

test('restarts in mid-month rename and drop nothing', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-08');
  await insertTimes(db, 'events', '2026-09-20', '2026-10-15');
  await rotatorAt(db, '2026-10-16', { retention: { periods: 2 } }).runOnce();
  for (const day of ['17', '18', '31']) {
    expect(
      actions(await rotatorAt(db, `2026-10-${day}`, { retention: { periods: 2 } }).runOnce()),
    ).toEqual([]);
  }
  expect(await counts(db)).toEqual({ events: 2, 'events-202608': 1 });
});

test('a first manual rotation does not wait, if last month has no archive', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-09-20', '2026-10-15');
  await rotatorAt(db, '2026-10-16').rotate();
  expect(await counts(db)).toEqual({ events: 0, 'events-202609': 2 });
});

test('a late rotation is named for the month that ended', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  await rotatorAt(db, '2026-10-20').runOnce();
  await insertTimes(db, 'events', '2026-11-02');
  await rotatorAt(db, '2026-11-03').runOnce();
  await insertTimes(db, 'events', '2026-11-20');
  await rotatorAt(db, '2026-12-01').runOnce();
  expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1, 'events-202611': 2 });
});

test('an empty month leaves no archive', async () => {
  const db = freshDatabase();
  await rotatorAt(db, '2026-10-20').runOnce();
  const { series } = await rotatorAt(db, '2026-11-01').runOnce();
  expect(series[0].nextRotation).toEqual(utc('2026-12-01'));
  expect(await names(db)).toEqual(['events']);
});

test('a day with no midnight is rotated once', async () => {
  const db = freshDatabase();
  const rotations = [];
  for (const time of ['03:30:00', '03:59:59', '04:00:00', '04:00:01', '05:00:00']) {
    await insertTimes(db, 'events', `2023-10-01T${time}`);
    const report = await rotatorAt(db, `2023-10-01T${time}`, {
      period: 'day',
      timezone: 'America/Asuncion',
    }).runOnce();
    if (actions(report).includes('rotate')) rotations.push(time);
  }
  expect(rotations).toEqual(['04:00:00']);
  expect(await names(db)).toEqual(['events', 'events-20230930']);
});

test.each(['2026-10-31T23:59:00', '2026-11-01T00:01:00'])(
  "an old script's rename, seen at %s, is not repeated",
  async (seen) => {
    const db = freshDatabase();
    await insertTimes(db, 'events', '2026-10-15');
    await renameAndWrite(db, [{}]);
    expect(actions(await rotatorAt(db, seen).runOnce())).toContain('adopt');
    await rotatorAt(db, '2026-11-01T00:02:00').runOnce();
    expect(await counts(db)).toEqual({ events: 1, 'events-202610': 1 });
  },
);

test('forced and size rotations make parts of the current period', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, '2026-10-20', { maxSize: '2KB' });
  await insertTimes(db, 'events', '2026-10-15');
  await rotator.rotate({ force: true });
  await db.collection('events').insertOne({ time: utc('2026-10-16'), padding: 'x'.repeat(1000) });
  expect(actions(await rotator.runOnce())).toEqual([]);
  await db.collection('events').insertOne({ time: utc('2026-10-17'), padding: 'x'.repeat(1000) });
  await rotator.runOnce();
  await rotator.rotate({ force: true });
  expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1, 'events-202610-p2': 2 });
});

test('the time may be in _id, or in a nested field', async () => {
  const db = freshDatabase();
  const times = ['2026-09-15', '2026-10-15', '2050-01-01'].map(utc);
  await db
    .collection('a')
    .insertMany(times.map((time) => ({ _id: ObjectId.createFromTime(time / 1000) })));
  await db.collection('b').insertMany(times.map((at) => ({ meta: { at } })));
  const collections = { a: { timeField: '_id' }, b: { timeField: 'meta.at' } };
  await createRotator(db, { collections }, { clock: () => utc('2026-11-01') }).runOnce();
  const expected = (name) => ({
    [name]: 0,
    [`${name}-202609`]: 1,
    [`${name}-202610`]: 1,
    [`${name}-unfiled`]: 1,
  });
  expect(await counts(db)).toEqual({ ...expected('a'), ...expected('b') });
});

test('a series that fails does not stop the others', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  await db.createCollection('aView', { viewOn: 'events', pipeline: [] });
  await db.createCollection('metrics', { timeseries: { timeField: 'time' } });
  const rotator = createRotator(
    db,
    { collections: { aView: {}, metrics: {}, events: {} } },
    { clock: () => utc('2026-11-01') },
  );
  await expect(rotator.runOnce()).rejects.toThrow(/aView: .* is a view.*\nmetrics: .* time-series/);
  expect(await names(db)).toContain('events-202610');
  expect((await rotator.status()).series.map(({ error }) => error?.code)).toEqual([
    'UNSUPPORTED',
    'UNSUPPORTED',
    undefined,
  ]);
});

test('a wrong time field is refused with a better one, before anything is touched', async () => {
  const db = freshDatabase();
  await db
    .collection('events')
    .insertOne({ time: 'teatime', meta: { createdAt: utc('2026-10-15') } });
  await expect(rotatorAt(db, '2026-11-01').runOnce()).rejects.toThrow('"meta.createdAt" or "_id"');
  expect(await db.listCollections().toArray()).toHaveLength(1);
});

test('the period changes only on purpose, and the old archives stay in the series', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  await rotatorAt(db, '2026-11-01').runOnce();
  await insertTimes(db, 'events', '2026-11-01T12:00:00');
  const daily = { period: 'day', timezone: 'Europe/Paris', retention: { periods: 5 } };
  await expect(rotatorAt(db, '2026-11-02', daily).runOnce()).rejects.toThrow('--change-calendar');
  await rotatorAt(db, '2026-11-02', daily).rotate({ changeCalendar: true });
  expect(await rotatingCollection(db, 'events').countDocuments()).toBe(2);
  await rotatorAt(db, '2026-11-06', daily).runOnce();
  expect(await counts(db)).toEqual({ events: 0, 'events-20261101': 1 });
});

test('a configured unique index that the documents do not allow is drift, and the next live collection has it', async () => {
  const db = freshDatabase();
  await db.collection('events').insertMany([1, 1].map((n) => ({ n, time: utc('2026-10-15') })));
  const series = { indexes: [{ key: { n: 1 }, unique: true }] };
  expect((await rotatorAt(db, '2026-10-20', series).runOnce()).series[0].attention).toMatchObject([
    { kind: 'drift' },
  ]);
  expect(await counts(db)).toEqual({ events: 2 });
  expect((await rotatorAt(db, '2026-11-01', series).runOnce()).series[0].attention).toMatchObject([
    { kind: 'drift', message: expect.stringContaining('n_1 of events-202610 is not unique') },
  ]);
  expect(await db.collection('events').indexes()).toContainEqual(
    expect.objectContaining({ name: 'n_1', unique: true }),
  );
});

test('a dry run names the steps of the real run, and changes nothing', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-05');
  await insertTimes(db, 'events', '2026-09-15', '2026-10-15');
  const rotator = rotatorAt(db, '2026-11-01', { retention: { periods: 3 } });
  const before = await allDocuments(db);
  const planned = (await rotator.plan()).series[0].steps;
  expect(await allDocuments(db)).toEqual(before);
  expect(await db.listCollections().toArray()).toHaveLength(2);
  expect(planned.map(({ action }) => action)).toEqual(['rotate', 'refile', 'drop']);
  expect((await rotator.runOnce()).series[0].steps).toEqual(
    expect.arrayContaining(planned.map((step) => expect.objectContaining(step))),
  );
});

test('the history is bounded, and a state from a later release is refused', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, '2026-10-20');
  await rotator.runOnce();
  await db.collection('mongo_rotate.state').updateOne({}, { $set: { historyLength: 1000 } });
  await rotator.hold('2026-01');
  expect(await rotator.history()).toMatchObject([
    { action: 'hold', at: utc('2026-10-20'), by: expect.stringContaining(`:${process.pid}`) },
  ]);
  await db.collection('mongo_rotate.state').updateOne({}, { $set: { format: 2 } });
  await expect(rotator.runOnce()).rejects.toMatchObject({ code: 'STATE_FORMAT' });
});

test.each([{ validator: { n: { $nope: 1 } } }, { collation: { locale: 'nowhere' } }])(
  'the options %j are refused long before they are needed',
  async (options) => {
    const db = freshDatabase();
    await insertTimes(db, 'events', '2026-10-15');
    await expect(rotatorAt(db, '2026-10-20', { options }).runOnce()).rejects.toMatchObject({
      code: 'USAGE',
    });
    expect(await db.listCollections().toArray()).toHaveLength(1);
  },
);
