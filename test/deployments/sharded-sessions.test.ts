import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  connect,
  insertTimes,
  makeMonths,
  rotationsIn,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { generator } from '../support/generate.js';
import { startServer } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { compareInTransactions, inSession, STRICT } from '../support/sessions.js';
import { startSecured } from '../support/users.js';

let server;
const admin = (command) => server.db.admin().command(command);
const asDaemon = () => connect(server.uriOf('shardingDaemon'));

beforeAll(async () => {
  server = await startSecured(startServer, 'sharded', { shards: 2 });
  await admin({ balancerStop: 1 });
});
afterEach(() => server.db.dropDatabase());
afterAll(() => server.stop());

test('through mongos, transactions, snapshots and strict clients answer as one collection', async () => {
  const { db } = server;
  const make = generator(SEEDED.seed);
  for (const name of ['events', 'events-202602', 'events-202603'])
    await admin({ shardCollection: `logs.${name}`, key: { _id: 'hashed' } });
  const plain = await scatter(db, make, 'time');
  const queries = repetitions(20, 100);
  const reader = connect(server.uriOf('reader'));
  const strict = rotatingCollection(connect(server.uriOf('reader'), STRICT), 'events');
  const matches = [
    await compareInTransactions(reader, plain, make, queries),
    await compareInTransactions(reader, plain, make, queries, { readConcern: 'snapshot' }),
    await compareQueries(strict, plain, make, queries),
    await reader.client.withSession({ snapshot: true }, (session) =>
      compareQueries(
        inSession(rotatingCollection(reader, 'events'), session),
        plain,
        make,
        queries,
      ),
    ),
  ];
  expect(Math.min(...matches)).toBeGreaterThan(queries / 3);
  expect(await strict.estimatedDocumentCount()).toBe(300);
});

test('a transaction whose shards see different moments of a refile starts over', async () => {
  const { db } = server;
  const shard = (name) => admin({ shardCollection: `logs.${name}`, key: { _id: 'hashed' } });
  for (const name of ['events', 'events-202609', 'other']) await shard(name);
  await makeMonths(db, '2026-01');
  const rotator = rotatorAt(asDaemon(), '2026-10-20');
  await rotator.runOnce();
  const app = connect(server.uriOf('writer'));
  const events = rotatingCollection(app, 'events');

  const { primary } = await db.client.db('config').collection('databases').findOne({ _id: 'logs' });
  const shardOf = async (_id) =>
    (await db.collection('other').find({ _id }).explain()).queryPlanner.winningPlan.shards[0];
  let _id = 0;
  while ((await shardOf(_id)).shardName === primary) _id++;
  // One reaches only the shard that has the state, and the other only the one that does not.
  const beginnings = [
    (session) => events.findOne({}, { session }),
    (session) => app.collection('other').findOne({ _id }, { session }),
  ];
  for (const [position, begin] of beginnings.entries()) {
    const misfiled = `events-20260${position + 5}`;
    await shard(misfiled);
    await insertTimes(db, misfiled, ...Array(20).fill('2026-09-15'));
    let tries = 0;
    const counted = await app.client.withSession((session) =>
      session.withTransaction(async () => {
        await begin(session);
        if (tries++ === 0) await rotator.refile();
        return events.countDocuments({}, { session });
      }),
    );
    expect([counted, tries]).toEqual([21 + 20 * position, 2]);
  }
  expect(await db.collection('events-202609').countDocuments()).toBe(40);

  // One that begins after the refile needs no second try.
  await app.client.withSession(async (session) => {
    session.startTransaction();
    await beginnings[1](session);
    expect(await events.countDocuments({}, { session })).toBe(41);
  });
});

test.each(
  [
    ['local', {}],
    ['snapshot', {}],
    ['local', STRICT],
  ].slice(0, repetitions(1, 3)),
)('at %s, transactions on a client with %j stay right under rotations', async (level, client) => {
  await admin({ shardCollection: 'logs.events', key: { _id: 'hashed' } });
  await admin({ shardCollection: 'logs.other', key: { _id: 'hashed' } });
  const rotator = rotatorAt(asDaemon(), '2026-10-20');
  await rotator.runOnce();
  const app = connect(server.uriOf('writer'), client);
  const events = rotatingCollection(app, 'events');
  const stop = loop(() => rotator.rotate({ force: true }));
  await app.client.withSession(async (session) => {
    for (let n = 1; (await rotationsIn(server.db)) < repetitions(2, 6); n++) {
      await app.collection('events').insertOne({ time: utc('2026-09-10') }, { session });
      async function work() {
        await app.collection('other').findOne({}, { session });
        expect(await events.countDocuments({}, { session })).toBe(n);
        expect(await events.find({}, { session, sort: { _id: 1 } }).toArray()).toHaveLength(n);
      }
      await session.withTransaction(work, { readConcern: { level } });
    }
  });
  expect((await stop()).errors).toEqual([]);
});

test('through mongos, the read role queries exports, also in transactions and when strict', async () => {
  const { db } = server;
  const make = generator(SEEDED.seed);
  for (const name of ['events', 'events-202602', 'events-202603'])
    await admin({ shardCollection: `logs.${name}`, key: { _id: 'hashed' } });
  const plain = await scatter(db, make, 'time');
  const exportTo = { directory: scratchFolder() };
  await rotatorAt(db, '2026-08-20', { exportTo }).export('2026-01..2026-03');
  for (const name of ['events-202601', 'events-202603']) await db.dropCollection(name);
  const options = { includeExports: true, exportTo, appendOnly: true };
  const queries = repetitions(12, 100);
  const reader = connect(server.uriOf('reader'));
  const strict = connect(server.uriOf('reader'), STRICT);
  const matches = [
    await compareQueries(rotatingCollection(reader, 'events', options), plain, make, queries),
    await compareQueries(rotatingCollection(strict, 'events', options), plain, make, queries),
    await compareInTransactions(reader, plain, make, queries, undefined, options),
  ];
  for (const count of matches) expect(count).toBeGreaterThan(queries / 3);
  expect(await db.collection('mongo_rotate.partials').countDocuments()).toBe(0);
});
