import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  actions,
  afterTest,
  connect,
  freshDatabase,
  insertTimes,
  makeMonths,
  REPLICA_SET,
  rotatorAt,
  utc,
} from '../support/database.js';
import { scatter } from '../support/differential.js';
import { generator } from '../support/generate.js';
import { repetitions } from '../support/repetitions.js';
import { compareInTransactions, countOverlaps, inSession, STRICT } from '../support/sessions.js';

const NOW = '2026-10-20';
const QUERIES = repetitions(24, 200);
const CLIENTS = [
  ['an ordinary client', {}],
  ['a strict client', STRICT],
];

function startSession(db, options = undefined) {
  const session = db.client.startSession(options);
  afterTest(() => session.endSession());
  return session;
}

/** Two fenced months, and a live collection with one document of its own and a late one. */
async function makeSeries(client = {}, series = {}) {
  const own = freshDatabase();
  await makeMonths(own, '2026-08', '2026-09');
  const rotator = rotatorAt(own, NOW, series);
  await rotator.runOnce();
  await insertTimes(own, 'events', '2026-10-15', '2026-08-20');
  const db = connect(own.uri, { ...client, monitorCommands: true });
  return { own, db, rotator, events: rotatingCollection(db, 'events'), session: startSession(db) };
}

/** How many documents each kind of read finds. */
async function totals(events) {
  const length = async (cursor) => (await cursor.toArray()).length;
  const facet = [{ $facet: { all: [{ $count: 'n' }] } }];
  return [
    ...new Set(
      await Promise.all([
        length(events.find({}, { batchSize: 1 })),
        length(events.find({}, { sort: { time: -1 }, batchSize: 1 })),
        length(events.find({}, { sort: { a: 1, _id: -1 } })),
        length(events.aggregate([{ $set: { a: 1 } }])),
        events.countDocuments({}),
        events.countDocuments({ time: { $gte: utc('2026-08-01') } }),
        events.distinct('_id', {}).then((ids) => ids.length),
        events.page({}, { limit: 10_000 }).then(({ documents }) => documents.length),
        events
          .aggregate(facet)
          .toArray()
          .then(([{ all }]) => all[0]?.n ?? 0),
      ]),
    ),
  ];
}

test.each([
  ['fenced months', { seed: 31 }],
  ['many weeks, at a snapshot', { seed: 32, period: 'week', level: 'snapshot' }],
  ['months whose ids recur', { seed: 33, recurringIds: true }],
  ['months on a strict client', { seed: 34, client: STRICT }],
])('in a transaction, %s answer as one collection', async (_name, settings) => {
  const { seed, period, level = 'local', recurringIds, client } = settings;
  const own = freshDatabase();
  const make = generator(SEEDED.seed * 1000 + seed, { recurringIds });
  const plain = await scatter(own, make, 'time', {}, period);
  await rotatorAt(own, '2026-08-20', { period, appendOnly: true }).runOnce();
  const db = connect(own.uri, { ...client, monitorCommands: true });
  const tally = countOverlaps(db.client);
  const options = { readConcern: { level } };
  expect(await compareInTransactions(db, plain, make, QUERIES, options)).toBeGreaterThan(
    QUERIES / 3,
  );
  expect(tally.commands).toBeGreaterThan(QUERIES);
  expect(tally.overlaps).toBe(0);
  expect(await own.collection('mongo_rotate.partials').countDocuments()).toBe(0);
});

test.each(CLIENTS)(
  'with %s, a transaction reads its snapshot and its writes',
  async (_, client) => {
    const { own, db, events, session } = await makeSeries(client);
    const tally = countOverlaps(db.client);
    session.startTransaction();
    await db.collection('events').insertOne({ time: utc('2026-10-16') }, { session });
    await db.collection('events-202609').insertOne({ time: utc('2026-09-16') }, { session });
    await insertTimes(own, 'events-202608', '2026-08-16', '2026-08-17', '2026-08-18');
    expect(await totals(inSession(events, session))).toEqual([6]);
    expect(await events.estimatedDocumentCount({ session })).toBe(6);
    expect(await totals(events)).toEqual([7]);
    for await (const { _id } of events.find({}, { session, batchSize: 1 }).limit(3))
      await db.collection('seen').insertOne({ _id }, { session });
    await session.commitTransaction();
    expect(await totals(inSession(events, session))).toEqual([9]);
    expect([await db.collection('seen').countDocuments(), tally.overlaps]).toEqual([3, 0]);
  },
);

test('a transaction reads the live collection that it has created', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-08');
  const session = startSession(db);
  const events = inSession(rotatingCollection(db, 'events'), session);
  session.startTransaction();
  expect(await totals(events)).toEqual([1]);
  await db.collection('events').insertOne({ time: utc(NOW) }, { session });
  expect(await totals(events)).toEqual([2]);
});

test.each(CLIENTS)('with %s, a change after the snapshot is never misread', async (_, client) => {
  for (const level of ['local', 'snapshot']) {
    for (const method of ['rotate', 'refile']) {
      const { own, db, rotator, events, session } = await makeSeries(client);
      await insertTimes(own, 'events-202607', '2026-09-10');
      const seen = [];
      let tries = 0;
      await session.withTransaction(
        async () => {
          await db.collection('other').findOne({}, { session });
          if (tries++ === 0)
            expect(actions(await rotator[method]({ force: true }))).toContain(method);
          seen.push(...(await totals(inSession(events, session))));
          const august = { time: { $lt: utc('2026-09-01') } };
          seen.push(await events.countDocuments(august, { session }));
        },
        { readConcern: { level } },
      );
      expect(seen).toEqual([5, 2]);
      expect(tries).toBeLessThanOrEqual(2);
    }
  }
});

test('a change that is over before a transaction begins does not fail it', async () => {
  const { own, rotator, events, session } = await makeSeries();
  const changes = [
    () => undefined,
    () => rotator.rotate({ force: true }),
    () => own.collection('events-202609').rename('events-202609-p2'),
  ];
  for (const change of changes) {
    await change();
    session.startTransaction();
    expect(await totals(inSession(events, session))).toEqual([4]);
    await session.commitTransaction();
  }
});

test.each(CLIENTS)('with %s, transactions stay right under rotations', async (_, client) => {
  const { own, db, rotator, events, session } = await makeSeries(client);
  await own.collection('total').insertOne({ n: 4 });
  let rotations = 0;
  const stop = loop(async () => {
    const { series } = await rotator.rotate({ force: true });
    rotations += series[0].steps.filter(({ action }) => action === 'rotate').length;
  });
  while (rotations < repetitions(3, 15)) {
    await session.withTransaction(async () => {
      const { n } = await db
        .collection('total')
        .findOneAndUpdate({}, { $inc: { n: 1 } }, { session });
      expect(await totals(inSession(events, session))).toEqual([n]);
      await db.collection('events').insertOne({ time: utc('2026-09-10') }, { session });
      expect(await events.countDocuments({}, { session })).toBe(n + 1);
    });
  }
  expect((await stop()).errors).toEqual([]);
});

test('what a transaction cannot run is refused by name, and leaves it usable', async () => {
  const { own, db, events, session } = await makeSeries();
  const large = (month) =>
    Array.from({ length: 9 }, (_, n) => ({ n, time: utc(`${month}-02`), text: 'x'.repeat(1e6) }));
  await own.collection('events-202608').insertMany(large('2026-08'));
  await own.collection('events-202609').insertMany(large('2026-09'));
  const run = (...stages) => events.aggregate(stages, { session }).toArray();
  const counted = { $facet: { all: [{ $count: 'n' }] } };
  session.startTransaction();
  await db.collection('other').insertOne({}, { session });
  for (const [name, stage] of [
    ['$unionWith', { $unionWith: 'other' }],
    ['$lookup', { $lookup: { from: 'events', pipeline: [], as: 'all' } }],
    ['over 8 MB', counted],
  ]) {
    await expect(run(stage)).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining(name),
    });
  }

  // These are as large, but lie in one collection, or need little of each document.
  const september = { $match: { time: { $gte: utc('2026-09-01'), $lt: utc('2026-10-01') } } };
  expect(await run(september, counted)).toEqual([{ all: [{ n: 10 }] }]);
  expect((await run({ $group: { _id: 0, all: { $push: '$n' } } }))[0].all).toHaveLength(18);
  const sorted = await events.find({ n: { $gte: 0 } }, { session, sort: { n: -1 } }).toArray();
  expect(sorted.map(({ n, text }) => [n, text.length])).toEqual(
    Array.from({ length: 18 }, (_, position) => [8 - (position >> 1), 1e6]),
  );
  await session.commitTransaction();
  expect(await db.collection('other').countDocuments()).toBe(1);
});

test('in a transaction, a sort takes more keys than one command can hold', async () => {
  const { own, events, session } = await makeSeries();
  const { below } = generator(SEEDED.seed);
  const keys = [];
  for (const month of ['2026-08', '2026-09']) {
    // The two overlap in part, and have ties.
    const ranks = Array.from({ length: 1500 }, () => (keys.length ? 10_400 : 10_000) + below(900));
    const documents = ranks.map((rank) => ({
      key: `${rank}`.padEnd(3000),
      time: utc(`${month}-02`),
    }));
    await own.collection(`events-${month.replace('-', '')}`).insertMany(documents);
    keys.push(...ranks);
  }
  keys.sort();
  session.startTransaction();
  for (const [skip, limit] of [
    [0, 0],
    [7, 2900],
  ]) {
    const options = { session, sort: { key: 1 }, skip, limit };
    const found = await events.find({ key: { $ne: null } }, options).toArray();
    expect(found.map(({ key }) => Number(key))).toEqual(
      keys.slice(skip, limit ? skip + limit : undefined),
    );
    expect(new Set(found.map(({ _id }) => String(_id))).size).toBe(found.length);
  }
});

test('in a transaction, a text search is ranked across months', async () => {
  const db = freshDatabase();
  for (const [n, name] of ['events', 'events-202608', 'events-202609'].entries()) {
    await db.collection(name).createIndex({ text: 'text' });
    await db.collection(name).insertOne({ n, text: `needle${' hay'.repeat(n)}` });
  }
  const session = startSession(db);
  const events = inSession(rotatingCollection(db, 'events'), session);
  const [$match, score] = [{ $text: { $search: 'needle' } }, { $meta: 'textScore' }];
  const ranked = [0, 1, 2].map((n) => ({ n }));
  session.startTransaction();
  expect(await events.find($match, { sort: { score } }).toArray()).toMatchObject(ranked);
  expect(
    await events.aggregate([{ $match }, { $set: { score } }, { $sort: { score: -1 } }]).toArray(),
  ).toMatchObject(ranked);
  await expect(events.aggregate([{ $match }, { $sort: { score } }]).toArray()).rejects.toThrow(
    '$meta',
  );
});

test('a cursor does not carry on into the next transaction', async () => {
  const { events, session } = await makeSeries();
  session.startTransaction();
  const cursor = events.find({}, { session, batchSize: 1 });
  await cursor.next();
  await session.commitTransaction();
  session.startTransaction();
  await expect(cursor.toArray()).rejects.toThrow('The transaction ended');
  expect(await events.countDocuments({}, { session })).toBe(4);
});

test('a snapshot session reads one moment, or says that it no longer can', async () => {
  const { own, db, rotator, events } = await makeSeries();
  await db.collection('other').insertOne({}, { writeConcern: { w: 'majority' } });
  const atSnapshot = inSession(events, startSession(db, { snapshot: true }));
  expect(await totals(atSnapshot)).toEqual([4]);
  await insertTimes(own, 'events', '2026-10-16');
  expect(await totals(atSnapshot)).toEqual([4]);
  await rotator.rotate({ force: true });
  expect([[4], 'LAYOUT_CHANGED']).toContainEqual(
    await totals(atSnapshot).catch(({ code }) => code),
  );
  expect(await totals(inSession(events, startSession(db, { snapshot: true })))).toEqual([5]);
});

test('a session that the driver would refuse is refused', async () => {
  const { events, session } = await makeSeries();
  const count = (session) => events.countDocuments({}, { session });
  await session.endSession();
  await expect(count(session)).rejects.toMatchObject({ name: 'MongoExpiredSessionError' });
  await expect(count(startSession(connect(REPLICA_SET)))).rejects.toThrow('same MongoClient');
  await expect(count({})).rejects.toThrow('"session" is not a session');
  expect(await count(null)).toBe(4);
});
