import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../../src/index.js';
import { planArchiveIndexes } from '../../../src/policies/rotate/archive-indexes.js';
import {
  actions,
  afterTest,
  attention,
  controlTtlMonitor,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  names,
  rotatorAt,
  TOPOLOGIES,
  until,
  utc,
} from '../../support/database.js';

const NOW = '2026-04-10';
const HOST = { key: { host: 1 } };
const KEY = { key: { key: 1 }, unique: true };

const indexOn = async (db, collection, name) =>
  (await db.collection(collection).indexes()).find((index) => index.name === name);

const indexed = (report) =>
  report.series[0].steps.filter(({ action }) => action === 'index').map((step) => step.collection);

/** Runs the mongosh command at the end of a message, whose calls the driver has too. */
async function runAdvice(db, message) {
  const code = message
    .split('in mongosh: ')[1]
    .replaceAll('db.getCollection', 'await db.collection');
  await new (async () => {}).constructor('db', code)(db);
}

test.each(TOPOLOGIES)('on %s, a new index reaches the archives that stay', async (_name, uri) => {
  const db = freshDatabase(uri);
  await makeMonths(db, '2026-01', '2026-02', '2026-03');
  await db.collection('events-unfiled').insertOne({});
  // It is named like an archive, but may be somebody else's.
  await insertTimes(db, 'events-200105', '2026-03-15');
  await db.collection('events').createIndex(HOST.key, { name: 'by_host' });
  await rotatorAt(db, NOW).runOnce();

  const rotator = rotatorAt(db, NOW, { indexes: [HOST], ...keep(2) });
  const drift = (report) => attention(report).filter(({ kind }) => kind === 'drift');
  expect(drift(await rotator.status())).toMatchObject([
    { message: expect.stringMatching(/by_host is missing from events-202602, .*run --once/) },
  ]);
  const staying = ['events-unfiled', 'events-202603', 'events-202602'];
  expect(indexed(await rotator.plan())).toEqual(staying);
  const report = await rotator.runOnce();
  expect([indexed(report), drift(report)]).toEqual([staying, []]);
  expect(await indexOn(db, 'events-200105', 'by_host')).toBeUndefined();
  expect(
    await rotatingCollection(db, 'events-202602').countDocuments({}, { hint: 'by_host' }),
  ).toBe(1);
  expect(actions(await rotator.runOnce())).toEqual([]);

  await db.collection('events-202603').dropIndex('by_host');
  expect(indexed(await rotator.runOnce())).toEqual(['events-202603']);
});

test('an archive gets a TTL index without its expiry', async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  await makeMonths(db, '2026-01', '2026-02');
  await rotatorAt(db, NOW).runOnce();
  const rotator = rotatorAt(db, NOW, { indexes: [{ key: { time: -1 }, expireAfterSeconds: 60 }] });
  await rotator.hold('2026-01');
  expect(indexed(await rotator.runOnce())).toEqual(['events-202602', 'events-202601']);
  await expire();
  expect(await counts(db)).toEqual({ events: 0, 'events-202601': 1, 'events-202602': 1 });
  expect(await indexOn(db, 'events', 'time_-1')).toHaveProperty('expireAfterSeconds', 60);
  expect(await indexOn(db, 'events-202602', 'time_-1')).not.toHaveProperty('expireAfterSeconds');
  expect(await rotator.runOnce()).toMatchObject({ series: [{ steps: [], attention: [] }] });
});

test('documents that an index does not allow are drift, until the command is run', async () => {
  const db = freshDatabase();
  const time = utc('2026-02-15');
  await makeMonths(db, '2026-01');
  await db.collection('events-202602').insertMany([
    { _id: 1, time, key: 1 },
    { _id: 2, time, key: 1, a: [1], b: [2] },
  ]);
  await db.collection('events-unfiled').insertMany([{ key: 1 }, { key: 1, a: [1], b: [2] }]);
  const rotator = rotatorAt(db, NOW, { indexes: [KEY, { key: { a: 1, b: 1 } }] });
  const drift = attention(await rotator.runOnce());
  expect(drift).toEqual([
    { kind: 'drift', message: expect.stringMatching(/key_1 of events-202602 is not unique/) },
    { kind: 'drift', message: expect.stringMatching(/a_1_b_1 is missing from events-202602/) },
  ]);
  expect(await counts(db)).toMatchObject({ 'events-202602': 2, 'events-unfiled': 2 });
  expect(await indexOn(db, 'events-202601', 'key_1')).toMatchObject({ unique: true });
  expect(await rotatingCollection(db, 'events').countDocuments({ key: 1 }, { hint: 'key_1' })).toBe(
    4,
  );
  expect(await rotator.runOnce()).toMatchObject({ series: [{ steps: [], attention: drift }] });

  await db.collection('events-202602').deleteOne({ _id: 2 });
  for (const { message } of drift) await runAdvice(db, message);
  expect(await indexOn(db, 'events-202602', 'key_1')).toMatchObject({ unique: true });
  expect(attention(await rotator.runOnce())).toEqual([]);
  expect((await db.collection('mongo_rotate.state').findOne()).refusedInArchives).toEqual([]);
});

test('archives of over a million documents are left to the command', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01', '2026-02', '2026-03');
  const index = { ...HOST, name: 'host_1' };
  const missing = (await names(db)).map((name, position) => ({
    member: { name, id: name, role: 'archive' },
    index,
    documents: 1_000_000 + position,
  }));
  const plan = planArchiveIndexes(missing, { _id: 'events' });
  expect(plan.steps).toMatchObject([{ collection: 'events-202601' }]);
  expect(plan.attention).toHaveLength(1);
  await runAdvice(db, plan.attention[0].message);
  expect(indexed(await rotatorAt(db, NOW, { indexes: [HOST] }).runOnce())).toEqual([
    'events-202601',
  ]);
});

test('a rotation does not wait for a build, and builds come one at a time', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-02', '2026-03');
  await insertTimes(db, 'events', NOW);
  await db.collection('events').createIndex(HOST.key);
  await rotatorAt(db, NOW).runOnce();
  const hang = (mode) =>
    db.admin().command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode });
  await hang('alwaysOn');
  afterTest(() => hang('off'));
  const series = { indexes: [HOST] };
  const building = rotatorAt(db, NOW, series).refile();
  await until(() => indexOn(db, 'events-202603', 'host_1'));

  // Its refile queues behind the build, as the daemon's does.
  const rotating = rotatorAt(db, '2026-05-01', series).rotate();
  await until(async () => (await counts(db))['events-202604'] === 1);
  expect(await indexOn(db, 'events-202602', 'host_1')).toBeUndefined();
  await hang('off');
  await Promise.all([building, rotating]);
  for (const name of await names(db)) expect(await indexOn(db, name, 'host_1')).toBeDefined();
});
