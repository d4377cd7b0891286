import { expect, test } from '@jest/globals';
import { BSON, Decimal128, Double, Long, MaxKey, MinKey } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { freshDatabase, REPLICA_SET, rotatorAt, utc } from '../support/database.js';

const SPLIT = 'group each, then combine';
const exact = (value) => BSON.EJSON.stringify(value, { relaxed: false });

/** Each list of documents is a month, and the last is the live one. `plain` has them all. */
async function months(lists, settings = {}) {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  for (const [position, list] of lists.entries()) {
    const month = `0${position + 1}`;
    const documents = list.map((fields) => ({ ...fields, time: utc(`2026-${month}-10`) }));
    const name = position < lists.length - 1 ? `events-2026${month}` : 'events';
    for (const into of [name, 'plain']) await db.collection(into).insertMany(documents);
  }
  await rotatorAt(db, `2026-0${lists.length}-20`, settings).runOnce();
  const events = rotatingCollection(db, 'events');
  const read = [];
  db.client.on('commandStarted', ({ command: { aggregate, pipeline } }) => {
    if (/^events/.test(aggregate) && !pipeline[0].$collStats) read.push(aggregate);
  });
  async function expectSame(pipeline) {
    const [found, expected] = await Promise.all(
      [events, db.collection('plain')].map((one) =>
        one.aggregate(pipeline, { promoteValues: false }).toArray(),
      ),
    );
    expect(exact(found)).toBe(exact(expected));
  }
  return { db, events, expectSame, asked: () => read.splice(0) };
}

const valued = (...lists) => lists.map((values) => values.map((v) => ({ v })));
const decimal = (text) => new Decimal128(text);
const most = Long.MAX_VALUE;

test.each([
  ['fractions', [[0.5, 0.25], [1], [new Double(2)]], 1],
  ['fractions of both signs', [[-0.5, 0.25], [1], [-8]], 1],
  ['decimals', [[decimal('0.10'), 3], [decimal('-1E+20')], [decimal('1E+20'), most]], 1],
  ['integers that overflow', [[2 ** 31 - 1], [2 ** 31 - 1, 1], [1]], 1],
  ['the least long', [[Long.MIN_VALUE], [1], ['a']], 1],
  ['doubles that cancel out', [[1e16, 0.5], [-1e16], [0.25]], 2],
  ['integers that overflow in one month only', [[2 ** 31 - 1, 5], [-9], [1]], 2],
  ['longs that overflow in one month only', [[most, most], [most.negate()], [-1]], 2],
  ['doubles and decimals', [[0.1, 0.2], [decimal('1')], [0.3]], 2],
])('a sum of %s has the value and the type that one collection gives', async (_, lists, reads) => {
  const { expectSame, asked } = await months(valued(...lists));
  const sums = [{ $group: { _id: null, sum: { $sum: '$v' }, mean: { $avg: '$v' } } }];
  for (const pipeline of [sums, [{ $facet: { count: [{ $count: 'n' }], sums } }]]) {
    await expectSame(pipeline);
    expect(asked().filter((name) => name === 'events-202601')).toHaveLength(reads);
  }
});

test('where a sort has ties, the first and the last are still two documents', async () => {
  const { expectSame, events } = await months(valued([1], [2], [3]));
  const ends = { $group: { _id: null, first: { $first: '$v' }, last: { $last: '$v' } } };
  const pipeline = [
    { $sort: { same: 1 } },
    ends,
    { $project: { is: { $ne: ['$first', '$last'] } } },
  ];
  expect((await events.aggregate(pipeline).explain()).strategy).toBe(SPLIT);
  await expectSame(pipeline);
});

test('the least and the greatest value keep their places in a sorted group', async () => {
  const many = (v) => Array.from({ length: 30 }, (_, n) => ({ v: n < 9 ? v : n, k: n % 9 }));
  const { expectSame } = await months([many(new MinKey()), many(new MaxKey()), many(true)]);
  const type = { $type: '$v' };
  const ends = { $group: { _id: '$k', first: { $first: type }, last: { $last: type } } };
  await expectSame([{ $sort: { v: 1 } }, ends, { $sort: { _id: 1 } }]);
});

test('a row that is too large for the server leaves the work to the union', async () => {
  const { expectSame } = await months(valued([...Array(20).keys()], [20], [21]));
  const large = { $concat: [{ $toString: '$v' }, 'x'.repeat(2 ** 20)] };
  await expectSame([
    { $group: { _id: null, all: { $addToSet: large } } },
    { $project: { n: { $size: '$all' } } },
  ]);
  await expectSame([{ $facet: { n: [{ $group: { _id: large } }, { $count: 'n' }] } }]);
});

test('a mistake in a stage that is split is still refused by the server', async () => {
  const { db, events } = await months(valued([1], [2], [3]));
  for (const stage of [
    { $bucket: { groupBy: '$v', boundaries: [5, 0], default: 'other' } },
    { $bucket: { groupBy: '$v', boundaries: [0, 2] } },
    { $group: { _id: null, v: { $top: { sortBy: { v: 1 }, output: '$v', n: 2 } } } },
    { $group: { _id: null, v: { $topN: { sortBy: { v: 1 }, output: '$v', n: 0 } } } },
    { $facet: { $bad: [{ $count: 'n' }] } },
    { $facet: { none: 5 } },
    { $facet: {} },
  ]) {
    for (const one of [db.collection('plain'), events])
      await expect(one.aggregate([stage]).toArray()).rejects.toMatchObject({
        name: 'MongoServerError',
      });
  }
});

test('a top few is split only where no index serves it', async () => {
  const indexes = [{ key: { time: 1 } }, { key: { user: 1, v: 1 } }];
  const { events } = await months(valued([1], [2], [3]), { indexes });
  const isSplit = async (filter, sort, limit = 2) =>
    (await events.find(filter, { sort, limit }).explain()).strategy === SPLIT;
  expect(await isSplit({ v: { $gt: 0 } }, { v: -1 })).toBe(true);
  expect(await isSplit({ time: { $gte: utc('2026-02-01') } }, { v: -1 })).toBe(true);
  expect(await isSplit({ time: { $gte: utc('2026-02-05') } }, { v: -1 })).toBe(false);
  expect(await isSplit({ user: 1 }, { v: -1 })).toBe(false);
  expect(await isSplit({}, { user: 1 })).toBe(false);
  expect(await isSplit({}, { _id: -1 })).toBe(false);
  expect(await isSplit({}, { v: -1 }, 5000)).toBe(false);
});

test('a stored top few follows writes, and no write relies on it', async () => {
  const { db, events, asked } = await months(valued([1, 7], [2, 8], [3]), { appendOnly: true });
  const top = async () =>
    (await events.find().sort({ v: -1 }).skip(1).limit(2).toArray()).map(({ v }) => v);
  expect([await top(), asked().length]).toEqual([[7, 3], 3]);
  expect([await top(), asked()]).toEqual([[7, 3], ['events']]);
  await events.updateOne({ v: 1 }, { $set: { v: 9 } });
  expect(await top()).toEqual([8, 7]);

  const greatest = { sort: { v: -1 } };
  expect(await events.findOne({}, greatest)).toMatchObject({ v: 9 });
  await db.collection('events-202602').updateOne({ v: 2 }, { $set: { v: 10 } });
  expect(await events.findOneAndDelete({}, greatest)).toMatchObject({ v: 10 });
});
