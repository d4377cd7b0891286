import { describe, expect, test } from '@jest/globals';
import { ObjectId } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import {
  connect,
  failCommands,
  freshDatabase,
  names,
  REPLICA_SET,
  rotatorAt,
  STANDALONE,
  until,
  utc,
} from '../support/database.js';
import { repetitions } from '../support/repetitions.js';

const NOW = '2026-10-20';
const BY_HOST = { $group: { _id: '$host', n: { $sum: 1 } } };
const ADD_UP = [{ $set: { n: { $add: ['$n', '$$new.n'] } } }];
const contents = (db, name) => db.collection(name).find().sort({ _id: 1 }).toArray();

/** Nine documents in three periods, and the same in the collection `plain`. */
async function series(server = REPLICA_SET, options = {}) {
  const db = freshDatabase(server);
  const periods = { 'events-202608': '08', 'events-202609': '09', events: '10' };
  for (const [name, month] of Object.entries(periods)) {
    const time = utc(`2026-${month}-15`);
    const documents = ['a', 'A', 'b'].map((host) => ({ _id: month + host, time, host }));
    for (const into of [name, 'plain']) await db.collection(into).insertMany(documents);
  }
  return { db, events: rotatingCollection(connect(db.uri, options), 'events') };
}

describe.each([
  ['a replica set', REPLICA_SET, {}],
  ['a standalone server', STANDALONE, {}],
  ['the Stable API', REPLICA_SET, { serverApi: { version: '1', strict: true } }],
])('with %s', (_, server, options) => {
  test('$out and $merge leave in their target what they would from one collection', async () => {
    const { db, events } = await series(server, options);
    const collation = { locale: 'en', strength: 2 };
    const valid = { $set: { n: 1 } };
    const cases = [
      (to) => [[valid, { $out: to }]],
      (to) => [[{ $match: { host: 'none' } }, { $out: to }]],
      (to) => [[{ $sort: { time: -1, _id: 1 } }, { $limit: 4 }, valid, { $merge: to }]],
      (to) => [
        [BY_HOST, { $merge: { into: to, whenMatched: ADD_UP } }],
        { writeConcern: { w: 1 } },
      ],
      (to) => [
        [
          { $project: { _id: '$host', n: { $literal: 1 } } },
          { $merge: { into: to, whenMatched: ADD_UP } },
        ],
      ],
      (to) => [[{ $sort: { time: -1 } }, { $set: { _id: '$host', n: 1 } }, { $merge: to }]],
      (to) => [[{ $match: { host: 'a' } }, valid, { $out: to }], { collation }],
      (to) => [
        [
          { $set: { n: '$$one' } },
          BY_HOST,
          { $merge: { into: to, whenMatched: [{ $set: { n: '$$one' } }] } },
        ],
        { let: { one: 1 }, readPreference: 'secondaryPreferred' },
      ],
      (to) => [[{ $out: to }], { bypassDocumentValidation: true }],
      // These fail.
      (to) => [[{ $out: to }]],
      (to) => [[{ $set: { _id: '$host', n: 1 } }, { $out: to }]],
      (to) => [[{ $set: { n: { $toInt: '$host' } } }, { $out: to }]],
      (to) => [[BY_HOST, { $merge: { into: to, on: 'n' } }]],
    ];
    const codes = [];
    for (const make of cases) {
      const results = [];
      for (const [source, to] of [
        [events, 'got'],
        [db.collection('plain'), 'wanted'],
      ]) {
        await db.dropCollection(to);
        await db.createCollection(to, { validator: { n: { $type: 'number' } } });
        await db.collection(to).insertOne({ _id: 'a', n: 100 });
        const result = await source
          .aggregate(...make(to))
          .toArray()
          .catch(({ code }) => code);
        results.push([`${make}`, result, await contents(db, to)]);
      }
      expect(results[0]).toEqual(results[1]);
      codes.push(typeof results[0][1] === 'number');
    }
    expect(codes.filter(Boolean)).toHaveLength(4);
    expect((await names(db)).join()).not.toContain('staging');
  });

  test('under rotations and refiles, each $merge adds the whole answer once', async () => {
    const { db, events } = await series(server, options);
    const stop = loop(async () => {
      await db.collection('events').insertOne({ time: utc(NOW) });
      await rotatorAt(db, NOW).rotate({ force: true });
    });
    const late = Array.from({ length: 600 }, (_, n) => ({
      host: 'late',
      time: utc(`2026-0${1 + (n % 6)}-15`),
    }));
    await events.insertMany(late);
    const rounds = repetitions(12, 60);
    const pipeline = [
      { $match: { host: 'late' } },
      BY_HOST,
      { $merge: { into: 'sums', whenMatched: ADD_UP } },
    ];
    for (let round = 0; round < rounds; round++) await events.aggregate(pipeline).toArray();
    expect((await stop()).errors).toEqual([]);
    expect(await contents(db, 'sums')).toEqual([{ _id: 'late', n: 600 * rounds }]);
  });
});

test('an answer that a rotation cut short is not written', async () => {
  const { db, events } = await series(REPLICA_SET, { appName: 'report' });
  await rotatorAt(db, NOW).runOnce();
  const block = { failCommands: ['aggregate'], appName: 'report', blockConnection: true };
  await failCommands(db, { times: 1 }, { ...block, blockTimeMS: 2000 });
  const merging = events
    .aggregate([BY_HOST, { $merge: { into: 'sums', whenMatched: ADD_UP } }])
    .toArray();
  await until(
    async () =>
      (
        await db
          .admin()
          .command({ currentOp: 1, appName: 'report', 'command.aggregate': { $exists: true } })
      ).inprog.length,
  );
  await rotatorAt(db, '2026-11-01').runOnce();
  await merging;
  expect(await contents(db, 'sums')).toEqual(['A', 'a', 'b'].map((_id) => ({ _id, n: 3 })));
});

test('a $merge whose connection breaks is not sent again', async () => {
  const { db } = await series();
  const monitored = connect(db.uri, { appName: 'report', monitorCommands: true });
  const merges = [];
  monitored.client.on(
    'commandStarted',
    ({ command }) => command.pipeline?.at(-1).$merge && merges.push(command),
  );
  await failCommands(
    db,
    { skip: 1 },
    { failCommands: ['aggregate'], appName: 'report', closeConnection: true },
  );
  const cursor = rotatingCollection(monitored, 'events').aggregate([{ $merge: 'copy' }], {
    writeConcern: { w: 1, journal: true },
  });
  await expect(cursor.toArray()).rejects.toMatchObject({ name: 'MongoNetworkError' });
  expect(merges).toMatchObject([{ writeConcern: { w: 1, j: true } }]);
  expect((await names(db)).join()).not.toContain('staging');
});

test('cursor.out() writes at the first read, also to another database, and explain writes nothing', async () => {
  const { db, events } = await series();
  const other = freshDatabase();
  const stale = `mongo_rotate.staging.${ObjectId.createFromTime(Date.now() / 1000 - 90_000)}`;
  const running = `mongo_rotate.staging.${new ObjectId()}`;
  for (const name of [stale, running]) await other.createCollection(name);
  const cursor = events.aggregate().out({ db: other.databaseName, coll: 'events' });
  const { commands } = await cursor.explain('executionStats');
  expect(commands.at(-1).command.pipeline.at(-1)).toHaveProperty('$out');
  expect(await names(other)).toEqual([stale, running]);
  expect(await cursor.next()).toBeNull();
  expect(await contents(other, 'events')).toEqual(await contents(db, 'plain'));
  expect(await names(other)).toEqual(['events', running]);
});

test('a target in the series, among its exports or among the tool’s own is refused by name', async () => {
  const { db, events } = await series();
  const cold = freshDatabase().databaseName;
  await rotatorAt(db, NOW, { exportTo: { database: cold } }).runOnce();
  const before = await names(db);
  const targets = [
    'events',
    'events-202609',
    'events-20250101-p2',
    'events-unfiled',
    'mongo_rotate.state',
  ];
  for (const to of [
    ...targets,
    { db: db.databaseName, coll: 'events' },
    { db: cold, coll: 'events-202601' },
  ]) {
    for (const stage of [{ $out: to }, { $merge: { into: to } }]) {
      await expect(events.aggregate([stage]).toArray()).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringContaining(`"${to.coll ?? to}"`),
      });
    }
  }
  for (const pipeline of [[{ $out: 'x' }, { $limit: 1 }], [{ $out: 1 }], [{ $merge: {} }]])
    await expect(events.aggregate(pipeline).toArray()).rejects.toMatchObject({ code: 'USAGE' });
  await db.client.withSession(async (session) => {
    session.startTransaction();
    const cursor = rotatingCollection(db, 'events').aggregate([{ $out: 'x' }], { session });
    await expect(cursor.toArray()).rejects.toThrow('$out in a transaction');
  });
  expect(await names(db)).toEqual(before);
});
