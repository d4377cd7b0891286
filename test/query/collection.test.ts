import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import {
  failCommands,
  freshDatabase,
  insertTimes,
  makeMonths,
  monthsOf,
  REPLICA_SET,
  rotatorAt,
  until,
  utc,
} from '../support/database.js';

/** Four fenced months and the live one, 50 documents each, and a log of the commands sent. */
async function fiveMonths(series = {}) {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  await db.collection('events').createIndexes([{ key: { time: 1 } }, { key: { text: 'text' } }]);
  const documents = Array.from({ length: 250 }, (_, n) => ({
    n,
    user: n % 5,
    text: n % 60 ? 'hay' : `needle${' hay'.repeat(n / 60)}`,
    time: new Date(Date.UTC(2026, 5 + Math.floor(n / 50), 1, n % 50)),
  }));
  await db.collection('events').insertMany(documents.slice(0, 200));
  await rotatorAt(db, '2026-10-20', series).runOnce();
  await db.collection('events').insertMany(documents.slice(200));
  const commands = [];
  db.client.on('commandStarted', ({ command }) => commands.push(command));
  const asked = () =>
    [
      ...new Set(
        commands
          .splice(0)
          .filter((command) => command.collectionUUID)
          .map((command) => command.find ?? command.aggregate),
      ),
    ].sort();
  return { db, events: rotatingCollection(db, 'events'), commands, asked };
}

const numbers = async (cursor) => (await cursor.toArray()).map(({ n }) => n);

test('a cursor starts lazily, locks its options, and frees the server on break', async () => {
  const { db, events, commands } = await fiveMonths();
  const idle = [
    { $currentOp: { idleCursors: true } },
    { $match: { ns: { $regex: `^${db.databaseName}` }, type: 'idleCursor' } },
  ];
  const openCursors = () => db.client.db('admin').aggregate(idle).toArray();
  const cursor = events.find().sort('time').batchSize(5);
  expect(commands).toEqual([]);
  for await (const { n } of cursor) {
    expect(() => cursor.limit(1)).toThrow('already initialized');
    if (n === 1) expect(await openCursors()).not.toEqual([]);
    if (n === 7) break;
  }
  expect(cursor.closed).toBe(true);
  await until(async () => (await openCursors()).length === 0);
  cursor.rewind();
  expect(await cursor.next()).toMatchObject({ n: 0 });
  await cursor.close();
});

test('every form of sort is understood', async () => {
  const { events } = await fiveMonths();
  for (const sort of [
    [{ time: -1 }],
    ['time', 'desc'],
    [['time', -1]],
    [[['time', 'descending']]],
    [new Map([['n', -1]])],
    [{ $natural: -1 }],
  ]) {
    expect(
      await numbers(
        events
          .find()
          .sort(...sort)
          .limit(2),
      ),
    ).toEqual([249, 248]);
  }
  expect(await numbers(events.find({}, { sort: ['user', 'n'], limit: -2 }))).toEqual([0, 5]);
  expect(() => events.find().sort({ time: 2 })).toThrow('sort on time');
});

test('map, stream, forEach, findOne and the counts behave as the driver does', async () => {
  const { events } = await fiveMonths();
  const mapped = () =>
    events
      .find({ user: 0 })
      .sort('time')
      .skip(9)
      .limit(3)
      .map(({ n }) => n)
      .map(String);
  expect(await mapped().stream().toArray()).toEqual(['45', '50', '55']);
  const visited = [];
  await mapped().forEach((n) => visited.push(n) < 2);
  expect(visited).toEqual(['45', '50']);
  expect(await events.findOne({ n: 120 }, { projection: { _id: 0, user: 1 } })).toEqual({
    user: 0,
  });
  expect(await events.findOne({ n: -1 })).toBeNull();
  expect([await events.estimatedDocumentCount(), await events.find({ user: 1 }).count()]).toEqual([
    250, 50,
  ]);
  expect(
    await events
      .aggregate()
      .match({ user: 1 })
      .group({ _id: null, n: { $max: '$n' } })
      .next(),
  ).toEqual({ _id: null, n: 246 });
  expect(
    await numbers(events.find({ n: 3 }, { hint: 'time_1', readPreference: 'secondaryPreferred' })),
  ).toEqual([3]);
});

test('only the collections that can match are asked, and explain says why', async () => {
  const { events, asked } = await fiveMonths();
  const july = { time: { $gte: utc('2026-07-01'), $lt: utc('2026-08-01') } };
  expect(await events.countDocuments(july)).toBe(50);
  expect(asked()).toEqual(['events', 'events-202607']);
  await events.find().sort({ time: -1 }).limit(60).toArray();
  expect(asked()).toEqual(['events', 'events-202609']);
  const { collections } = await events.find(july).explain('queryPlanner');
  expect(collections.filter(({ read }) => read)).toMatchObject([
    { name: 'events-202607', plan: { queryPlanner: {} } },
    { name: 'events' },
  ]);
  expect(collections[0].reason).toContain('is outside');
});

test('an archive with a lenient validator is not fenced, and keeps its settings', async () => {
  const db = freshDatabase();
  await db.createCollection('events-202609', { validator: { n: 1 }, validationAction: 'warn' });
  await makeMonths(db, '2026-09');
  await rotatorAt(db, '2026-10-20').runOnce();
  const [{ options }] = await db.listCollections({ name: 'events-202609' }).toArray();
  expect([options.validator, options.validationAction]).toEqual([{ n: 1 }, 'warn']);
});

test('a text search is ranked across months', async () => {
  const { events } = await fiveMonths();
  const match = { $text: { $search: 'needle' } };
  const score = { $meta: 'textScore' };
  const ranked = [0, 60, 120, 180, 240];
  expect(await numbers(events.aggregate([{ $match: match }, { $sort: { score } }]))).toEqual(
    ranked,
  );
  expect(
    await numbers(
      events.aggregate([{ $match: match }, { $set: { score } }, { $sort: { score: -1 } }]),
    ),
  ).toEqual(ranked);
  expect(
    await events.find(match, { projection: { score }, sort: { score }, limit: 3 }).toArray(),
  ).toMatchObject(ranked.slice(0, 3).map((n) => ({ n, score: expect.any(Number) })));
});

test('a stage that reads the series again sees all of it', async () => {
  const { events } = await fiveMonths();
  const first = (...stages) => events.aggregate([{ $match: { n: 0 } }, ...stages]).next();
  const join = { from: 'events', localField: 'user', foreignField: 'user', as: 'same' };
  expect((await first({ $lookup: join })).same).toHaveLength(50);
  expect((await first({ $lookup: { ...join, pipeline: [{ $count: 'n' }] } })).same).toEqual([
    { n: 50 },
  ]);
  const correlated = {
    from: 'events',
    let: { u: '$user' },
    pipeline: [{ $match: { $expr: { $eq: ['$user', '$$u'] } } }, { $count: 'n' }],
    as: 'same',
  };
  expect((await first({ $lookup: correlated })).same).toEqual([{ n: 50 }]);
  expect(await first({ $unionWith: 'events' }, { $count: 'n' })).toEqual({ n: 251 });
});

test('what cannot be honoured is refused by name', async () => {
  const { events } = await fiveMonths();
  expect(() => events.find({}, { tailable: true })).toThrow('"tailable"');
  await expect(events.find({ at: { $near: [0, 0] } }).toArray()).rejects.toThrow('$near');
  for (const stage of ['$geoNear', '$collStats', '$search']) {
    await expect(events.aggregate([{ [stage]: {} }]).toArray()).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining(stage),
    });
  }
  await expect(events.find({ n: { $nope: 1 } }).toArray()).rejects.toMatchObject({
    name: 'MongoServerError',
  });
});

test('a signal and maxTimeMS end the whole query', async () => {
  const { db, events } = await fiveMonths();
  const stop = new AbortController();
  const cursor = events.find({}, { signal: stop.signal, batchSize: 5 });
  await cursor.next();
  stop.abort(new Error('enough'));
  await expect(cursor.next()).rejects.toThrow('enough');

  // No one command is over the limit, but the many that this cursor needs are.
  await failCommands(db, 'alwaysOn', {
    failCommands: ['getMore'],
    blockConnection: true,
    blockTimeMS: 50,
  });
  await expect(
    events.find({}, { batchSize: 5, maxTimeMS: 400 }).sort('time').toArray(),
  ).rejects.toMatchObject({ code: 50 });
});

test('updates and deletes reach every month, but never take a document out of its period', async () => {
  const { events } = await fiveMonths();
  expect(await events.updateMany({ user: 1 }, [{ $set: { text: null } }])).toMatchObject({
    matchedCount: 50,
    modifiedCount: 50,
  });
  const changingTime = [
    { $set: { time: 1 } },
    { $unset: { time: 1 } },
    { $max: { time: utc('2026-10-01') } },
    { $rename: { n: 'time' } },
    { $currentDate: { time: true } },
    [{ $unset: ['time'] }],
    [{ $replaceWith: { _id: '$_id' } }],
  ];
  for (const update of changingTime)
    await expect(events.updateMany({}, update)).rejects.toThrow('out of the period');
  const later = [{ $set: { time: { $add: ['$time', 1] } } }];
  expect(await events.updateMany({}, later)).toMatchObject({ modifiedCount: 250 });
  await expect(events.deleteMany(undefined)).rejects.toThrow('Give a filter');
  expect(await events.deleteMany({ text: null })).toEqual({ acknowledged: true, deletedCount: 50 });
  expect(await events.countDocuments({ time: { $type: 'date' } })).toBe(200);
});

test('stored results are shared, and never outlive a change or their archive', async () => {
  const { db, events, asked } = await fiveMonths({ appendOnly: true });
  const total = async (match = {}) =>
    (
      await rotatingCollection(db, 'events')
        .aggregate([{ $match: match }, { $group: { _id: 0, sum: { $sum: '$user' } } }])
        .next()
    ).sum;
  expect([await total(), asked().length]).toEqual([500, 5]);
  expect([await total(), asked()]).toEqual([500, ['events']]);
  await events.updateMany({ n: 0 }, { $set: { user: 4 } });
  expect(await total()).toBe(504);
  await db.collection('events-202606').insertOne({ user: 1, time: utc('2026-06-10') });
  expect(await total()).toBe(505);

  // A write to one document spoils only the result of its own archive, in a transaction too.
  const inJune = { n: 0, time: { $lt: utc('2026-07-01') } };
  await events.updateOne(inJune, { $inc: { user: 1 } });
  asked();
  expect([await total(), asked().sort()]).toEqual([506, ['events', 'events-202606']]);
  await db.client.withSession((session) =>
    session.withTransaction(async () => {
      await events.updateOne(inJune, { $inc: { user: 1 } }, { session });
      expect(await total()).toBe(506);
    }),
  );
  expect(await total()).toBe(507);

  const stored = () => db.collection('mongo_rotate.partials').countDocuments();
  await total({
    $expr: { $lt: ['$time', { $dateAdd: { startDate: '$$NOW', unit: 'year', amount: 50 } }] },
  });
  await total({ $sampleRate: 1 });
  expect(await stored()).toBe(4);
  await rotatorAt(db, '2026-10-20', { retention: { periods: 2 } }).prune();
  expect(await stored()).toBe(2);
});

test('a grouping sees the text score of every archive', async () => {
  const { db, events } = await fiveMonths();
  const plain = await db.createCollection('plain');
  await plain.createIndex({ text: 'text' });
  await plain.insertMany(await events.find().toArray());
  const best = (collection) =>
    collection
      .aggregate([
        { $match: { $text: { $search: 'needle' } } },
        { $group: { _id: '$n', score: { $max: { $meta: 'textScore' } } } },
        { $sort: { _id: 1 } },
      ])
      .toArray();
  expect(await best(events)).toEqual(await best(plain));
});

test.each([
  { useBigInt64: true },
  { promoteValues: false },
  { promoteLongs: false },
  { raw: true },
  { readPreference: 'primaryPreferred' },
])('a cursor reads on past its first reply on a client with %j', async (options) => {
  const db = freshDatabase(REPLICA_SET, options);
  await db.collection('events').insertMany(Array.from({ length: 25 }, (_, n) => ({ n })));
  const cursor = rotatingCollection(db, 'events').find({}, { batchSize: 10, comment: 'mine' });
  expect((await cursor.stream().toArray()).map(({ n }) => Number(n))).toEqual([
    ...Array(25).keys(),
  ]);
});

test('a series with no collections is empty', async () => {
  const events = rotatingCollection(freshDatabase(), 'events');
  expect(
    await Promise.all([
      events.countDocuments(),
      events.find().sort({ a: 1 }).toArray(),
      events.distinct('a'),
      events.page(),
    ]),
  ).toEqual([0, [], [], { documents: [] }]);
});

test('a series whose name is a pattern reads only itself', async () => {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2026, 1, 2));
  await insertTimes(db, 'ev.nts(+-202601', '2026-01-15');
  expect(
    await Promise.all(
      ['ev.nts', 'ev.nts(+'].map((name) => rotatingCollection(db, name).countDocuments()),
    ),
  ).toEqual([0, 1]);
});
