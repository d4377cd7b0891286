import { expect, test } from '@jest/globals';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  actions,
  connect,
  counts,
  failCommands,
  insertTimes,
  keep,
  makeMonths,
  names,
  REPLICA_SET,
  scratchFolder,
  STANDALONE,
  utc,
} from '../support/database.js';
import { repetitions } from '../support/repetitions.js';
import { freshTenants } from '../support/tenants.js';

function fleetOf({ any, databases }, events = {}, start = '2026-10-20', options = {}) {
  const clock = { now: utc(start) };
  const config = { databases, collections: { events } };
  return Object.assign(createRotator(any, config, { clock: () => clock.now, ...options }), {
    clock,
  });
}

test('a pass rotates every tenant before it drops anything, and a failing one stops no other', async () => {
  const tenants = freshTenants();
  const { db, prefix } = tenants;
  await db('a').collection('events').insertOne({ at: new Date() });
  for (const name of ['b', 'c']) {
    await tenants.add(name, '2026-09-15');
    await makeMonths(db(name), '2026-07');
  }
  // Without the live collection, a name like an archive's is somebody else's.
  await makeMonths(db('d'), '2026-07');
  const done = [];
  const logger = { info: (_, { action }) => done.push(action), warn() {}, error() {} };
  const rotator = fleetOf(tenants, keep(1), undefined, { logger });
  const { report, message } = await rotator.runOnce().catch((error) => error);
  expect(message).toMatch(`${prefix}a.events: timeField`);
  expect(report.series.map(({ db, error }) => [db, error?.code])).toEqual([
    [`${prefix}a`, 'CONFIG'],
    [`${prefix}b`, undefined],
    [`${prefix}c`, undefined],
  ]);
  expect(done.filter((one) => /rotate|drop/.test(one))).toEqual([
    'rotate',
    'rotate',
    'drop',
    'drop',
  ]);
  expect(await counts(db('c'))).toEqual({ events: 0, 'events-202609': 1 });
  expect(await db('d').listCollections().toArray()).toMatchObject([{ name: 'events-202607' }]);
});

test('a dropped live collection is not made again, unless a swap was half done', async () => {
  const tenants = freshTenants();
  const { db } = tenants;
  for (const name of ['dropped', 'renamed']) await tenants.add(name, '2026-10-15');
  await makeMonths(db('dropped'), '2026-09', '2026-10');
  const rotator = fleetOf(tenants, keep(1));
  await rotator.runOnce();
  await db('dropped').dropCollection('events');
  await db('renamed').renameCollection('events', 'events-202610');
  rotator.clock.now = utc('2026-11-01');
  await rotator.runOnce();
  expect(await names(db('dropped'))).toEqual(['events-202610']);
  expect(await names(db('renamed'))).toEqual(['events', 'events-202610']);
});

test('a database that is dropped just ahead of any write of a pass stays dropped', async () => {
  const tenants = freshTenants(STANDALONE);
  const any = connect(STANDALONE, { monitorCommands: true, appName: 'dropped-under' });
  const WRITES = ['insert', 'update', 'findAndModify', 'create', 'createIndexes', 'collMod'];
  const events = { ...keep(1), view: 'all' };
  const hit = new Set();
  for (let nth = 0, isReached = true; isReached; nth += nth < 6 ? 1 : repetitions(11, 3)) {
    await tenants.add('a', '2026-06-15', '2026-09-15');
    let [seen, dropping] = [0, undefined];
    const onCommand = ({ commandName }) => {
      if (!WRITES.includes(commandName) || seen++ !== nth) return;
      hit.add(commandName);
      dropping = tenants.db('a').dropDatabase();
    };
    any.client.on('commandStarted', onCommand);
    const late = { blockConnection: true, blockTimeMS: 100, appName: 'dropped-under' };
    const off = await failCommands(tenants.any, { skip: nth }, { ...late, failCommands: WRITES });
    const pass = fleetOf({ ...tenants, any }, events).runOnce();
    const release = () => void dropping?.then(off);
    any.client.on('commandStarted', release);
    await pass.catch(() => {});
    await dropping;
    any.client.off('commandStarted', onCommand).off('commandStarted', release);
    await off();
    isReached = Boolean(dropping);
    // A drop that was slower than the write has nothing to be undone after it.
    if (isReached) expect([nth, await tenants.list()]).toEqual([nth, []]);
  }
  expect([...hit]).toEqual(expect.arrayContaining(['update', 'findAndModify']));
});

test("each tenant's exports are kept apart, and an export database is never served", async () => {
  const directory = scratchFolder();
  for (const kind of ['directory', 'database']) {
    const tenants = freshTenants();
    const { db, prefix } = tenants;
    for (const name of ['a', 'b']) {
      await tenants.add(name, '2026-10-15');
      await db(name)
        .collection('events-202607')
        .insertOne({ time: utc('2026-07-15'), name });
    }
    const exportTo = kind === 'directory' ? { directory } : { database: '{db}-{period}' };
    const rotator = fleetOf(tenants, { ...keep(1), exportTo });
    await rotator.runOnce();
    if (kind === 'directory') expect(readdirSync(join(directory, `${prefix}b`))).not.toEqual([]);
    else await tenants.add('a-202607', '2020-01-15');
    const { series } = await rotator.verify();
    expect(series.map(({ db, exports }) => [db, exports.map(({ result }) => result)])).toEqual([
      [`${prefix}a`, ['ok']],
      [`${prefix}b`, ['ok']],
    ]);
    await rotator.restore('2026-07', { db: `${prefix}b` });
    for (const name of ['a', 'b']) {
      const events = rotatingCollection(db(name), 'events', { includeExports: true });
      expect(await events.distinct('name')).toEqual([name]);
    }
    expect(await names(db('a'))).toEqual(['events']);
  }
});

test.each([
  [{ database: 'cold-{period}' }, 'Put {db} in exportTo.database'],
  [{ directory: '.', sourceDatabase: 'logs' }, 'the same exports'],
])('exportTo %j would mix tenants, and is refused', (exportTo, message) => {
  const tenants = { any: connect(REPLICA_SET), databases: ['x*'] };
  expect(() => fleetOf(tenants, { exportTo })).toThrow(message);
});

test('an idle pass takes three commands, and the next one notices each change', async () => {
  const tenants = freshTenants(undefined, { monitorCommands: true });
  const db = tenants.db('a');
  await tenants.add('a', '2026-10-15');
  await makeMonths(db, '2026-08', '2026-09');
  const events = { ...keep(2), indexes: [{ key: { host: 1 } }], maxSize: '20KB', view: 'all' };
  const rotator = fleetOf(tenants, events);
  let sent = [];
  tenants.any.client.on('commandStarted', ({ commandName }) => sent.push(commandName));
  async function afterIdle(change) {
    await rotator.runOnce();
    await insertTimes(db, 'events', '2026-10-16');
    await rotator.runOnce();
    await insertTimes(db, 'events', '2026-10-17');
    sent = [];
    expect((await rotator.runOnce()).series).toMatchObject([{ db: db.databaseName, steps: [] }]);
    expect(sent).toEqual(['listDatabases', 'listCollections', 'listIndexes', 'aggregate']);
    await change();
    const report = await rotator.runOnce();
    return [...actions(report), ...report.series[0].attention.map(({ kind }) => kind)];
  }
  const live = db.collection('events');
  const [stray, bypass] = [
    { $set: { time: utc('2026-08-20') } },
    { bypassDocumentValidation: true },
  ];
  const skip = (minutes) => (rotator.clock.now = new Date(+rotator.clock.now + minutes * 60_000));

  expect(await afterIdle(() => live.dropIndex('host_1'))).toEqual(['mend']);
  expect(await afterIdle(() => db.dropCollection('all'))).toEqual(['view']);
  expect(
    await afterIdle(() => db.collection('events-202609').updateOne({}, stray, bypass)),
  ).toContain('refile');
  expect(await afterIdle(() => makeMonths(db, '2026-07'))).toContain('drop');
  await makeMonths(db, '2026-06');
  await rotator.hold('2026-06', { db: db.databaseName, until: utc('2026-10-20T00:05') });
  expect(await afterIdle(() => skip(5))).toContain('drop');
  expect(await afterIdle(() => skip(60))).toEqual([]);
  expect(sent).toContain('find');
  const large = { time: utc('2026-10-18'), text: 'x'.repeat(30_000) };
  expect(await afterIdle(() => live.insertOne(large))).toContain('rotate');
  const undated = Array.from({ length: 10 }, () => ({ time: 'now' }));
  expect(await afterIdle(() => live.insertMany(undated))).toEqual(['undated']);
});

test('keepLast is idle only while its collection stays as it is', async () => {
  const tenants = freshTenants();
  await tenants.add('a', '2026-10-15');
  const events = tenants.db('a').collection('events');
  const rotator = fleetOf(tenants, { policy: 'keepLast', by: 'user', keep: 1 });
  await rotator.runOnce();
  await events.insertMany([{ user: 1 }, { user: 1 }]);
  expect(actions(await rotator.runOnce())).toEqual(['trim']);
});

test('what is asked of one series, or confirms deletions, must say where', async () => {
  const tenants = freshTenants();
  await tenants.add('a', '2026-10-15');
  await tenants.db('b').createCollection('users');
  const rotator = fleetOf(tenants);
  await expect(rotator.erase({ user: 1 }, { yes: true })).rejects.toThrow('which database');
  await expect(rotator.prune({ yes: true })).rejects.toThrow('allDatabases');
  await expect(rotator.hold('2026-10', { db: `${tenants.prefix}b` })).rejects.toThrow(
    'no collection',
  );
  await expect(rotator.rotate({ db: `${tenants.prefix}c` })).rejects.toThrow('no database');
  expect(
    actions(await rotator.rotate({ force: true })).filter((one) => one === 'rotate'),
  ).toHaveLength(1);
  expect(await tenants.list()).toEqual(['a', 'b']);
});
