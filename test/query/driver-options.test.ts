import { expect, test } from '@jest/globals';
import { Long } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { failCommands, freshDatabase, names, REPLICA_SET, rotatorAt } from '../support/database.js';

/** The same 240 documents in four collections and in one, and a log of the commands sent. */
async function seriesAndPlain() {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  const documents = Array.from({ length: 240 }, (_, n) => ({
    n,
    ...(n % 3 === 0 && { rare: -n }),
    time: new Date(Date.UTC(2026, 6 + Math.floor(n / 60), 1, n % 60)),
  }));
  for (const name of ['events', 'plain']) {
    await db.collection(name).createIndex({ rare: 1 }, { sparse: true });
    await db.collection(name).insertMany(documents.slice(0, 180));
  }
  await rotatorAt(db, '2026-10-20').runOnce();
  for (const name of ['events', 'plain'])
    await db.collection(name).insertMany(documents.slice(180));
  expect(await names(db)).toHaveLength(5);
  const commands = [];
  db.client.on('commandStarted', ({ command }) => commands.push(command));
  const [events, plain] = [rotatingCollection(db, 'events'), db.collection('plain')];
  return { db, events, plain, commands, id: documents[70]._id };
}

test("the driver's read options and methods give what they give on one collection", async () => {
  const { events, plain, id } = await seriesAndPlain();
  const nulls = Object.fromEntries(
    ['limit', 'skip', 'projection', 'hint', 'collation', 'allowDiskUse', 'session', 'min'].map(
      (name) => [name, null],
    ),
  );
  const harmless = { writeConcern: { w: 1 }, fieldsAsRaw: {} };
  const finds = [
    nulls,
    {
      ...harmless,
      checkKeys: true,
      raw: false,
      unheardOf: 1,
      timeoutMS: 30_000,
      readConcern: 'available',
    },
    { singleBatch: true },
    { singleBatch: true, batchSize: 70, skip: 5 },
    { singleBatch: true, limit: 7 },
    { limit: -70 },
    { limit: -70, batchSize: 3 },
    { batchSize: -4 },
    { noCursorTimeout: true, allowPartialResults: true, batchSize: 50 },
    { hint: 'rare_1' },
    { hint: { rare: 1 }, skip: 2, limit: 30, projection: { rare: 1 } },
  ].flatMap((options) =>
    [{ time: 1 }, { n: -1 }].map((sort) => (c) => c.find({}, { ...options, sort }).toArray()),
  );
  const pushed = [{ $sort: { n: 1 } }, { $group: { _id: 0, all: { $push: '$n' } } }];
  for (const read of [
    ...finds,
    (c) => c.findOne(id),
    (c) => c.findOne({}, { sort: { n: -1 }, skip: 1, batchSize: 5, limit: 9 }),
    (c) => c.aggregate(pushed, { hint: 'rare_1', cursor: { batchSize: 2 }, ...harmless }).toArray(),
    (c) => c.countDocuments({}, { ...nulls, ...harmless, hint: 'rare_1', batchSize: 2 }),
    (c) => c.count({ n: { $gt: 9 } }, { skip: 3 }),
    (c) => c.estimatedDocumentCount({ ...harmless, comment: { a: 1 }, hint: 'none' }),
    (c) => c.distinct('rare', { n: { $lt: 99 } }, { ...nulls, ...harmless, let: { a: 1 } }),
    (c) => c.find().addQueryModifier('$orderby', { n: -1 }).returnKey(false).next(),
    (c) => c.find().addCursorFlag('noCursorTimeout', true).maxAwaitTimeMS(1).sort('n').next(),
    (c) =>
      c
        .find({ n: 1 })
        .map(async ({ n }) => n)
        .toArray(),
    async (c) => [await c.isCapped(), (await c.options()).capped],
  ])
    expect([String(read), await read(events)]).toEqual([String(read), await read(plain)]);
  expect(await events.find({ n: { $gt: 9 } }).count({ limit: 200 })).toBe(200);
});

test('a cursor has the properties of the driver, and says when it has closed', async () => {
  const { events, commands } = await seriesAndPlain();
  const cursor = events.find({}, { readConcern: 'majority', timeout: false, batchSize: 2 });
  expect([String(cursor.namespace), cursor.readConcern.level, cursor.readPreference.mode]).toEqual([
    events.namespace,
    'majority',
    'primary',
  ]);
  let closings = 0;
  cursor.on('close', () => closings++);
  await cursor.next();
  expect(commands.find(({ filter, batchSize }) => filter && batchSize === 2)).toMatchObject({
    noCursorTimeout: true,
  });
  await cursor.close();
  await cursor.close();
  expect([closings, cursor.killed]).toEqual([1, true]);
});

test('explain is an option too, and takes every form of verbosity', async () => {
  const { events } = await seriesAndPlain();
  const explanations = [
    await events.findOne({}, { explain: true }),
    await events.aggregate([{ $set: { a: 1 } }], { explain: 'executionStats' }).next(),
    await events.distinct('n', {}, { explain: true }),
    await events.find().explain({ verbosity: 'executionStats' }),
    await events.find({}, { hint: 'rare_1', sort: { n: 1 } }).explain(true),
  ];
  for (const { collections } of explanations)
    expect(JSON.stringify(collections[0].plan)).toContain('executionStats');
  expect(explanations.at(-1).strategy).toBe('gather, then combine');
});

test('timeoutMS bounds the whole query', async () => {
  const { db, events } = await seriesAndPlain();
  const slow = { failCommands: ['getMore'], blockConnection: true, blockTimeMS: 50 };
  await failCommands(db, 'alwaysOn', slow);
  for (const cursor of [
    events.find({}, { timeoutMS: 200 }),
    rotatingCollection(db, 'events', { timeoutMS: 200 }).find(),
  ]) {
    await expect(cursor.batchSize(2).sort('time').toArray()).rejects.toMatchObject({
      name: 'MongoOperationTimeoutError',
    });
  }
});

test('the options of db.collection() apply to reads and writes in every period', async () => {
  const { db, commands } = await seriesAndPlain();
  const options = {
    readConcern: { level: 'majority' },
    readPreference: 'primaryPreferred',
    writeConcern: { w: 1, journal: true },
    ignoreUndefined: true,
    promoteLongs: false,
  };
  const events = rotatingCollection(db, 'events', { ...options, timeField: 'time' });
  const plain = db.collection('events', options);
  for (const name of ['readConcern', 'readPreference', 'writeConcern', 'bsonOptions', 'hint'])
    expect([name, events[name]]).toEqual([name, plain[name]]);
  expect(events.db).toBe(db);

  await events.insertOne({ n: 0, gone: undefined });
  await events.updateMany({ n: 0 }, { $set: { long: Long.fromNumber(1), gone: undefined } });
  await db.collection('marks').insertOne({}, { writeConcern: { w: 'majority' } });
  const found = await events.find({ n: 0 }, { projection: { _id: 0, long: 1, gone: 1 } }).toArray();
  expect(found).toEqual([{ long: Long.fromNumber(1) }, { long: Long.fromNumber(1) }]);
  expect(commands.find(({ insert }) => insert === 'events').writeConcern).toEqual({
    w: 1,
    j: true,
  });
  expect(commands.findLast(({ find }) => find === 'events-202607').readConcern.level).toBe(
    'majority',
  );
  expect(() => rotatingCollection(db, 'events', { timefield: 'at' })).toThrow('"timefield"');
});

test('what cannot hold is refused by name', async () => {
  const db = freshDatabase();
  const events = rotatingCollection(db, 'events');
  for (const name of ['tailable', 'min', 'max', 'returnKey', 'showRecordId', 'raw', 'dbName'])
    await expect(events.findOne({}, { [name]: true })).rejects.toThrow(`"${name}"`);
  expect(() => events.find().addCursorFlag('tailable', true)).toThrow('"tailable"');
  expect(() => events.find().min({ n: 1 })).toThrow('"min"');
  await expect(events.page({}, { skip: 1 })).rejects.toThrow('"skip"');
  await expect(events.findOne({}, { readConcern: 'linearizable' })).rejects.toThrow('linearizable');
  for (const method of ['drop', 'rename'])
    await expect(events[method]()).rejects.toThrow(`${method}()`);
});

test('a client or a transaction with timeoutMS reads past the first reply', async () => {
  const timeout = { timeoutMS: 30_000 };
  for (const client of [timeout, {}]) {
    const db = freshDatabase(REPLICA_SET, client);
    await db.collection('events').insertMany([{}, {}, {}]);
    const read = (session = undefined) =>
      rotatingCollection(db, 'events').find({}, { session, batchSize: 1, limit: 9 }).toArray();
    expect(await read()).toHaveLength(3);
    expect(
      await db.client.withSession((session) => session.withTransaction(read, timeout)),
    ).toHaveLength(3);
  }
});
