import { describe, expect, test } from '@jest/globals';
import { BSON, Binary, BSONSymbol, Decimal128, Double, Long } from 'mongodb';
import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { rotatingCollection } from '../../src/index.js';
import { rotatingPlugin } from '../../src/mongoose.js';
import { seededRandom } from '../../scripts/access-events.js';
import {
  afterTest,
  connect,
  freshDatabase,
  keep,
  makeMonths,
  monthsOf,
  names,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { removeIndex } from '../support/exports.js';
import { cli, configFile } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { STRICT } from '../support/sessions.js';
import { STORES } from '../support/stores.js';

const NOW = '2026-08-20';
const JANUARY = +utc('2026-01-01');
const minute = (n) => new Date(JANUARY + n * 60_000);
const many = (count, make) =>
  Array.from({ length: count }, (_, n) => ({ _id: n, time: minute(n), ...make(n) }));
const ids = (documents) => documents.map(({ _id }) => _id);

/** The documents as January, exported and dropped, and again in the collection `plain`. */
async function exported(
  documents,
  { indexes = [], exportTo = { directory: scratchFolder() }, hot = [] } = {},
) {
  const db = freshDatabase();
  await db.collection('events-202601').insertMany(documents);
  for (const key of indexes) await db.collection('events-202601').createIndex(key);
  if (hot.length > 0) await db.collection('events').insertMany(hot);
  const plain = db.collection('plain');
  await plain.insertMany([...documents, ...hot]);
  const rotator = rotatorAt(db, NOW, { exportTo });
  await rotator.export('2026-01');
  await db.dropCollection('events-202601');
  const options = { includeExports: true, exportTo };
  const stem = exportTo.directory && join(exportTo.directory, db.databaseName, 'events-202601');
  return { db, plain, rotator, options, stem, events: rotatingCollection(db, 'events', options) };
}

test('only the blocks that may match are read, and explain counts them', async () => {
  const documents = many(10_000, (n) => ({ user: `u${n >> 10}`, other: n }));
  const { events, plain } = await exported(documents, { indexes: [{ user: 1, time: 1 }] });
  for (const [filter, blocks] of [
    [{}, 5],
    [{ other: 5 }, 5],
    [{ _id: 4500 }, 1],
    [{ _id: -1 }, 0],
    [{ _id: { $in: [1, 9999] } }, 2],
    [{ _id: { $in: ids(documents.slice(100, 200)) } }, 1],
    [{ user: 'u1' }, 2],
    [{ user: 'u1', _id: 1500 }, 1],
    [{ $or: [{ user: 'u0' }, { _id: 9000 }] }, 2],
    [{ $or: [{ user: 'u0' }, { other: 9000 }] }, 5],
    [{ $nor: [{ user: 'u0' }] }, 5],
    [{ time: { $gte: minute(1999), $lt: minute(4000) } }, 2],
  ]) {
    const [explained] = (await events.find(filter).explain()).exports;
    expect([filter, explained]).toMatchObject([filter, { blocks, totalBlocks: 5 }]);
    expect(explained.bytes < explained.totalBytes).toBe(blocks < 5);
    expect(await events.countDocuments(filter)).toBe(await plain.countDocuments(filter));
  }
});

test('no block and no document is skipped where the server would find a match', async () => {
  const values = [
    ...[7, new Double(7), Long.fromNumber(7), Decimal128.fromString('7.00'), '7'],
    ...[0, new Double(-0), Decimal128.fromString('-0E+5'), NaN, Decimal128.fromString('NaN')],
    ...[0.5, Decimal128.fromString('0.50'), 0.1, Decimal128.fromString('0.1'), Infinity],
    ...[2 ** 62, Long.fromBigInt(2n ** 62n), Long.fromBigInt(2n ** 62n + 1n)],
    ...['a', 'A', 'á', new BSONSymbol('a'), /a/, null, [], [null], [7, 'a'], [[7]], true],
    ...[
      { x: 7 },
      { x: new Double(7) },
      { x: 'A' },
      { x: 'a' },
      { x: [7] },
      [{ x: 7 }, { y: 1 }],
      { 0: 7 },
    ],
    ...[new Binary(Buffer.from('a')), minute(1)],
  ];
  // Each document is too large to share a block.
  const padding = 'x'.repeat(600_000);
  const documents = [...values.map((v) => ({ v })), {}].map((one, _id) => ({
    _id,
    time: minute(0),
    ...one,
    padding,
  }));
  const indexes = [{ v: 1 }, { 'v.x': 1 }, { 'v.0': 1 }];
  const { events, plain } = await exported(documents, { indexes });
  const filters = values.flatMap((v) => [{ v }, { 'v.x': { $in: [v] } }]).concat({ 'v.0': 7 });
  const collated = ['a', { x: 'a' }, 7].map((v) => [{ v }, { locale: 'en', strength: 1 }]);
  for (const [filter, collation] of [...filters.map((filter) => [filter]), ...collated]) {
    const options = { collation, projection: { _id: 1 } };
    const expected = await plain.find(filter, options).toArray();
    expect([filter, await events.find(filter, options).toArray()]).toEqual([filter, expected]);
  }
  expect((await events.find({ v: 0.5 }).explain()).exports[0].blocks).toBe(2);
});

describe('with more than one command can carry', () => {
  const random = seededRandom(5);
  const text = 'x'.repeat(2000);
  // Out of time order, and with a time that many share.
  const documents = many(9000, (n) => ({
    time: minute(n % 3 ? Math.floor(random() * 40_000) : 20_000),
    k: n % 7,
    price: Math.round(random() * 1e5) / 100,
    text,
  }));
  const hot = [{ _id: -1, time: utc(NOW), k: 1, price: 0.1, text }];

  test('sorts, groupings and pipelines that stream still answer', async () => {
    const { db, events, plain } = await exported(documents, { hot });
    const sort = { price: -1, _id: 1 };
    for (const options of [
      { sort },
      { sort, skip: 8000, limit: 500 },
      { sort: { $natural: -1 }, limit: 3000 },
    ]) {
      const [found, expected] = await Promise.all(
        [events, plain].map((one) => one.find({}, options).toArray()),
      );
      expect(ids(found)).toEqual(ids(expected));
      expect(found[0]).toEqual(expected[0]);
    }
    const byId = { $sort: { _id: 1 } };
    for (const pipeline of [
      [
        {
          $group: {
            _id: '$k',
            sum: { $sum: '$price' },
            mean: { $avg: '$price' },
            text: { $addToSet: '$text' },
          },
        },
        byId,
      ],
      [
        {
          $group: {
            _id: '$k',
            first: { $first: '$price' },
            last: { $last: '$price' },
            all: { $push: '$_id' },
          },
        },
        byId,
      ],
      [{ $sort: sort }, { $group: { _id: '$k', top: { $first: '$$ROOT' } } }, byId],
      [{ $sort: sort }, { $set: { text: { $strLenCP: '$text' } } }],
      [{ $bucket: { groupBy: '$price', boundaries: [0, 500, 1001] } }],
      [{ $facet: { total: [{ $count: 'n' }], top: [{ $sort: sort }, { $limit: 3 }] } }],
      [{ $sample: { size: 5 } }, { $project: { _id: 0, text: 1 } }],
    ])
      expect(await events.aggregate(pipeline).toArray()).toEqual(
        await plain.aggregate(pipeline).toArray(),
      );

    await events.aggregate([{ $match: { k: { $gte: 0 } } }, { $out: 'copy' }]).toArray();
    expect(await db.collection('copy').countDocuments({ text })).toBe(9001);
    expect(await names(db)).toEqual(['copy', 'events', 'plain']);
  });

  test('what cannot be done in parts says so, and points to restore', async () => {
    const { events } = await exported(documents);
    const numbered = {
      $setWindowFields: { sortBy: { price: 1 }, output: { n: { $documentNumber: {} } } },
    };
    const refused = (message) => ({ code: 'UNSUPPORTED', message: expect.stringMatching(message) });
    await expect(events.aggregate([numbered]).toArray()).rejects.toMatchObject(
      refused(/15 MB.*mongo-rotate restore/),
    );
    expect(await events.aggregate([{ $unset: 'text' }, numbered]).toArray()).toHaveLength(9000);
    await expect(events.findOne({ $text: { $search: 'x' } })).rejects.toMatchObject(
      refused(/\$text.*restore/),
    );
  });
});

test('a document of the largest size is read', async () => {
  const document = { _id: 1, time: minute(1), text: '' };
  document.text = 'x'.repeat(2 ** 24 - 1 - BSON.calculateObjectSize(document));
  const { events } = await exported([document]);
  expect((await events.findOne()).text).toHaveLength(document.text.length);
});

test('a lookup or a union with the series itself sees the exports, and so do find-only projections', async () => {
  const documents = many(20, (n) => ({
    next: n + 1,
    a: [{ b: [1, 2, 3] }, { c: n }, 5],
    d: { b: [n, 0] },
  }));
  const { events, plain } = await exported(documents, {
    hot: [{ _id: 99, time: utc(NOW), next: 3 }],
  });
  const recent = { $match: { time: utc(NOW) } };
  for (const stages of [
    (from) => [recent, { $lookup: { from, localField: 'next', foreignField: '_id', as: 'found' } }],
    (from) => [
      {
        $lookup: {
          from,
          let: { n: '$next' },
          pipeline: [{ $match: { $expr: { $eq: ['$_id', '$$n'] } } }],
          as: 'found',
        },
      },
    ],
    (coll) => [recent, { $unionWith: { coll, pipeline: [{ $match: { next: 3 } }] } }],
  ])
    expect(await events.aggregate(stages('events')).toArray()).toEqual(
      await plain.aggregate(stages('plain')).toArray(),
    );
  for (const projection of [
    { 'a.b': { $slice: [-2, 1] } },
    { next: 1, 'd.b': { $slice: -1 } },
    { a: { $elemMatch: { c: { $lt: 5 } } }, d: 1 },
  ]) {
    const [found, expected] = await Promise.all(
      [events, plain].map((one) => one.find({}, { projection }).toArray()),
    );
    expect(JSON.stringify(found)).toBe(JSON.stringify(expected));
  }
});

function flip(path, at) {
  const bytes = readFileSync(path);
  bytes[Math.floor(bytes.length * at)] ^= 1;
  writeFileSync(path, bytes);
}

test.each([
  ['no data', (stem) => rmSync(`${stem}.bson.gz`)],
  ['no manifest', (stem) => rmSync(`${stem}.manifest.json`)],
  ['no index', (stem) => rmSync(`${stem}.blocks`)],
  ['data cut short', (stem) => truncateSync(`${stem}.bson.gz`, 100)],
  ['a flipped bit in the data', (stem) => flip(`${stem}.bson.gz`, 0.5)],
  ['a flipped bit in the table', (stem) => flip(`${stem}.blocks`, 0.1)],
  ['a flipped bit in a filter', (stem) => flip(`${stem}.blocks`, 0.97)],
  ['a flipped bit, from 0.1.0', (stem) => (removeIndex(stem), flip(`${stem}.bson.gz`, 0.5))],
])('an export with %s fails the queries that need it', async (name, damage) => {
  const { events, stem } = await exported(
    many(10, () => ({})),
    { hot: [{ time: utc(NOW) }] },
  );
  damage(stem);
  const failure = { code: 'EXPORT', message: expect.stringContaining('events-202601') };
  await expect(events.findOne({ _id: 0 })).rejects.toMatchObject(failure);
  await expect(events.countDocuments({ _id: 0 })).rejects.toMatchObject(failure);
  if (!name.includes('0.1.0'))
    expect(await events.countDocuments({ time: { $gte: utc('2026-02-01') } })).toBe(1);
});

test('a copy in a database that has lost documents, or is gone, fails the query', async () => {
  const other = freshDatabase();
  const { events } = await exported(
    many(10, () => ({})),
    { exportTo: { database: other.databaseName } },
  );
  await other.collection('events-202601').deleteOne({ _id: 3 });
  await expect(events.countDocuments()).rejects.toThrow('its 9 documents are not the 10');
  await other.dropCollection('events-202601');
  await expect(events.countDocuments()).rejects.toMatchObject({ code: 'EXPORT' });
});

describe.each(STORES)('in a store of the kind %s', (_kind, fresh) => {
  test('a period counts once while it is dropped and restored, and an erasure gives a right answer', async () => {
    const db = freshDatabase();
    await makeMonths(db, ...monthsOf(2026, 6, 8));
    await db.collection('events-202601').insertMany(many(4500, (n) => ({ user: n % 3 })));
    const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: await fresh() });
    await rotator.rotate();
    const events = rotatingCollection(db, 'events', { includeExports: true });
    const reads = [
      () => events.countDocuments(),
      async () => (await events.find().sort({ time: 1 }).toArray()).length,
      async () => (await events.find().stream().toArray()).length,
    ];
    async function answersDuring(work) {
      let isWorking = true;
      const answers = new Set();
      const reading = reads.map(async (read) => {
        while (isWorking)
          answers.add(await read().catch((error) => (error.retryable ? 'retry' : error)));
      });
      await work().finally(() => (isWorking = false));
      await Promise.all(reading);
      answers.delete('retry');
      return [...answers];
    }
    const cycle = async () => {
      for (let round = 0; round < repetitions(1, 4); round++) {
        await rotator.prune({ yes: true });
        expect(await names(db)).not.toContain('events-202601');
        await rotator.restore('2026-01');
        await rotator.release('2026-01');
      }
      await rotator.prune({ yes: true });
    };
    expect(await answersDuring(cycle)).toEqual([4503]);
    reads.splice(
      0,
      3,
      () => events.countDocuments({ user: { $ne: 0 } }),
      async () =>
        (
          await events
            .find({ user: { $ne: 0 } })
            .stream()
            .toArray()
        ).length,
    );
    expect(await answersDuring(() => rotator.erase({ user: 0 }, { yes: true }))).toEqual([3003]);
    expect(await events.countDocuments()).toBe(3003);
  });

  test('a new database, a transaction, a snapshot and a strict client read it', async () => {
    const exportTo = await fresh();
    const { db, events, options } = await exported(
      many(10, () => ({})),
      { exportTo },
    );
    const elsewhere = { ...options, exportTo: { ...exportTo, sourceDatabase: db.databaseName } };
    const empty = freshDatabase();
    expect(await rotatingCollection(empty, 'events', elsewhere).countDocuments()).toBe(10);
    expect(await empty.listCollections().toArray()).toEqual([]);

    await db.createCollection('events');
    const total = [{ $sort: { _id: 1 } }, { $group: { _id: null, all: { $push: '$_id' } } }];
    const read = async (series, session) => [
      await series.countDocuments({}, { session }),
      (await series.distinct('_id', {}, { session })).length,
      (await series.page({}, { session })).documents.length,
      (await series.aggregate(total, { session }).next()).all.length,
    ];
    await db.client.withSession((session) =>
      session.withTransaction(async () => {
        await events.insertOne({ _id: 50, time: utc(NOW) }, { session });
        expect(await read(events, session)).toEqual([11, 11, 11, 11]);
        expect(await read(events)).toEqual([10, 10, 10, 10]);
      }),
    );
    const strict = rotatingCollection(connect(db.uri, STRICT), 'events', options);
    const majority = rotatingCollection(db, 'events', {
      ...options,
      readConcern: 'majority',
      readPreference: 'nearest',
    });
    for (const series of [strict, majority]) expect(await read(series)).toEqual([11, 11, 11, 11]);
    await db.client.withSession({ snapshot: true }, async (session) =>
      expect(await read(events, session)).toEqual([11, 11, 11, 11]),
    );
  });
});

test('writes never see exports, and each read may choose', async () => {
  const { db, events, options } = await exported(many(3, (n) => ({ n })));
  expect((await events.updateMany({}, { $set: { seen: true } })).matchedCount).toBe(0);
  expect(await events.findOneAndDelete({}, { sort: { n: 1 }, includeExports: true })).toBeNull();
  expect(
    (await events.updateOne({ n: 1 }, { $set: { time: utc(NOW) } }, { upsert: true }))
      .upsertedCount,
  ).toBe(1);
  expect(await events.countDocuments({}, { includeExports: false })).toBe(1);
  const hot = rotatingCollection(db, 'events', { exportTo: options.exportTo });
  expect([
    await hot.countDocuments(),
    await hot.countDocuments({}, { includeExports: true }),
  ]).toEqual([1, 4]);
  expect(() => rotatingCollection(db, 'events', { includeExports: 'false' })).toThrow(
    'true or false',
  );
  await expect(events.find({}, { signal: AbortSignal.abort() }).toArray()).rejects.toThrow(
    'aborted',
  );
});

test.each([8, 9])('Mongoose %i reads exports', async (major) => {
  const { Mongoose } = createRequire(import.meta.url)(`mongoose${major}`);
  const { db, options } = await exported(many(5, (n) => ({ _id: new BSON.ObjectId(), n })));
  const mongoose = await new Mongoose().connect(db.uri);
  afterTest(() => mongoose.disconnect());
  const schema = new mongoose.Schema({ time: Date, n: Number }).plugin(rotatingPlugin, options);
  const Event = mongoose.model('Event', schema);
  await Event.init();
  const [top] = await Event.find().sort('-n');
  expect([top.n, (await Event.findById(top._id)).n, await Event.countDocuments()]).toEqual([
    4, 4, 5,
  ]);
  expect(await Event.countDocuments().setOptions({ includeExports: false })).toBe(0);
});

test('the commands point to an export that has several periods, by its times', async () => {
  const db = freshDatabase();
  const times = ['2026-01-15', '2026-02-15'];
  await db.collection('events').insertMany(times.map((time) => ({ time: utc(time) })));
  const events = { ...keep(3), exportTo: { directory: scratchFolder() } };
  await rotatorAt(db, '2026-10-20', events).runOnce();
  const [january, earlier, restore] = await Promise.all([
    cli(db, ['count', '--from', '2026-01', '--to', '2026-02']),
    cli(db, ['count', '--to', '2026-01']),
    cli(db, ['restore', '2026-01']),
  ]);
  expect(january).toMatchObject({ stdout: '0\n', stderr: expect.stringContaining('(202602)') });
  expect(earlier).toMatchObject({ stdout: '0\n', stderr: '' });
  expect(restore.stderr).toContain('The export of 202602 spans that time too');
});

test('the command reads exports with the flag, and without it says what it leaves out', async () => {
  const { db, options } = await exported(
    many(3, () => ({ n: new Double(1) })),
    { hot: [{ time: utc(NOW) }] },
  );
  const fromFile = [
    '--config',
    configFile({
      collections: {
        events: { exportTo: { ...options.exportTo, sourceDatabase: db.databaseName } },
      },
    }),
  ];
  const leftOut = expect.stringMatching(
    /leaves out 1 exported period \(202601\).*--include-exports/,
  );
  const results = await Promise.all([
    cli(db, ['count']),
    cli(db, ['aggregate', '[{$count: "n"}]']),
    cli(freshDatabase(), ['find', ...fromFile]),
    cli(db, ['count', '--from', '2026-02-01']),
    cli(db, ['count', '--include-exports']),
    cli(db, ['find', '{_id: 1}', '--project', 'n', '--include-exports']),
    cli(db, ['count', '--include-exports', '--explain']),
  ]);
  expect(results).toMatchObject([
    { stdout: '1\n', stderr: leftOut },
    { stdout: '{"n":1}\n', stderr: leftOut },
    { stdout: '', stderr: leftOut },
    { stdout: '1\n', stderr: '' },
    { stdout: '4\n', stderr: '' },
    { stdout: '{"_id":1,"n":1.0}\n', stderr: '' },
    { stdout: expect.stringMatching(/202601.bson.gz: 1 of 1 block may match; \d+ B of/) },
  ]);
});

test('a new database is taken for a mistyped one only if no exports are found for it', async () => {
  const { db, options } = await exported(many(3, () => ({})));
  const run = (args, sourceDatabase) => {
    const exportTo = { ...options.exportTo, sourceDatabase };
    const file = configFile({ collections: { events: { exportTo } } });
    return cli(freshDatabase(), [...args, '--config', file]);
  };
  const warning = expect.stringContaining('there is no database');
  const results = await Promise.all([
    run(['count', '--include-exports'], db.databaseName),
    run(['count', '--include-exports'], 'another'),
    run(['restore', '2026-01'], db.databaseName),
    run(['restore', '2026-01', '--dry-run'], 'another'),
  ]);
  expect(results).toMatchObject([
    { stdout: '3\n', stderr: '' },
    { stdout: '0\n', stderr: warning },
    { code: 0, stderr: expect.not.stringContaining('warning') },
    { code: 2, stderr: warning },
  ]);
});
