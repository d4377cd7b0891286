import { expect, test } from '@jest/globals';
import { Binary, BSON, MaxKey, MinKey } from 'mongodb';
import { createHash } from 'node:crypto';
import { rotatingCollection } from '../../src/index.js';
import {
  freshDatabase,
  makeMonths,
  monthsOf,
  REPLICA_SET,
  rotatorAt,
  utc,
} from '../support/database.js';
import { RawValue } from '../support/every-type.js';

const CLUSTERED = { clusteredIndex: { key: { _id: 1 }, unique: true } };

async function threeMonths(options = {}, series = {}) {
  const db = freshDatabase();
  for (const name of ['events-202608', 'events-202609', 'events'])
    await db.createCollection(name, options);
  await makeMonths(db, '2026-08', '2026-09');
  await db.collection('events').insertOne({ time: utc('2026-10-15') });
  await rotatorAt(db, '2026-10-20', series).runOnce();
  return { db, events: rotatingCollection(db, 'events') };
}

test('a clustered series is counted', async () => {
  const { events } = await threeMonths(CLUSTERED);
  expect(await events.countDocuments()).toBe(3);
  expect(await events.aggregate([{ $count: 'n' }]).next()).toEqual({ n: 3 });
  expect(await events.aggregate([{ $group: { _id: null, n: { $sum: 1 } } }]).next()).toEqual({
    _id: null,
    n: 3,
  });
});

test('a clustered series is read backwards by _id', async () => {
  const db = freshDatabase();
  const live = await db.createCollection('events', CLUSTERED);
  await live.insertMany([1, 2, 3, 4, 5].map((_id) => ({ _id })));
  const events = rotatingCollection(db, 'events');
  const ids = async (filter, options) =>
    (await events.page(filter, { sort: { _id: -1 }, ...options })).documents.map(({ _id }) => _id);
  expect(await ids({ _id: { $gte: 2, $lt: 5 } }, {})).toEqual([4, 3, 2]);
  expect(await ids({}, { limit: 2, collation: { locale: 'en' } })).toEqual([5, 4]);
});

test('a count has the least and the greatest id', async () => {
  const { events } = await threeMonths();
  await events.insertMany([{ _id: new MinKey() }, { _id: new MaxKey() }, { _id: null }]);
  expect(await events.countDocuments()).toBe(6);
});

test.each([
  ['ignored for a clustered archive', CLUSTERED, 3],
  ['used for any other', {}, 1],
])('an empty count that 0.1.0 stored is %s', async (_, options, count) => {
  const { db, events } = await threeMonths(options, { appendOnly: true });
  await events.countDocuments();
  const partials = db.collection('mongo_rotate.partials');
  const stored = await partials.find().toArray();
  expect(stored).toHaveLength(2);
  await partials.deleteMany({});
  for (const entry of stored) {
    const question = {
      archives: [entry.archives[0].toString('hex')],
      filter: {},
      each: [],
      group: { _id: null, n: { $sum: 1 } },
      collation: { locale: 'simple' },
      hint: null,
      variables: null,
    };
    const _id = createHash('sha256').update(BSON.serialize(question)).digest('base64url');
    await partials.insertOne({ ...entry, _id, format: 1, rows: new Binary() });
  }
  expect(await events.countDocuments()).toBe(count);
});

test('distinct tells values apart as the server does', async () => {
  const db = freshDatabase();
  const far = new RawValue(Buffer.from(new BigInt64Array([2n ** 62n]).buffer), 0x09);
  const values = [
    new Map([
      ['2', 0],
      ['1', 0],
    ]),
    { 1: 0, 2: 0 },
    far,
    [[{ a: 1 }]],
  ];
  await db.collection('events').insertMany(values.map((value) => ({ value })));
  const show = (found) => found.map((value) => JSON.stringify(value)).sort();
  expect(show(await rotatingCollection(db, 'events').distinct('value'))).toEqual(
    show(await db.collection('events').distinct('value')),
  );
});

test('a sort with a find-only projection tells apart documents with the same id and time', async () => {
  const db = freshDatabase();
  for (const [n, name] of ['events-202608', 'events-202609', 'events'].entries())
    await db.collection(name).insertOne({ _id: 1, time: utc('2026-08-15'), n, list: [n, 9] });
  const options = { sort: { n: 1 }, limit: 2, projection: { list: { $slice: 1 } } };
  const found = await rotatingCollection(db, 'events').find({}, options).toArray();
  expect(found.map(({ list }) => list)).toEqual([[0], [1]]);
});

test('a cursor in time order that starts again tells apart documents with the same id and time', async () => {
  const time = utc('2026-08-15');
  const names = ['events-202607', 'events-202608', 'events'];
  for (const withArray of names) {
    const db = freshDatabase();
    for (const [n, name] of names.entries()) {
      await db.collection(name).createIndex({ time: 1 });
      await db.collection(name).insertOne({ _id: 1, time, n });
    }
    // The merge hands over to the server when it comes to this one.
    await db.collection(withArray).insertOne({ time: [utc('2026-08-14')], n: 3 });
    const found = await rotatingCollection(db, 'events').find().sort({ time: -1 }).toArray();
    expect(found.map(({ n }) => n).sort()).toEqual([0, 1, 2, 3]);
  }
});

/** Eight months with two documents each, and one plain collection with the same. */
async function eightMonths() {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  for (const month of monthsOf(2026, 1, 8)) {
    const documents = ['a', 'b'].map((user) => ({ user, time: utc(`${month}-15`) }));
    for (const name of [`events-${month.replace('-', '')}`, 'plain'])
      await db.collection(name).insertMany(documents);
  }
  return { db, both: [db.collection('plain'), rotatingCollection(db, 'events')] };
}

test.each([
  [
    'find',
    (events, { filter }) =>
      events
        .find(filter, { sort: { time: 1 } })
        .stream()
        .toArray(),
  ],
  ['findOne', (events, { filter }) => events.findOne(filter, { sort: { time: 1 } })],
  ['countDocuments', (events, { filter }) => events.countDocuments(filter)],
  ['distinct', (events, { filter }) => events.distinct('user', filter)],
  [
    'aggregate',
    (events, { filter, group }) => events.aggregate([{ $match: filter }, group]).toArray(),
  ],
  ['a projection', (events, { options }) => events.find({ user: 'a' }, options).toArray()],
  [
    'a variable',
    (events, { options }) =>
      events.countDocuments({ $expr: { $eq: ['$user', '$$user'] } }, { let: options.let }),
  ],
  [
    'deleteMany',
    async (events, { filter }) => [await events.deleteMany(filter), await events.distinct('user')],
  ],
  [
    'updateMany',
    async (events, { update }) => [
      await events.updateMany({}, update),
      await events.distinct('seen'),
    ],
  ],
])('%s ignores a change to its arguments once it has sent a command', async (_, run) => {
  const { db, both } = await eightMonths();
  const answers = [];
  for (const collection of both) {
    const given = {
      filter: { user: { $in: ['a'] }, time: { $gte: utc('2026-02-01') } },
      group: { $group: { _id: '$user', n: { $sum: 1 } } },
      update: { $set: { seen: 1 } },
      options: { projection: { user: 1 }, let: { user: 'a' } },
    };
    db.client.once('commandSucceeded', () => {
      given.filter.user.$in[0] = 'b';
      given.filter.time.$gte.setUTCMonth(5);
      given.group.$group.n.$sum = 2;
      given.update.$set.seen = 2;
      given.options.projection.user = 0;
      given.options.let.user = 'nobody';
    });
    answers.push(await run(collection, given));
  }
  expect(answers[1]).toEqual(answers[0]);
});

test('a cursor takes its options at the call, and its filter at the first read', async () => {
  for (const collection of (await eightMonths()).both) {
    const [filter, options] = [{ user: 'a' }, { limit: 2 }];
    const cursor = collection.find(filter, options);
    [filter.user, options.limit] = ['b', 3];
    expect((await cursor.toArray()).map(({ user }) => user)).toEqual(['b', 'b']);
  }
});

test('pages that are asked for at once with one options object each have their own', async () => {
  const [, events] = (await eightMonths()).both;
  const [filter, options] = [{ user: 'a' }, { limit: 5 }];
  const first = events.page(filter, options);
  filter.user = 'b';
  const second = events.page(filter, options);
  expect((await Promise.all([first, second])).map(({ documents }) => documents[0].user)).toEqual([
    'a',
    'b',
  ]);
});
