import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { BSON, Double, Long, MaxKey, MinKey } from 'mongodb';
import { createRotator, rotatingCollection } from '../../src/index.js';
import { besideTransaction } from '../support/application.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  actions,
  allDocuments,
  connect,
  counts,
  definitionOf,
  failCommands,
  insertTimes,
  names,
  rotatorAt,
  scratchFolder,
  until,
  utc,
} from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { asHex } from '../support/every-type.js';
import { generator } from '../support/generate.js';
import { cli, startScript, startServer, writeScratchFile } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { compressorsOf } from '../support/storage.js';
import { startSecured } from '../support/users.js';
import { AGAIN, readViewDuringChanges, suspendedRead } from '../support/view.js';
import { compareWrites } from '../support/write-model.js';

let server;
let shards;
const admin = (command) => server.db.admin().command(command);
const config = (name) => server.db.client.db('config').collection(name);
const asDaemon = () => connect(server.uriOf('shardingDaemon'));

beforeAll(async () => {
  server = await startSecured(startServer, 'sharded', { shards: 2 });
  shards = await config('shards').distinct('_id');
  // The tests look at where this tool puts chunks, not at where the balancer moves them later.
  await admin({ balancerStop: 1 });
});
afterEach(() => server.db.dropDatabase());
afterAll(() => server.stop());

async function shardEvents(key) {
  await server.db.collection('events').createIndexes([{ key: { time: 1 } }, { key: { host: 1 } }]);
  await admin({ shardCollection: 'logs.events', key });
}

async function shardingOf(name) {
  const { key, uuid } = await config('collections').findOne({ _id: `logs.${name}` });
  return { key, shards: (await config('chunks').distinct('shard', { uuid })).length };
}

test.each([
  [{ time: 1 }, 1, ['note']],
  [{ _id: 'hashed' }, 2, []],
  [{ path: 1, time: 1 }, 1, []],
])(
  'with the key %j, a series is rotated, refiled, exported, restored and imported into',
  async (key, spread, warnings) => {
    const { db } = server;
    await shardEvents(key);
    const before = await definitionOf(db, 'events');
    await db.collection('events').insertMany(
      Array.from({ length: 90 }, (_, n) => ({
        path: `/${n}`,
        time: utc(`2026-${['01', '09', '10'][n % 3]}-15`),
      })),
    );
    const rotator = rotatorAt(asDaemon(), '2026-11-01', {
      retention: { periods: 3 },
      view: 'all',
      exportTo: { directory: scratchFolder() },
    });
    await rotator.runOnce();
    expect(await counts(db)).toEqual({
      all: 60,
      events: 0,
      'events-202609': 30,
      'events-202610': 30,
    });
    expect(await definitionOf(db, 'events')).toEqual(before);
    await rotator.restore('202601');
    await cli({ uri: server.uriOf('shardingDaemon') }, [
      'import',
      writeScratchFile('a.json', '{"time":"2026-08-15"}'),
    ]);
    for (const name of ['events', 'events-202601', 'events-202608', 'events-202609'])
      expect(await shardingOf(name)).toEqual({ key, shards: spread });

    const events = rotatingCollection(asDaemon(), 'events');
    expect(
      await events.updateMany({ path: { $exists: true } }, { $set: { seen: true } }),
    ).toMatchObject({ modifiedCount: 90 });
    expect(await events.countDocuments()).toBe(91);
    const { erased } = (await rotator.erase({ path: { $in: ['/0', '/1'] } }, { yes: true }))
      .series[0];
    expect(erased).toMatchObject({ database: 2, exports: [{ period: '202601', documents: 1 }] });
    expect(
      (await rotator.check()).series[0].findings
        .filter(({ level }) => level !== 'ok')
        .map(({ level }) => level),
    ).toEqual(warnings);
  },
);

test('under writers, each fresh collection is complete and spread, and counts leave out orphans', async () => {
  const { db } = server;
  await shardEvents({ _id: 'hashed' });
  const before = await definitionOf(db, 'events');
  const writers = await startScript('writers', {
    uri: server.uriOf('writer'),
    writers: 8,
    pauseMs: 20,
  });
  const rotator = createRotator(asDaemon(), { collections: { events: {} } });
  for (let rotations = 0; rotations < 4; rotations++) {
    await until(() => db.collection('events').findOne());
    await rotator.rotate({ force: true });
    expect([await definitionOf(db, 'events'), await shardingOf('events')]).toEqual([
      before,
      { key: { _id: 'hashed' }, shards: 2 },
    ]);
  }
  const { acknowledged, errors } = await writers.stop();
  const events = rotatingCollection(connect(server.uriOf('reader')), 'events');
  const { collections } = (await rotator.status()).series[0];
  const totals = [
    (await allDocuments(db)).length,
    await events.countDocuments(),
    await events.estimatedDocumentCount(),
    collections.reduce((sum, { documents }) => sum + documents, 0),
  ];
  expect([errors, ...totals]).toEqual([[], ...Array(4).fill(acknowledged.length)]);
  expect(Object.keys(collections.at(-1).shards).sort()).toEqual(shards);
  expect((await names(db)).filter((name) => !name.startsWith('events'))).toEqual([]);
});

test('zones are carried over', async () => {
  await admin({ addShardToZone: shards[0], zone: 'eu' });
  await admin({ addShardToZone: shards[1], zone: 'us' });
  await shardEvents({ region: 1, time: 1 });
  for (const zone of ['eu', 'us']) {
    await admin({
      updateZoneKeyRange: 'logs.events',
      min: { region: zone, time: new MinKey() },
      max: { region: zone, time: new MaxKey() },
      zone,
    });
  }
  await server.db.collection('events').insertOne({ region: 'eu', time: utc('2026-10-15') });
  await rotatorAt(asDaemon(), '2026-11-01').runOnce();
  expect([
    await config('tags').distinct('tag', { ns: 'logs.events' }),
    (await shardingOf('events')).shards,
  ]).toEqual([['eu', 'us'], 2]);
  expect(await config('tags').distinct('ns')).toEqual(['logs.events', 'logs.events-202610']);
});

test('a shard key and its zones keep their key order and number types', async () => {
  const fields = (host, code) =>
    new Map([
      ['host', host],
      ['404', code],
    ]);
  const [min, max] = [fields(new Double(1), Long.fromInt(1)), fields(new Double(2), new MaxKey())];
  await admin({ addShardToZone: shards[0], zone: 'low' });
  await shardEvents(fields(1, 1));
  await admin({ updateZoneKeyRange: 'logs.events', min, max, zone: 'low' });
  await server.db.collection('events').insertOne({ time: utc('2026-10-15') });
  const rotator = rotatorAt(asDaemon(), '2026-11-01', { exportTo: { directory: scratchFolder() } });
  await rotator.runOnce();
  await rotator.export('2026-10');
  await server.db.dropCollection('events-202610');
  await rotator.restore('2026-10');
  for (const ns of ['logs.events', 'logs.events-202610']) {
    const stored = await Promise.all([
      config('collections').findOne({ _id: ns }, { raw: true, projection: { _id: 0, key: 1 } }),
      config('tags').findOne({ ns }, { raw: true, projection: { _id: 0, min: 1 } }),
    ]);
    expect(asHex(stored)).toEqual(
      asHex([{ key: fields(1, 1) }, { min }].map((one) => BSON.serialize(one))),
    );
  }
});

test('through mongos, the view is right or fails, for a user with the read role', async () => {
  await shardEvents({ _id: 'hashed' });
  const reader = connect(server.uriOf('reader'));
  const { wrong, refused } = await readViewDuringChanges(server.db, asDaemon(), reader, 2);
  expect(wrong).toEqual([]);
  expect(refused).toBeGreaterThan(0);
});

test('a view that is kept without collMod fails a query that overlaps a move, and then is right', async () => {
  await insertTimes(server.db, 'events-202609', '2026-09-15');
  await insertTimes(server.db, 'events', ...Array(300).fill('2026-10-15'));
  const rotator = rotatorAt(connect(server.uriOf('writer')), '2026-10-20', { view: 'all' });
  await rotator.runOnce();
  await insertTimes(server.db, 'events-202608', '2026-09-15');
  await rotator.prune();
  const reader = connect(server.uriOf('reader'));
  const finish = await suspendedRead(reader);
  await rotator.refile();
  await expect(finish()).rejects.toThrow(AGAIN);
  expect(await reader.collection('all').countDocuments()).toBe(302);
});

test('shardKey shards the next collection, and a user who could not do so is refused', async () => {
  await server.db.collection('events').insertOne({ time: utc('2026-09-15') });
  await rotatorAt(connect(server.uriOf('writer')), '2026-10-01').runOnce();
  await server.db.collection('events').insertOne({ time: utc('2026-10-15') });
  await rotatorAt(asDaemon(), '2026-11-01', { shardKey: { _id: 'hashed' } }).runOnce();
  expect(await shardingOf('events')).toEqual({ key: { _id: 'hashed' }, shards: 2 });
  await expect(
    rotatorAt(connect(server.uriOf('writer')), '2026-12-01').runOnce(),
  ).rejects.toMatchObject({ code: 'PRIVILEGE' });
});

test('reads through mongos answer as one collection', async () => {
  const make = generator(SEEDED.seed);
  const plain = await scatter(server.db, make, 'time');
  for (const name of ['events', 'events-202602', 'events-202605']) {
    await server.db.collection(name).createIndex({ _id: 'hashed' });
    await admin({ shardCollection: `logs.${name}`, key: { _id: 'hashed' } });
  }
  await rotatorAt(asDaemon(), '2026-08-20', { appendOnly: true }).runOnce();
  const queries = repetitions(50, 250);
  expect(
    await compareQueries(rotatingCollection(asDaemon(), 'events'), plain, make, queries),
  ).toBeGreaterThan(queries / 2);
});

test.each([
  ['unique indexes', { seed: 6 }],
  ['a shard key', { seed: 7, unique: false, shardKey: { _id: 'hashed' } }],
])(
  'with %s, writes through mongos agree with one collection',
  async (_name, { seed, ...shape }) => {
    const steps = repetitions(30, 200);
    const tally = await compareWrites(server.db, {
      application: connect(server.uriOf('writer')),
      daemon: asDaemon(),
      seed: SEEDED.seed * 1000 + seed,
      steps,
      rotations: repetitions(2, 4),
      ...shape,
    });
    expect(tally.results).toBeGreaterThan(steps / 2);
    expect(tally.rotations).toBeGreaterThan(1);
  },
  300_000,
);

test('neither a rename nor a mend is begun while it would wait for a transaction', async () => {
  const { db } = server;
  await shardEvents({ _id: 'hashed' });
  await insertTimes(db, 'events', '2026-10-15');
  const before = await definitionOf(db, 'events');
  await rotatorAt(asDaemon(), '2026-10-20').runOnce();
  const rotation = await besideTransaction(db, () => rotatorAt(asDaemon(), '2026-11-01').rotate());
  expect(actions(rotation)[0]).toBe('rotate');

  await db.collection('events').rename('events-202611');
  await db.collection('events').createIndexes(before.indexes.slice(1).map(({ key }) => ({ key })));
  await insertTimes(db, 'events', '2026-12-01');
  await besideTransaction(db, () => rotatorAt(asDaemon(), '2026-12-01').rotate());
  expect(await shardingOf('events')).toEqual({ key: { _id: 'hashed' }, shards: 2 });
});

test('the shipped role carries on from a refile that was interrupted', async () => {
  await insertTimes(server.db, 'events-202604', '2026-03-15', '2026-04-15');
  const recover = await failCommands(server.db, 'alwaysOn', {
    failCommands: ['delete'],
    errorCode: 8,
  });
  await expect(rotatorAt(asDaemon(), '2026-11-01').refile()).rejects.toThrow();
  await recover();
  await rotatorAt(asDaemon(), '2026-11-01', { retention: { periods: 7 } }).runOnce();
  expect(await counts(server.db)).toEqual({ events: 0, 'events-202604': 1 });
});

test('compression reaches every shard, in the live collection and in a refile target', async () => {
  const { db } = server;
  await shardEvents({ _id: 'hashed' });
  await insertTimes(db, 'events', '2026-09-15', '2026-10-15');
  const rotator = rotatorAt(asDaemon(), '2026-11-01', { compression: 'zstd' });
  await rotator.runOnce();
  for (const name of ['events', 'events-202609']) {
    expect(await shardingOf(name)).toMatchObject({ shards: 2 });
    expect(await compressorsOf(db, name)).toEqual(['zstd', 'zstd']);
  }
  expect(actions(await rotator.runOnce())).toEqual([]);
});
