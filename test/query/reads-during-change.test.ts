import { describe, expect, test } from '@jest/globals';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  connect,
  failCommands,
  freshDatabase,
  insertTimes,
  makeMonths,
  rotationsIn,
  rotatorAt,
  TOPOLOGIES,
  until,
  utc,
} from '../support/database.js';
import { startScript } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { range, sorted } from '../support/values.js';

/** Three months, shuffled, with many ties. */
const documents = (count) =>
  range(count).map((n) => ({
    n,
    k: n % 7,
    time: new Date(Date.UTC(2026, 7 + (n % 3), 1 + ((n * 7) % 20))),
  }));

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test.each([
    ['no sort', (series) => series.find({}, { batchSize: 20 })],
    [
      'no sort and no keys',
      (series) =>
        series.find({ k: { $gte: 0 } }, { batchSize: 20, projection: { _id: 0, time: 0 } }),
    ],
    [
      'time order',
      (series) => series.find({}, { batchSize: 20 }).sort('time').project({ n: 1, _id: 0 }),
    ],
    ['reverse time order', (series) => series.find({}, { batchSize: 20 }).sort('time', -1)],
    ['another order', (series) => series.find({}, { batchSize: 20 }).sort({ k: 1 })],
    [
      'a pipeline',
      (series) => series.aggregate([{ $match: {} }, { $project: { n: 1 } }], { batchSize: 20 }),
    ],
  ])(
    'a slow cursor with %s gives each document once, through a rotation and a refile',
    async (_how, open) => {
      const db = freshDatabase(server);
      await db.collection('events').insertMany(documents(600));
      await rotatorAt(db, '2026-10-25').runOnce();
      const seen = [];
      for await (const { n } of open(rotatingCollection(db, 'events'))) {
        seen.push(n);
        if (seen.length === 50) await rotatorAt(db, '2026-11-01', { refileLimit: 0 }).runOnce();
        if (seen.length === 250) await rotatorAt(db, '2026-11-01').refile();
      }
      expect(sorted(seen)).toEqual(range(600));
    },
  );

  test('counts and cursors are exact under writers and a loop of rotations', async () => {
    const db = freshDatabase(server);
    await db
      .collection('events')
      .insertMany(range(3000).map((n) => ({ old: n, time: new Date() })));
    await createRotator(db, { collections: { events: {} } }).runOnce();
    const series = rotatingCollection(db, 'events');
    const cursor = series.find({ old: { $exists: true } }, { batchSize: 10 });
    const seen = [(await cursor.next()).old];
    const writers = await startScript('writers', { uri: db.uri, writers: 4, pauseMs: 10 });
    const rotating = await startScript('maintainer', {
      uri: db.uri,
      method: 'rotate',
      options: { force: true },
    });
    for await (const { old } of cursor) {
      if (seen.push(old) % repetitions(100, 25) !== 0) continue;
      // However slow the rotations are, the cursor lives through six of them.
      do expect(await series.countDocuments({ old: { $exists: true } })).toBe(3000);
      while ((await rotationsIn(db)) < seen.length / 500);
      expect(
        await series
          .aggregate([{ $match: { old: { $lt: 500 } } }, { $facet: { all: [{ $count: 'n' }] } }])
          .next(),
      ).toEqual({ all: [{ n: 500 }] });
    }
    expect(sorted(seen)).toEqual(range(3000));

    for (let round = 1; round <= 10; round++) {
      expect(
        await series.updateMany({ old: { $exists: true } }, { $inc: { edits: 1 } }),
      ).toMatchObject({ matchedCount: 3000 });
    }
    expect(await series.distinct('edits')).toEqual([10]);
    const [{ acknowledged }, steps] = await Promise.all([writers.stop(), rotating.stop()]);
    expect(await series.countDocuments()).toBe(3000 + acknowledged.length);
    expect(steps.filter((action) => action === 'rotate').length).toBeGreaterThan(5);
  });

  test('reads and updates are right during a long refile', async () => {
    const db = freshDatabase(server);
    await db.collection('events').insertMany(documents(30_000));
    await rotatorAt(db, '2026-11-01', { refileLimit: 0 }).runOnce();
    const series = rotatingCollection(db, 'events');
    let isRefiling = true;
    const refile = rotatorAt(db, '2026-11-01')
      .refile({ rate: 6000 })
      .finally(() => (isRefiling = false));
    let rounds = 0;
    for (; isRefiling; rounds++) {
      expect(await series.countDocuments({ k: { $gte: 0 } })).toBe(30_000);
      await series.updateMany({ n: { $lt: 300 } }, { $inc: { edits: 1 } });
    }
    await refile;
    expect(rounds).toBeGreaterThan(2);
    expect(await series.countDocuments({ edits: rounds })).toBe(300);
  });
});

test('a cursor that cannot resume fails with a retryable error', async () => {
  const db = freshDatabase();
  await db.collection('events').insertMany(documents(600));
  const cursor = rotatingCollection(db, 'events').aggregate([{ $set: { a: 1 } }], {
    batchSize: 20,
  });
  await cursor.next();
  await rotatorAt(db, '2026-11-01').runOnce();
  await expect(cursor.toArray()).rejects.toMatchObject({ code: 'LAYOUT_CHANGED', retryable: true });
});

test.each([
  ['StaleChunkHistory', 250],
  ['MigrationConflict', 272],
])(
  'a read starts over after %s, which mongos gives for an old snapshot',
  async (_name, errorCode) => {
    const db = freshDatabase();
    await makeMonths(db, '2026-08', '2026-09');
    const appName = 'unlucky';
    await failCommands(db, { times: 1 }, { appName, failCommands: ['aggregate'], errorCode });
    const series = rotatingCollection(connect(db.uri, { appName }), 'events');
    expect(await series.countDocuments({ time: { $exists: true } })).toBe(2);
  },
);

test('what is added, dropped or unfenced by hand is noticed at once', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-08', '2026-09');
  await rotatorAt(db, '2026-10-25').runOnce();
  const series = rotatingCollection(db, 'events');
  const inMay = { time: { $gte: utc('2026-05-01'), $lt: utc('2026-06-01') } };
  expect(await series.countDocuments()).toBe(2);
  await makeMonths(db, '2026-05');
  expect(await series.countDocuments(inMay)).toBe(1);
  await db.command({ collMod: 'events-202609', validationLevel: 'off' });
  await insertTimes(db, 'events-202609', '2026-05-20');
  expect(await series.find(inMay).toArray()).toHaveLength(2);
  await db.collection('events-202608').drop();
  expect(await series.find().sort({ k: 1 }).toArray()).toHaveLength(3);
});

test('pages of ten keep their size across months, ties and a rotation', async () => {
  const db = freshDatabase();
  await db.collection('events').insertMany(documents(95));
  const series = rotatingCollection(db, 'events');
  const pages = [await series.page({}, { sort: { time: -1 }, limit: 10 })];
  await rotatorAt(db, '2026-11-01').runOnce();
  while (pages.at(-1).next)
    pages.push(await series.page({}, { sort: { time: -1 }, limit: 10, after: pages.at(-1).next }));
  expect(pages.map((page) => page.documents.length)).toEqual([...Array(9).fill(10), 5]);
  expect(sorted(pages.flatMap((page) => page.documents.map(({ n }) => n)))).toEqual(range(95));
  await expect(series.page({}, { sort: { time: 1 }, after: pages[0].next })).rejects.toMatchObject({
    code: 'USAGE',
  });
});

test('a watcher gets every insert once across rotations, and can resume', async () => {
  const db = freshDatabase();
  await rotatorAt(db, '2026-10-25').runOnce();
  const series = rotatingCollection(db, 'events');
  const stream = series.watch([], { maxAwaitTimeMS: 20 });
  await stream.tryNext();
  for (const document of documents(6)) {
    await series.insertOne(document);
    await rotatorAt(db, '2026-10-25').rotate({ force: true });
  }
  await series.insertOne({ n: 6, time: new Date() });
  const events = [];
  await until(async () => events.push(await stream.next()) === 7);
  await stream.close();
  expect(events.map(({ fullDocument }) => fullDocument.n)).toEqual(range(7));

  const resumed = series.watch([], { resumeAfter: events[2]._id });
  expect((await resumed.next()).fullDocument.n).toBe(3);
  await resumed.close();
  expect(() => series.watch([], { fullDocument: 'updateLookup' })).toThrow('updateLookup');
});

test('the view follows every change, and goes when it is no longer configured', async () => {
  const db = freshDatabase();
  await db.collection('events').insertMany(documents(90));
  const viewed = () => db.collection('all').countDocuments();
  await rotatorAt(db, '2026-11-01', { view: 'all' }).runOnce();
  expect(await viewed()).toBe(90);
  await rotatorAt(db, '2026-11-01', { view: 'all', retention: { periods: 2 } }).prune();
  expect(await viewed()).toBe(60);
  await rotatorAt(db, '2026-11-01').runOnce();
  expect(await db.listCollections({ name: 'all' }).toArray()).toEqual([]);

  await insertTimes(db, 'mine', '2026-01-01');
  await expect(rotatorAt(db, '2026-11-01', { view: 'mine' }).runOnce()).rejects.toThrow(
    'name is in use',
  );
  expect(await db.collection('mine').countDocuments()).toBe(1);
});
