import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  connect,
  counts,
  definitionOf,
  insertTimes,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { startCli, startScript, startServer } from '../support/processes.js';
import { PASSWORD, startSecured } from '../support/users.js';

let server;
beforeAll(async () => (server = await startSecured(startServer, 'replset')));
afterEach(() => server.db.dropDatabase());
afterAll(() => server.stop());

const as = (user) => connect(server.uriOf(user));

async function fillEvents() {
  await server.db.createCollection('events', { validator: { time: { $type: 'date' } } });
  await server.db
    .collection('events')
    .createIndexes([{ key: { time: 1 } }, { key: { n: 1 }, unique: true, sparse: true }]);
  await rotatorAt(server.db, '2026-10-20').rotate({ yes: true });
  await insertTimes(server.db, 'events', '2026-01-15', '2026-09-15', '2026-10-15');
}

test('the read role is enough to list and verify copies in export databases', async () => {
  const cold = server.db.client.db('cold-202601');
  const roles = ['logs', cold.databaseName].map((db) => ({ role: 'read', db }));
  await server.db.admin().command({ createUser: 'auditor', pwd: PASSWORD, roles });
  const series = { exportTo: { database: 'cold-{period}' } };
  await insertTimes(server.db, 'events-202601', '2026-01-15');
  await rotatorAt(server.db, '2026-10-20', series).export('2026-01');
  await expect(
    rotatorAt(as('daemon'), '2026-10-20', series).export('2026-01'),
  ).rejects.toMatchObject({ code: 'PRIVILEGE' });
  await server.db.dropDatabase();
  const auditor = rotatorAt(as('auditor'), '2026-10-20', series);
  expect((await auditor.verify()).series[0].exports).toMatchObject([{ result: 'ok' }]);
  expect((await auditor.status()).series[0].exports).toMatchObject([{ documents: 1 }]);
  await cold.dropDatabase();
});

test.each([
  ['daemon', []],
  ['writer', [expect.stringContaining('lacks collMod')]],
])('the %s role is enough to rotate, refile, export, drop and restore', async (user, notes) => {
  await fillEvents();
  const before = await definitionOf(server.db, 'events');
  const rotator = rotatorAt(as(user), '2026-11-01', {
    retention: { periods: 3 },
    view: 'all',
    exportTo: { directory: scratchFolder() },
  });
  await rotator.runOnce();
  await rotator.restore('202601');
  expect(await counts(server.db)).toEqual({
    all: 3,
    events: 0,
    'events-202601': 1,
    'events-202609': 1,
    'events-202610': 1,
  });
  expect(await definitionOf(server.db, 'events')).toEqual(before);
  expect((await rotator.status()).series[0]).toMatchObject({ attention: [], failures: [] });
  expect(
    (await rotator.check()).series[0].findings
      .filter(({ level }) => level !== 'ok')
      .map(({ message }) => message),
  ).toEqual(notes);
  expect((await rotatingCollection(as(user), 'events').deleteMany({})).deletedCount).toBe(3);
});

test('the daemon role is enough for the other policies', async () => {
  await server.db.collection('b').insertOne({});
  const collections = (days) => ({
    a: { policy: 'ttl', expireAfter: `${days}d` },
    b: { policy: 'capped', size: '1MB', max: days },
    c: { policy: 'keepLast', by: 'k', keep: days },
  });
  for (const days of [1, 2])
    await createRotator(as('daemon'), { collections: collections(days) }).runOnce();
  expect((await definitionOf(server.db, 'b')).options).toMatchObject({ capped: true, max: 2 });
});

test('without collMod, a missing validator is restored by a swap, and what cannot be done is named', async () => {
  await fillEvents();
  await rotatorAt(as('writer'), '2026-10-20').runOnce();
  await server.db.collection('events').rename('events-202610');
  await server.db
    .collection('events')
    .insertMany([1, 1].map((n) => ({ n, time: utc('2026-11-01') })));
  await rotatorAt(as('writer'), '2026-11-01').runOnce();
  expect(await definitionOf(server.db, 'events')).toEqual(
    await definitionOf(server.db, 'events-202610'),
  );
  await expect(
    createRotator(as('writer'), {
      collections: { c: { policy: 'capped', size: '1MB' } },
    }).runOnce(),
  ).resolves.toBeDefined();
  await expect(
    createRotator(as('writer'), {
      collections: { c: { policy: 'capped', size: '2MB' } },
    }).runOnce(),
  ).rejects.toThrow('lacks collMod');
});

test('without collMod, a hold that a TTL index would get past fails', async () => {
  await insertTimes(server.db, 'events-202601', '2026-01-15');
  await server.db.collection('events-202601').createIndex({ time: 1 }, { expireAfterSeconds: 2e9 });
  await expect(rotatorAt(as('writer'), '2026-11-01').hold('2026-01')).rejects.toMatchObject({
    code: 'PRIVILEGE',
    message: expect.stringContaining('TTL index time_1 would delete held documents'),
  });
  const { steps } = (await rotatorAt(as('daemon'), '2026-11-01').prune()).series[0];
  expect(steps).toMatchObject([{ action: 'suspend-ttl' }]);
});

test('an ordinary user can hold the gate, and clear up after one who died holding it', async () => {
  await fillEvents();
  const victim = await startScript('maintainer', {
    uri: server.uriOf('daemon'),
    now: '2026-11-01',
    method: 'rotate',
    dieAtSecondRename: true,
  });
  await victim.exited;
  await rotatorAt(as('daemon'), '2026-11-01').rotate();
  expect(await counts(server.db)).toMatchObject({ events: 0, 'events-202610': 1 });
}, 40_000);

test('the read role is enough for every read, with stored results on', async () => {
  await fillEvents();
  await rotatorAt(as('daemon'), '2026-11-01', { appendOnly: true }).runOnce();
  const events = rotatingCollection(as('reader'), 'events');
  const lengths = [
    events.find().sort({ time: 1 }).toArray(),
    events.distinct('time'),
    events.page().then(({ documents }) => documents),
    events.aggregate([{ $sortByCount: '$time' }]).toArray(),
  ];
  expect([
    await events.countDocuments(),
    await events.estimatedDocumentCount(),
    ...(await Promise.all(lengths)).map(({ length }) => length),
  ]).toEqual([3, 3, 3, 3, 3, 3]);
  expect((await rotatorAt(as('reader'), '2026-11-01').status()).series[0].collections).toHaveLength(
    4,
  );
});

test.each([
  [
    'a wrong password',
    'rotate',
    () => server.uriOf('daemon', `wrong-${PASSWORD}`),
    'Authentication failed',
  ],
  [
    'a wrong password, for the daemon',
    'run',
    () => server.uriOf('daemon', `wrong-${PASSWORD}`),
    'Authentication failed',
  ],
  ['no login', 'rotate', () => server.uriOf('', ''), 'requires authentication'],
  ['too few privileges', 'rotate', () => server.uriOf('reader'), 'lacks insert, update'],
  [
    'another database',
    'count',
    () => server.uriOf('reader').replace('/logs', '/other'),
    'not authorized on other',
  ],
])(
  '%s gives one line and exit code 2, and changes nothing',
  async (_name, command, uri, message) => {
    await insertTimes(server.db, 'events', '2026-01-15');
    const { code, stderr } = await startCli([command, '--uri', uri()]).result;
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(new RegExp(`^mongo-rotate: .*${message}.*\\n$`)),
    ]);
    expect(stderr).not.toContain(PASSWORD);
    expect(await server.db.listCollections().toArray()).toHaveLength(1);
  },
);
