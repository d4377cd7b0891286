import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Double, MongoServerError } from 'mongodb';
import { randomUUID } from 'node:crypto';
import { rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  actions,
  afterTest,
  connect,
  controlTtlMonitor,
  counts,
  definitionOf,
  failCommands,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  monthsOf,
  names,
  REPLICA_SET,
  rotatorAt,
  scratchFolder,
  STANDALONE,
  until,
  utc,
} from '../support/database.js';
import { repetitions } from '../support/repetitions.js';

const NOW = '2026-10-20';
const STRICT = { serverApi: { version: '1', strict: true } };
const outcome = (promise) =>
  promise.catch(({ name, code, codeName }) => ({ name, code, codeName }));

/** August, September and a live October. */
async function series(server = REPLICA_SET, options = {}) {
  const db = freshDatabase(server);
  await makeMonths(db, '2026-08', '2026-09');
  await insertTimes(db, 'events', '2026-10-15');
  return { db, events: rotatingCollection(connect(db.uri, options), 'events') };
}

/** The collections that have the index. */
async function having(db, index) {
  const all = await names(db);
  const has = await Promise.all(all.map((name) => db.collection(name).indexExists(index)));
  return all.filter((_, position) => has[position]);
}

const indexOn = async (db, collection, index) =>
  (await db.collection(collection).indexes()).find(({ name }) => name === index);

/** Starts work on a client of its own, and resolves once its first such command is being held for a second. */
async function stall(db, command, start) {
  const appName = randomUUID();
  const own = connect(db.uri, { appName, monitorCommands: true });
  const block = { failCommands: [command], appName, blockConnection: true, blockTimeMS: 1000 };
  await failCommands(db, { times: 1 }, block);
  const sent = new Set();
  own.client.on('commandStarted', ({ commandName }) => sent.add(commandName));
  const running = start(own);
  running.catch(() => {});
  await until(() => sent.has(command));
  return { running };
}

describe.each([
  ['a replica set', REPLICA_SET, {}],
  ['a standalone server', STANDALONE, {}],
  ['the Stable API', REPLICA_SET, STRICT],
])('with %s', (_, server, options) => {
  test('results and errors are those of one collection, and every period follows', async () => {
    const { db, events } = await series(server, options);
    await rotatorAt(db, NOW).runOnce();
    const plain = connect(freshDatabase(server).uri, options).collection('events');
    await plain.insertOne({});
    const calls = [
      (c) => c.createIndex('a'),
      (c) => c.createIndex({ a: 1 }, { unknown: 1, writeConcern: { w: 1 }, comment: 'again' }),
      (c) => c.createIndex({ a: 1 }, { name: 'other' }),
      (c) => c.createIndex({ a: 1 }, { unique: true }),
      (c) => c.createIndex({ z: 1 }, { name: 'a_1' }),
      (c) => c.createIndex(['b', -1]),
      (c) => c.createIndex([['c', 1], 'd', { e: -1 }], { hidden: true }),
      (c) =>
        c.createIndex(
          new Map([
            ['host', 1],
            ['404', 1],
          ]),
        ),
      (c) => c.createIndex({ _id: 1 }),
      (c) => c.createIndex({ _id: 1 }, { unique: true }),
      (c) => c.createIndex({ f: 'nonsense' }),
      (c) => c.createIndex({ '': 1 }, { unique: true }),
      (c) => c.createIndex({}),
      (c) => c.createIndex({ words: 'text' }),
      (c) => c.createIndexes([]),
      (c) => c.createIndexes([{ key: { g: 1 } }, { key: { h: 0 } }]),
      (c) =>
        c.createIndexes([
          { key: { a: 1 } },
          { key: { a: 1 }, name: 'french', collation: { locale: 'fr' } },
          { key: { i: 1 }, unique: true, partialFilterExpression: { i: { $gt: 0 } } },
        ]),
      (c) => c.indexes().then((all) => all.map(({ name }) => name)),
      (c) => c.listIndexes({ batchSize: 1 }).toArray(),
      (c) => c.indexInformation(),
      (c) => c.indexInformation({ full: true }),
      (c) => c.indexes({ full: false }),
      (c) => c.indexExists(['a_1', '_id_']),
      (c) => c.indexExists('toString'),
      (c) => c.dropIndex('a_1').then(({ nIndexesWas, ok }) => ({ nIndexesWas, ok })),
      (c) => c.dropIndex({ b: -1 }).then(({ ok }) => ok),
      (c) => c.dropIndex('a_1'),
      (c) => c.dropIndex('_id_'),
      (c) => c.dropIndex('time_1_mongo_rotate_1'),
      (c) => c.dropIndexes(),
    ];
    for (const call of calls) {
      expect([`${call}`, await outcome(call(events))]).toEqual([
        `${call}`,
        await outcome(call(plain)),
      ]);
      const wanted = Object.keys(await plain.indexInformation()).sort();
      for (const name of await names(db)) {
        const present = Object.keys(await db.collection(name).indexInformation());
        expect([`${call}`, present.filter((one) => !one.includes('mongo_rotate')).sort()]).toEqual([
          `${call}`,
          wanted,
        ]);
      }
    }
    expect(await having(db, 'time_1_mongo_rotate_1')).toEqual(['events']);
  });

  test('in mid-swap no bare collection is made, and the mend gives the live one just what is wanted', async () => {
    const { db, events } = await series(server, options);
    await events.createIndex({ old: 1 });
    await rotatorAt(db, NOW).runOnce();
    await db.renameCollection('events', 'events-202610');
    await events.createIndex({ a: 1 });
    expect(await names(db)).not.toContain('events');
    await insertTimes(db, 'events', '2026-11-01');
    expect(Object.keys(await events.indexInformation())).toEqual(['_id_', 'old_1', 'a_1']);
    await events.dropIndex('old_1');
    await rotatorAt(db, '2026-11-01').runOnce();
    expect(await having(db, 'a_1')).toEqual(await names(db));
    expect(await having(db, 'old_1')).toEqual([]);
  });

  test('under rotations and refiles, each call leaves every collection as it asked', async () => {
    const { db, events } = await series(server, options);
    let day = 0;
    const stop = loop(async () => {
      const late = new Date(utc('2026-08-15') - ++day * 31 * 86_400_000);
      await db.collection('events').insertMany([{ time: utc(NOW) }, { time: late }]);
      await rotatorAt(db, NOW).rotate({ force: true });
    });
    const rounds = repetitions(2, 5);
    for (let round = 0; round < rounds; round++) {
      const seen = day;
      await events.createIndexes([
        { key: { [`kept${round}`]: 1 } },
        { key: { [`gone${round}`]: 1 } },
      ]);
      await events.dropIndex(`gone${round}_1`);
      await until(() => day > seen);
    }
    expect((await stop()).errors).toEqual([]);
    for (let round = 0; round < rounds; round++) {
      expect(await having(db, `kept${round}_1`)).toEqual(await names(db));
      expect(await having(db, `gone${round}_1`)).toEqual([]);
    }
  });
});

test('with no collection, the errors are the driver’s, and an index makes the live one', async () => {
  const db = freshDatabase();
  const events = rotatingCollection(db, 'events');
  for (const call of [(c) => c.indexes(), (c) => c.dropIndex('a_1'), (c) => c.dropIndexes()])
    expect(await outcome(call(events))).toEqual(await outcome(call(db.collection('plain'))));
  await events.createIndex({ a: 1 });
  expect(await having(db, 'a_1')).toEqual(['events']);
});

test('beside hand-made archives, the live collection is made like the newest', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-08');
  await db.createCollection('events-202609', { collation: { locale: 'fr' }, validator: { n: 1 } });
  await db.collection('events-202609').createIndex({ n: 1 });
  await rotatingCollection(db, 'events').createIndex({ a: 1 });
  expect(await definitionOf(db, 'events')).toEqual(await definitionOf(db, 'events-202609'));
  expect(await indexOn(db, 'events-202608', 'a_1')).toMatchObject({ collation: { locale: 'fr' } });
});

test('an archive’s outdated index is replaced, and one that only archives have can be dropped', async () => {
  const { db, events } = await series();
  await db.collection('events-202608').createIndex({ a: 1 }, { name: 'before' });
  await db
    .collection('events-202609')
    .createIndexes([{ key: { a: 1 }, sparse: true }, { key: { b: 1 } }]);
  await events.createIndex({ a: 1 });
  await events.dropIndex('b_1');
  for (const name of await names(db))
    expect(await definitionOf(db, name)).toEqual(await definitionOf(db, 'events'));
});

test('a prepared standby neither lacks a new index nor brings a dropped one back', async () => {
  const { db, events } = await series();
  await events.createIndex({ old: 1 });
  expect(actions(await rotatorAt(db, '2026-10-31T23:59').runOnce())).toContain('standby');
  await events.createIndex({ a: 1 });
  // The swap has compared its standby by the time that it pings.
  const { running } = await stall(db, 'ping', (own) => rotatorAt(own, '2026-11-01').runOnce());
  await events.dropIndex('old_1');
  expect(actions(await running)).toContain('rotate');
  expect(await having(db, 'a_1')).toEqual(await names(db));
  expect(await having(db, 'old_1')).toEqual([]);
});

test('an archive that a refile is making gets a new index and loses a dropped one', async () => {
  for (const change of [(c) => c.createIndex({ a: 1 }), (c) => c.dropIndex('old_1')]) {
    const { db, events } = await series();
    await events.createIndex({ old: 1 });
    await insertTimes(db, 'events-202609', '2026-05-15');
    const { running } = await stall(db, 'create', (own) => rotatorAt(own, NOW).refile());
    await change(events);
    await running;
    const made = await db.collection('events-202605').indexInformation();
    delete made.time_1_mongo_rotate_1;
    expect(made).toEqual(await events.indexInformation());
  }
});

test('while an archive is being indexed, a rotation and writes go on', async () => {
  const { db, events } = await series();
  const hang = (mode) =>
    db.admin().command({ configureFailPoint: 'hangAfterInitializingIndexBuild', mode });
  await db.collection('events').createIndex({ time: 1 });
  await hang('alwaysOn');
  afterTest(() => hang('off'));
  const creating = events.createIndex({ a: 1 });
  await until(async () => (await having(db, 'a_1')).length > 0);
  await events.insertOne({ time: utc(NOW) });
  expect(await events.updateMany({}, { $set: { a: 1 } })).toMatchObject({ modifiedCount: 4 });
  const report = await rotatorAt(db, '2026-11-01').runOnce();
  expect(actions(report)).toContain('rotate');
  expect(report.series[0].notes).toEqual([
    expect.stringContaining('events-202609 is being indexed'),
  ]);
  expect(await events.indexExists('a_1')).toBe(false);
  await hang('off');
  await creating;
  expect(await having(db, 'a_1')).toEqual(await names(db));
});

test('asking again takes a few reads however many archives there are, and still repairs one', async () => {
  const { db } = await series();
  await makeMonths(db, ...monthsOf(2024, 1, 12), ...monthsOf(2025, 1, 12));
  const monitored = connect(db.uri, { monitorCommands: true });
  const again = () =>
    rotatingCollection(monitored, 'events').createIndex({ a: 1 }, { unique: true, sparse: true });
  await again();
  const sent = [];
  monitored.client.on('commandStarted', ({ commandName }) => sent.push(commandName));
  await again();
  expect(sent.length).toBeLessThan(15);
  expect(sent.filter((name) => !/^(find|list\w+|hello|aggregate)$/.test(name))).toEqual([
    'createIndexes',
  ]);
  await db.collection('events-202403').dropIndex('a_1');
  await again();
  expect(await having(db, 'a_1')).toEqual(await names(db));
});

test('a call that runs out of time leaves the index unlisted, and the next one finishes it', async () => {
  const { db, events } = await series(REPLICA_SET, { appName: 'slow' });
  const block = { failCommands: ['createIndexes'], appName: 'slow', blockConnection: true };
  const off = await failCommands(db, { skip: 1 }, { ...block, blockTimeMS: 600 });
  await expect(events.createIndex({ a: 1 }, { maxTimeMS: 500 })).rejects.toMatchObject({
    code: 50,
  });
  await off();
  expect(await events.indexExists('a_1')).toBe(false);
  await events.createIndex({ a: 1 });
  expect(await having(db, 'a_1')).toEqual(await names(db));
});

test('processes that start together all succeed', async () => {
  const { db } = await series();
  const open = () => rotatingCollection(connect(db.uri), 'events');
  await open().createIndexes([{ key: { x: 1 } }, { key: { y: 1 } }]);
  await Promise.all(
    [open(), open()].flatMap((events, position) => [
      events.createIndex({ a: 1 }, { unique: true, sparse: true }),
      events.createIndex({ b: 1 }),
      events.dropIndex(['x_1', 'y_1'][position]),
    ]),
  );
  for (const name of await names(db))
    expect(Object.keys(await db.collection(name).indexInformation()).sort()).toEqual([
      '_id_',
      'a_1',
      'b_1',
    ]);
});

test('a transaction is refused by name', async () => {
  const { db } = await series();
  await db.client.withSession(async (session) => {
    session.startTransaction();
    await expect(
      rotatingCollection(db, 'events').createIndex('a', { session }),
    ).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('transaction'),
    });
  });
});

test('unfiled and lenient parts take anything, while an archive’s bad document fails the index', async () => {
  const { db, events } = await series();
  const parallel = () => ({ a: [1], b: [2] });
  await db.collection('events-unfiled').insertOne(parallel());
  await db.collection('events-202609-p2').createIndex({ mongo_rotate_0: 1 }, { name: 'earlier' });
  await events.createIndexes([
    { key: { a: 1, b: 1 } },
    { key: { n: 1 }, unique: true, sparse: true },
    { key: { n: 1 }, name: 'plain', sparse: true },
    { key: { seen: 1 }, expireAfterSeconds: 1 },
  ]);
  for (const name of ['events-unfiled', 'events-202609-p2']) {
    await db.collection(name).insertMany([parallel(), { n: 1 }, { n: 1 }]);
    expect(await indexOn(db, name, 'seen_1')).not.toHaveProperty('expireAfterSeconds');
  }
  for (const index of ['a_1_b_1', 'n_1', 'plain'])
    expect(await having(db, index)).toEqual(await names(db));

  await db.collection('events-202608').insertOne({ c: [1], d: [2] });
  await expect(events.createIndex({ c: 1, d: 1 })).rejects.toMatchObject({ code: 171 });
  expect(await having(db, 'c_1_d_1')).toEqual([]);
});

describe('a unique index', () => {
  test('fails if two periods share a key, and leaves what was there', async () => {
    const { db, events } = await series();
    for (const name of ['events', 'events-202608'])
      await db.collection(name).insertOne({ key: 'k' });
    await db.collection('events-202609').createIndex({ other: 1 });
    const indexes = [{ key: { other: 1 } }, { key: { key: 1 }, unique: true, sparse: true }];
    const error = await events.createIndexes(indexes).catch((error) => error);
    expect(error).toBeInstanceOf(MongoServerError);
    expect(error).toMatchObject({ code: 11000, keyPattern: { key: 1 }, keyValue: { key: 'k' } });
    expect(await having(db, 'key_1')).toEqual([]);
    expect(await having(db, 'other_1')).toEqual(['events-202609']);
  });

  test('fails if a duplicate is written during the build', async () => {
    const { db } = await series();
    await db.collection('events-202608').insertOne({ key: 'k' });
    const { running } = await stall(db, 'createIndexes', (own) =>
      rotatingCollection(own, 'events').createIndex({ key: 1 }, { unique: true, sparse: true }),
    );
    await db.collection('events').insertOne({ key: 'k' });
    await expect(running).rejects.toMatchObject({ code: 11000 });
    expect(await having(db, 'key_1')).toEqual([]);
  });

  test('sees a duplicate across periods just where the server does in one collection', async () => {
    const db = freshDatabase(STANDALONE);
    const events = rotatingCollection(db, 'events');
    const scalar = fc.constantFrom(1, new Double(1), 2, 'x', 'X', null);
    const some = (value) => fc.oneof(value, fc.array(value, { maxLength: 2 }));
    const inner = fc.record(
      { p: some(scalar), q: scalar },
      { requiredKeys: [], noNullPrototype: true },
    );
    const document = fc.record(
      { a: some(fc.oneof(scalar, inner)), b: scalar },
      { requiredKeys: [], noNullPrototype: true },
    );
    const key = fc.constantFrom(
      { a: 1 },
      { 'a.p': 1 },
      { 'a.p': 1, 'a.q': -1 },
      { b: 1, 'a.q': 1 },
      { b: 1 },
      { 'a.0': 1 },
    );
    const options = fc.constantFrom(
      {},
      { sparse: true },
      { partialFilterExpression: { b: { $type: 'string' } } },
      { collation: { locale: 'en', strength: 2 } },
    );
    const verdicts = new Set();
    const property = fc.asyncProperty(
      document,
      document,
      key,
      options,
      async (old, young, key, more) => {
        const contents = { plain: [old, young], 'events-202609': [old], events: [young] };
        for (const [name, documents] of Object.entries(contents)) {
          await db.collection(name).dropIndexes();
          await db.collection(name).deleteMany({});
          await db.collection(name).insertMany(documents.map((one) => ({ ...one })));
        }
        const create = (c) =>
          c.createIndex(key, { unique: true, ...more }).catch(({ code }) => code);
        const expected = await create(db.collection('plain'));
        verdicts.add(expected === 11000);
        expect(await create(events)).toBe(expected);
      },
    );
    const pairs = (...values) => ({ a: values.map(([p, q]) => ({ p, q })) });
    const examples = [
      [pairs([1, 1], [2, 2]), pairs([2, 2]), { 'a.p': 1, 'a.q': 1 }, {}],
      [pairs([1, 1], [2, 2]), pairs([1, 2]), { 'a.p': 1, 'a.q': 1 }, {}],
    ];
    await fc.assert(property, { ...SEEDED, examples, numRuns: repetitions(20, 200) });
    expect(verdicts.size).toBe(2);
  });
});

test('a TTL index spares held periods and restored archives, and looks the same during a hold', async () => {
  const { db, events } = await series();
  const expire = await controlTtlMonitor(db);
  await makeMonths(db, '2026-01');
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: scratchFolder() } });
  await rotator.runOnce();
  await rotator.restore('202601');
  await rotator.release('202601');
  for (const period of ['202608', '202610']) await rotator.hold(period);
  await events.updateMany({}, { $set: { seen: new Date(0) } });
  const create = (expireAfterSeconds) => events.createIndex({ seen: 1 }, { expireAfterSeconds });
  await create(60);
  await expire();
  const left = { events: 1, 'events-202601': 1, 'events-202608': 1, 'events-202609': 0 };
  expect(await counts(db)).toEqual(left);
  expect((await events.indexes()).at(-1)).toMatchObject({ name: 'seen_1', expireAfterSeconds: 60 });
  await create(60);
  await expect(create(61)).rejects.toMatchObject({ code: 85 });

  for (const period of ['202608', '202610']) await rotator.release(period);
  await expire();
  expect(await counts(db)).toEqual({ ...left, events: 0, 'events-202608': 0 });
});

test('a TTL index that is replaced during a hold has its new expiry after a rotation', async () => {
  const { db, events } = await series();
  const rotator = rotatorAt(db, NOW);
  await rotator.hold('202610');
  await events.createIndex({ seen: 1 }, { expireAfterSeconds: 90 });
  await events.dropIndex('seen_1');
  await events.createIndex({ seen: 1 }, { expireAfterSeconds: 60 });
  await rotator.rotate({ force: true });
  await rotator.release('202610');
  expect(await indexOn(db, 'events', 'seen_1')).toMatchObject({ expireAfterSeconds: 60 });
});
