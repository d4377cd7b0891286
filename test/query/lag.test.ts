import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { ReadPreference } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import {
  afterTest,
  connect,
  freshDatabase,
  keep,
  rotatorAt,
  until,
  utc,
} from '../support/database.js';
import { startServer } from '../support/processes.js';
import { STRICT } from '../support/sessions.js';
import { sorted } from '../support/values.js';

let server;
beforeAll(async () => {
  const args = ['--wiredTigerCacheSizeGB', '0.25'];
  const rsMembers = ['primary', 'a', 'b'].map((name, position) => ({
    tags: { name },
    priority: position === 0 ? 1 : 0,
    args: [],
  }));
  server = await startServer('replset', { args, rsMembers });
  const db = connect(server.uri);
  const { config } = await db.admin().command({ replSetGetConfig: 1 });
  const settings = { ...config.settings, chainingAllowed: false };
  await db
    .admin()
    .command({ replSetReconfig: { ...config, settings, version: config.version + 1 } });
}, 120_000);
afterAll(() => server?.stop());

const on = (name) => new ReadPreference('secondary', [{ name }]);
const W1 = { writeConcern: { w: 1 } };
const ON_ALL = { writeConcern: { w: 3 } };
const event = (n, day) => ({ n, time: utc(`2026-${day}`) });

/** Until the test ends, or the result is called. */
async function stopReplication(db, ...names) {
  await db.collection('marks').insertOne({}, ON_ALL);
  const set = (name, fields) => db.client.db('admin').command(fields, { readPreference: on(name) });
  const failPoint = 'rsSyncApplyStop';
  for (const name of names) {
    const { count } = await set(name, { configureFailPoint: failPoint, mode: 'alwaysOn' });
    await set(name, { waitForFailPoint: failPoint, timesEntered: count + 1, maxTimeMS: 30_000 });
  }
  const resume = () =>
    Promise.all(names.map((name) => set(name, { configureFailPoint: failPoint, mode: 'off' })));
  afterTest(resume);
  return resume;
}

/** August and September are archives, and the live collection has a late document for September. */
async function makeSeries(series = {}) {
  const db = freshDatabase(server.uri);
  await db.collection('events-202608').insertOne(event(1, '08-15'));
  await db.collection('events-202609').insertOne(event(2, '09-15'));
  await rotatorAt(db, '2026-10-25', series).runOnce();
  await db.collection('events').insertMany([event(3, '09-20'), event(4, '10-15')]);
  return { db, events: rotatingCollection(db, 'events') };
}

async function numbers(documents) {
  const found = [];
  for await (const { n } of documents) found.push(n);
  return sorted(found);
}

const lookup = { from: 'events', localField: 'none', foreignField: 'none', as: 'all' };

/** What each kind of read finds. The time limit turns a wait for replication into a failure. */
async function readEveryWay(events, how) {
  const options = { ...how, maxTimeMS: 10_000 };
  const joined = await events.aggregate([{ $limit: 1 }, { $lookup: lookup }], options).next();
  return [
    await numbers(await events.find({}, options).toArray()),
    await numbers(events.find({}, { ...options, batchSize: 1 })),
    await numbers(events.find({}, options).sort({ time: -1 })),
    await numbers(events.find({}, options).sort({ n: 1 })),
    await numbers(events.aggregate([{ $group: { _id: '$_id', n: { $sum: '$n' } } }], options)),
    await numbers((await events.page({}, options)).documents),
    await numbers(joined.all),
    await events.distinct('n', {}, options),
  ];
}

async function expectReads(events, how, ...allowed) {
  for (const found of await readEveryWay(events, how)) expect(allowed).toContainEqual(found);
}

test('a secondary that lags through a rotation, a refile and a drop answers as of its own time', async () => {
  const { db, events } = await makeSeries();
  const resume = await stopReplication(db, 'a');
  await db.collection('events').insertOne(event(5, '10-26'));
  const before = [1, 2, 3, 4];
  await expectReads(events, { readPreference: on('a') }, before);

  await rotatorAt(db, '2026-11-01', keep(2)).runOnce({ yes: true });
  await db.collection('events').insertOne(event(6, '11-01'));
  const after = [2, 3, 4, 5, 6];
  await expectReads(events, {}, after);
  await expectReads(events, { readPreference: on('b') }, after);
  await expectReads(events, { readPreference: on('a') }, before);
  await expectReads(events, { readPreference: on('a'), readConcern: 'majority' }, before);
  expect(await events.estimatedDocumentCount({ readPreference: on('a') })).toBe(4);
  for (const readPreference of ['secondary', 'secondaryPreferred', 'nearest'])
    await expectReads(events, { readPreference }, before, after);

  const cursor = events.find({ n: { $in: [2, 3, 4] } }, { readPreference: on('a'), batchSize: 1 });
  const first = await cursor.next();
  await resume();
  await db.collection('marks').insertOne({}, ON_ALL);
  expect(await numbers([first, ...(await cursor.toArray())])).toEqual([2, 3, 4]);
  await expectReads(events, { readPreference: on('a') }, after);
});

test('a majority read gives what is committed, without waiting for the rest', async () => {
  const { db, events } = await makeSeries();
  const majority = { readConcern: 'majority' };
  const resume = await stopReplication(db, 'a', 'b');
  await db.collection('events').insertOne(event(5, '10-26'), W1);
  await expectReads(events, majority, [1, 2, 3, 4]);

  await db.createCollection('events-202607', W1);
  const rename = { renameCollection: `${db.databaseName}.events`, ...W1 };
  await db.admin().command({ ...rename, to: `${db.databaseName}.events-202610` });
  await db.collection('events').insertOne(event(6, '11-01'), W1);
  // Before 7.0, the server holds up a majority read of any collection whose rename is not committed.
  if (parseInt((await db.admin().buildInfo()).version) >= 7)
    await expectReads(events, majority, [1, 2, 3, 4]);
  else
    await expect(events.countDocuments({}, { ...majority, maxTimeMS: 200 })).rejects.toMatchObject({
      code: 50,
    });

  // Only waiting can tell what an archive that was renamed by hand has.
  const renameCollection = `${db.databaseName}.events-202608`;
  await db.admin().command({ renameCollection, to: `${renameCollection}-p2`, ...W1 });
  await expect(events.countDocuments({}, { ...majority, maxTimeMS: 200 })).rejects.toMatchObject({
    code: 50,
  });
  await resume();
  await db.collection('marks').insertOne({}, ON_ALL);
  await expectReads(events, majority, [1, 2, 3, 4, 5, 6]);
});

test("a lagging secondary's counts are neither stored nor mixed with stored ones", async () => {
  const { db, events } = await makeSeries({ appendOnly: true });
  const count = (readPreference) =>
    events.countDocuments({}, { readPreference, maxTimeMS: 10_000 });
  await stopReplication(db, 'a');
  await db.collection('events-202608').insertOne(event(5, '08-16'));
  expect([await count(on('a')), await count('primary'), await count(on('a'))]).toEqual([4, 5, 4]);
  const stored = db.collection('mongo_rotate.partials');
  await stored.deleteMany({});
  await until(async () => (await count(on('b'))) === 5 && (await stored.countDocuments()) === 2);
});

test('with no majority, a w: 1 write ends, and others reach every period and keep to their limits', async () => {
  const { db, events } = await makeSeries();
  await stopReplication(db, 'a', 'b');
  const change = { $inc: { edits: 1 } };
  expect(await events.updateMany({}, change, W1)).toMatchObject({ modifiedCount: 4 });
  expect(await events.deleteMany({ n: 1 }, W1)).toMatchObject({ deletedCount: 1 });
  const writeConcern = { w: 'majority', wtimeoutMS: 100 };
  await expect(events.updateMany({}, change, { writeConcern })).rejects.toMatchObject({ code: 64 });
  expect(await events.distinct('edits')).toEqual([2]);
  await expect(events.deleteMany({}, { maxTimeMS: 1000 })).rejects.toMatchObject({ code: 50 });
  expect(await events.countDocuments()).toBe(0);
});

test('time limits cover the wait for a refile, and the write does not happen afterwards', async () => {
  const { db, events } = await makeSeries();
  const state = db.collection('mongo_rotate.state');
  const move = {
    token: 'other',
    kind: 'move',
    owner: 'other',
    until: new Date(Date.now() + 20_000),
  };
  await state.updateOne({}, { $set: { claims: [move] } });
  await expect(events.deleteMany({}, { maxTimeMS: 100 })).rejects.toMatchObject({ code: 50 });
  const writeConcern = { w: 'majority', wtimeoutMS: 100 };
  await expect(events.deleteMany({}, { writeConcern })).rejects.toMatchObject({ code: 'BUSY' });
  await until(async () => (await state.findOne()).claims.length === 1);
  expect(await events.countDocuments()).toBe(4);
});

test.each([[{}], [STRICT]])(
  'in a session, a client with %j reads its writes from a secondary that lags',
  async (client) => {
    const { db: own } = await makeSeries();
    const db = connect(own.uri, client);
    const events = rotatingCollection(db, 'events');
    const resume = await stopReplication(own, 'a');
    await db.client.withSession(async (session) => {
      await events.insertOne(event(5, '10-26'), { session });
      const lagging = { session, readPreference: on('a') };
      await expect(events.countDocuments({}, { ...lagging, maxTimeMS: 200 })).rejects.toMatchObject(
        { code: 50 },
      );
      await rotatorAt(own, '2026-11-01').runOnce();
      const reading = expectReads(events, lagging, [1, 2, 3, 4, 5]);
      await resume();
      await reading;
    });
  },
);

test('a read moves its session on, so that the next does not go back in time', async () => {
  const { db, events } = await makeSeries();
  await stopReplication(db, 'a');
  await db.collection('events').insertOne(event(5, '10-26'));
  for (const read of ['findOne', 'countDocuments', 'page']) {
    await db.client.withSession(async (session) => {
      await events[read]({}, { session });
      const lagging = { session, readPreference: on('a'), maxTimeMS: 100 };
      await expect(db.collection('events').findOne({}, lagging)).rejects.toMatchObject({
        code: 50,
      });
    });
  }
});
