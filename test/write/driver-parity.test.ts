import { describe, expect, test } from '@jest/globals';
import { Long, ObjectId } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { connect, freshDatabase, REPLICA_SET, rotatorAt, until, utc } from '../support/database.js';
import { exactText, outcomeOf } from '../support/outcomes.js';
import { range } from '../support/values.js';

const [AUGUST, SEPTEMBER, OCTOBER] = ['08', '09', '10'].map((month) => utc(`2026-${month}-15`));
const bump = { $inc: { count: 1 } };
const upsert = { upsert: true };

/** Documents 0 to 3 are in fenced archives, 4 and 5 are live, and `plain` has them all. */
async function twins(clientOptions = {}) {
  const db = freshDatabase(REPLICA_SET);
  const documents = range(6).map((n) => ({
    _id: n,
    key: n,
    count: 0,
    time: [AUGUST, SEPTEMBER, OCTOBER][n >> 1],
  }));
  for (const [name, held] of Object.entries({
    'events-202608': documents.slice(0, 2),
    'events-202609': documents.slice(2, 4),
    events: documents.slice(4),
    plain: documents,
  })) {
    const collection = await db.createCollection(name, {
      validator: { count: { $not: { $lt: 0 } } },
    });
    await collection.createIndex({ key: 1 }, { unique: true, sparse: true });
    await collection.insertMany(held);
  }
  await rotatorAt(db, '2026-10-20').runOnce();
  const application = connect(db.uri, {
    monitorCommands: true,
    ...clientOptions,
  });
  const sides = [rotatingCollection(application, 'events'), application.collection('plain')];
  const contents = () =>
    Promise.all(
      [rotatingCollection(db, 'events'), db.collection('plain')].map(async (side) =>
        (await side.find({}, { promoteValues: false }).toArray()).map(exactText).sort(),
      ),
    );

  /** Makes each call on both sides, and reports all that differ. */
  async function expectAlike(calls) {
    const differences = [];
    for (const [method, ...args] of calls) {
      const outcomes = [];
      for (const side of sides) {
        outcomes.push(await outcomeOf(side, { method, args }));
      }
      const [found, expected] = outcomes.map(({ seen }) => JSON.stringify(seen, inKeyOrder));
      if (found !== expected)
        differences.push({
          call: `${method} ${exactText(args)}`,
          found,
          expected,
          message: outcomes[0].error?.message,
        });
    }
    expect(differences).toEqual([]);
    const [found, expected] = await contents();
    expect(found).toEqual(expected);
  }
  return { db, application, sides, contents, expectAlike };
}

const inKeyOrder = (_name, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;

/** Every kind of write that changes a stored document. */
const changesOf = (_id, time, options, count = 1) => [
  ['updateOne', { _id }, { $set: { count } }, options],
  ['updateMany', { _id }, { $set: { count: 2 * count } }, options],
  ['replaceOne', { _id }, { time, count: 3 * count }, options],
  ['findOneAndUpdate', { _id }, { $set: { count: 4 * count } }, options],
  ['findOneAndReplace', { _id }, { time, count: 5 * count }, options],
  [
    'bulkWrite',
    [{ updateOne: { filter: { _id }, update: { $set: { count: 6 * count } } } }],
    options,
  ],
];

/** Every kind of write, on archived and on live documents. */
const everyWrite = (options, count = 1) => [
  ...changesOf(0, AUGUST, options, count),
  ...changesOf(4, OCTOBER, options, count),
  ['insertOne', { _id: 10, key: 10, count }, options],
  ['insertMany', [{ _id: 11, key: 11, count }], options],
  ['updateOne', { _id: 12 }, { $set: { count } }, { ...options, upsert: true }],
  ['deleteOne', { _id: 1 }, options],
  ['deleteMany', { _id: 2 }, options],
  ['findOneAndDelete', { _id: 3 }, options],
];

describe('as on one collection', () => {
  test('bad arguments are refused, and nothing is written', async () => {
    const { expectAlike } = await twins();
    const first = { insertOne: { document: { _id: 20 } } };
    await expectAlike([
      ...['updateOne', 'updateMany', 'findOneAndUpdate'].flatMap((method) => [
        [method, { _id: 0 }, { count: 1 }],
        [method, { _id: 0 }, {}],
        [method, { _id: 0 }, []],
        [method, { _id: 0 }, { $set: { _id: 9 } }],
        [method, { _id: 0 }, { $nonsense: { a: 1 } }],
        [method, { _id: 0 }, { $set: { a: 1 }, $unset: { a: 1 } }],
        [method, { _id: 0 }, { $push: { count: 1 } }],
        [method, { _id: 0 }, [{ $group: { _id: 1 } }]],
        [method, { _id: 0 }, { $set: { 'list.$[one]': 1 } }],
        [method, { _id: 99 }, { $nonsense: { key: 1 } }],
        [method, { $nonsense: 1 }, bump],
        [method, { $expr: '$$undefinedVariable' }, bump],
        [method, { _id: 0 }, bump, { hint: 'no_such_index' }],
        [method, { _id: 0 }, bump, { collation: { locale: 'nowhere' } }],
      ]),
      ...['replaceOne', 'findOneAndReplace'].flatMap((method) => [
        [method, { _id: 0 }, bump],
        [method, { _id: 0 }, { _id: 9, time: AUGUST }],
        [method, { _id: 99 }, { _id: 98 }, upsert],
      ]),
      ...['deleteOne', 'deleteMany', 'findOneAndDelete'].flatMap((method) => [
        [method, { $nonsense: 1 }],
        [method, { _id: 0 }, { hint: 'no_such_index' }],
      ]),
      ['findOneAndUpdate', null, bump],
      ['findOneAndUpdate', { _id: 0 }, bump, { projection: { key: 1, count: 0 } }],
      ['insertOne', { _id: [1] }],
      ['insertOne', { _id: { $bad: 1 } }],
      ['insertMany', []],
      ['insertMany', { _id: 20 }],
      ['bulkWrite', []],
      ['bulkWrite', first],
      ['bulkWrite', [first, { nonsense: {} }]],
      ['bulkWrite', [first, { updateOne: { filter: {}, update: { count: 1 } } }]],
      ['bulkWrite', [first, { updateMany: { filter: {}, update: { count: 1 } } }]],
      ['bulkWrite', [first, { replaceOne: { filter: {}, replacement: bump } }]],
    ]);
  });

  test('unusual ids, keys, names and options are taken', async () => {
    const { expectAlike } = await twins();
    await expectAlike([
      ['insertOne', { _id: null, note: 1 }],
      ['updateOne', { _id: null }, { $set: { note: 2 } }, upsert],
      ['replaceOne', { _id: null }, { note: 3 }, upsert],
      ['insertOne', { _id: Long.fromInt(0) }],
      ['insertOne', { _id: 21, key: { $gt: -1 } }],
      ['insertOne', { _id: 22, key: /./ }],
      ['insertOne', { _id: 23, key: [[0]] }],
      ['insertOne', { _id: 24, key: [9, 2] }],
      ['insertOne', { _id: 25, $dollar: 1, 'a.b': 1, inner: { $dollar: 1, 'a.b': 1 } }],
      ['insertOne', new Map([['_id', 0]])],
      ['insertOne', { key: 30 }, { forceServerObjectId: true }],
      ['insertMany', [{ key: 31 }, { key: 1 }], { forceServerObjectId: true }],
      ['insertOne', { _id: 26, key: undefined }, { ignoreUndefined: true }],
      ['insertOne', { _id: new ObjectId('0'.repeat(24)), key: 3 }],
      ['replaceOne', { _id: 0 }, { time: AUGUST, 'a.b': 1, inner: { $dollar: 1 } }],
      ['replaceOne', { _id: 1 }, { _id: 1, time: AUGUST, key: 1, text: '$time' }],
      ['replaceOne', { note: 'none' }, { _id: 2 }, upsert],
      [
        'updateOne',
        { _id: 2 },
        [
          {
            $replaceWith: { $setField: { field: { $literal: '$a.b' }, input: '$$ROOT', value: 1 } },
          },
        ],
      ],
      ['updateOne', { _id: 2 }, { $set: { spare: 5 } }],
      ['updateOne', { _id: 2 }, { $rename: { spare: 'key' } }],
      ['updateOne', { _id: 2 }, { $inc: { key: 1 } }],
      ['updateOne', { _id: 2 }, { $set: { key: 2 } }],
      ['updateOne', { _id: 2 }, { $set: { list: [1, 2] } }],
      ['updateOne', { list: 2 }, { $set: { 'list.$': 3, key: 40 } }],
      ['findOneAndUpdate', { list: 3 }, bump, { projection: { 'list.$': 1 }, sort: { count: 1 } }],
      ['updateOne', { _id: 2 }, { $set: { key: undefined, count: 7 } }, { ignoreUndefined: true }],
      ['updateOne', { $and: [{ key: { $eq: 3 } }, { count: 9 }] }, bump, upsert],
      ['updateOne', { _id: 2 }, { $setOnInsert: { time: OCTOBER, key: 5 } }, upsert],
      ['findOneAndUpdate', { count: 0 }, bump, { sort: [['_id', 'desc']] }],
      ['findOneAndUpdate', { count: 0 }, bump, { sort: '_id', projection: ['count'] }],
      ['findOneAndUpdate', { _id: 3 }, bump, { promoteValues: false, returnDocument: 'after' }],
      [
        'findOneAndUpdate',
        { _id: 3 },
        bump,
        { maxTimeMS: 60_000, writeConcern: { w: 'majority' } },
      ],
      ['findOneAndUpdate', { _id: 99 }, bump, { includeResultMetadata: true }],
      ['findOneAndDelete', { _id: 99 }, { includeResultMetadata: true }],
      ['updateOne', { _id: 3 }, bump, { readPreference: 'secondaryPreferred', session: undefined }],
    ]);
  });

  test('updateOne and replaceOne take a sort, where the server does', async () => {
    const { db, expectAlike } = await twins();
    const { maxWireVersion } = await db.command({ hello: 1 });
    const sort = { _id: 1 };
    const calls = [
      ['updateOne', { count: 0 }, bump, { sort }],
      ['replaceOne', { count: 0 }, { time: AUGUST, count: 1 }, { sort }],
      ['bulkWrite', [{ updateOne: { filter: { count: 0 }, update: bump, sort } }]],
    ];
    // Before 8.0 one collection refuses the option.
    await expectAlike(maxWireVersion >= 25 ? calls : []);
  });

  test('the validator applies in every period, unless it is bypassed', async () => {
    const { expectAlike } = await twins();
    await expectAlike([
      ...everyWrite({}, -1),
      ...everyWrite({ bypassDocumentValidation: true }, -1),
    ]);
  });

  test.each([
    ['promotes no value', { promoteValues: false }],
    ['has bigints and its own ids', { useBigInt64: true, pkFactory: { createPk: () => 0 } }],
    [
      'prefers secondaries',
      { readPreference: 'secondaryPreferred', readConcernLevel: 'majority', retryWrites: false },
    ],
  ])('a client that %s gets the same results', async (_how, options) => {
    const { expectAlike } = await twins(options);
    await expectAlike([
      ['insertOne', { key: 2 }],
      ['insertMany', [{ key: 50 }]],

      // Where no value is promoted, the driver's bulkWrite counts no modified documents.
      ...everyWrite({}).filter(
        ([method]) => method !== 'bulkWrite' || options.promoteValues !== false,
      ),
    ]);
  });

  test('an ObjectId is still taken when a refile has moved it out of the live collection', async () => {
    const { db, expectAlike } = await twins();
    const [earlier, later] = [new ObjectId(), new ObjectId()];
    await expectAlike([['insertOne', { _id: earlier, time: OCTOBER }]]);
    for (const name of ['events', 'plain'])
      await db.collection(name).insertOne({ _id: later, time: AUGUST });
    await rotatorAt(db, '2026-10-20').refile();
    await expectAlike([['insertOne', { _id: later, time: AUGUST }]]);
  });

  test('a comment and a write concern reach the server', async () => {
    const { application, sides } = await twins();
    const sent = [];
    application.client.on('commandStarted', ({ commandName, command }) => {
      if (
        /^(insert|update|delete|findAndModify)$/.test(commandName) &&
        /^events/.test(command[commandName])
      )
        sent.push([command.comment, command.writeConcern?.w]);
    });
    const options = { comment: { from: 'billing' }, writeConcern: { w: 1 } };
    for (const [method, ...args] of everyWrite(options)) await sides[0][method](...args);
    expect(new Set(sent.map((one) => JSON.stringify(one)))).toEqual(
      new Set(['[{"from":"billing"},1]']),
    );
  });

  test('a write concern that fails is reported, and the write is applied once', async () => {
    const { expectAlike } = await twins();
    // The replica set has one member.
    await expectAlike(everyWrite({ writeConcern: { w: 2 } }));
  });

  test('a write with w: 0 is sent, and not acknowledged', async () => {
    const { sides, contents } = await twins();
    const options = { writeConcern: { w: 0 } };
    for (const [method, ...args] of [
      ['insertOne', { _id: 10, key: 10 }],
      ['insertMany', [{ _id: 11, key: 11 }]],
    ]) {
      const [found, expected] = await Promise.all(
        sides.map((side) => outcomeOf(side, { method, args: [...args, options] })),
      );
      expect(found.seen).toEqual(expected.seen);
    }
    await until(async () => (await contents()).every(({ length }) => length === 8));
  });
});

test('a mistake that the driver lets pass, or words in its own way, is refused with nothing written', async () => {
  const {
    sides: [events],
    contents,
  } = await twins();
  const [before] = await contents();
  await expect(events.deleteMany()).rejects.toMatchObject({ code: 'USAGE' });
  await expect(events.findOneAndDelete({}, { sort: { count: 'sideways' } })).rejects.toMatchObject({
    code: 'USAGE',
  });
  await expect(events.insertMany([{ _id: 20 }, null])).rejects.toThrow('must be an object');
  await expect(events.updateOne({}, bump, { writeConcern: { w: 0 } })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
  });
  expect((await contents())[0]).toEqual(before);
});

test('of several matches, a write of one document takes one', async () => {
  const [events] = (await twins()).sides;
  for (const left of [5, 4, 3, 2, 1, 0]) {
    expect(await events.updateOne({ count: 0 }, bump)).toMatchObject({ matchedCount: 1 });
    expect(await events.countDocuments({ count: 0 })).toBe(left);
  }
  for (const left of [5, 4, 3, 2, 1, 0]) {
    expect(await events.deleteOne({})).toMatchObject({ deletedCount: 1 });
    expect(await events.countDocuments()).toBe(left);
  }
});

test('an updateMany that gives documents of several periods one key fails, and leaves one holder at most', async () => {
  const [events] = (await twins()).sides;
  await expect(
    events.updateMany({ _id: { $in: [0, 2, 4] } }, { $set: { key: 9 } }),
  ).rejects.toMatchObject({ code: 11000, keyValue: { key: 9 } });
  expect(await events.countDocuments({ key: 9 })).toBeLessThanOrEqual(1);
});

test.each([{}, { bypassDocumentValidation: true }])(
  'with %j, an update that would take an archived document out of its period is refused, and writes nothing',
  async (options) => {
    const {
      sides: [events],
      contents,
    } = await twins();
    const [before] = await contents();
    const calls = [
      ...[
        { $set: { time: OCTOBER }, ...bump },
        { $unset: { time: '' } },
        { $rename: { time: 'then' } },
        { $currentDate: { time: true } },
        { $max: { time: SEPTEMBER } },
        [{ $set: { time: { $add: ['$time', 31 * 86_400_000] } } }],
        [{ $project: { count: 1 } }],
      ].flatMap((update) =>
        ['updateOne', 'updateMany', 'findOneAndUpdate'].map((method) => [
          method,
          { _id: 0 },
          update,
        ]),
      ),
      ['replaceOne', { _id: 0 }, { time: SEPTEMBER }],
      ['findOneAndReplace', { _id: 0 }, { count: 1 }],
      // September's documents and the live ones could take this time, and August's cannot.
      ['updateMany', {}, { $set: { time: SEPTEMBER }, ...bump }],
      ['bulkWrite', [{ updateOne: { filter: { _id: 0 }, update: { $set: { time: OCTOBER } } } }]],
    ];
    for (const [method, ...args] of calls) {
      const { error } = await outcomeOf(events, { method, args: [...args, options] });
      expect([method, args, error?.code, (await contents())[0]]).toEqual([
        method,
        args,
        'UNSUPPORTED',
        before,
      ]);
    }
  },
);
