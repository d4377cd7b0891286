import { expect, test } from '@jest/globals';
import { BSON } from 'mongodb';
import { withDatabase } from '../../scripts/mongodb.js';
import { parseConfig } from '../../src/config/schema.js';
import { Daemon } from '../../src/daemon/daemon.js';
import {
  afterTest,
  connect,
  counts,
  failCommands,
  freshDatabase,
  insertTimes,
  makeMonths,
  monthsOf,
  names,
  scratchFolder,
  until,
  utc,
} from '../support/database.js';
import { cli, configFile, startCli, startServer } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';

async function startDaemon(uri, collections = { events: {} }) {
  const daemon = startCli(['run', '--config', configFile({ uri, http: { port: 0 }, collections })]);
  const logged = () =>
    daemon.output.stderr
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const { port } = await until(() => logged()[0]);
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  // Every sample must have this label, which is left out here for short.
  const label = `db="${new URL(uri).pathname.slice(1)}",`;
  async function metrics() {
    const text = await (await get('/metrics')).text();
    for (const sample of text.match(/^mongo.*/gm) ?? []) expect(sample).toContain(label);
    return text.replaceAll(label, '');
  }
  return { ...daemon, logged, get, metrics };
}

test('it rotates at the boundary, with a standby made ahead, and does not wait for a tick', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  const offset = utc('2026-11-01') - Date.now() - 3000;
  const messages = [];
  const log = (message, { action }) => messages.push(action ?? message.split(' ')[0]);
  const daemon = new Daemon(db, parseConfig({ collections: { events: {} } }), {
    clock: () => new Date(Date.now() + offset),
    logger: { info: log, warn: log, error: log },
  });
  afterTest(() => daemon.stop());
  await daemon.start();
  await until(() => messages.includes('fence'));
  expect(messages.filter((word) => /^[a-z]+$/.test(word))).toEqual([
    'started',
    'mend',
    'standby',
    'rotate',
    'fence',
  ]);
  expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1 });
});

test('it catches up at start, and its metrics show a pause and a failing series', async () => {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2020, 1, 5));
  await insertTimes(db, 'events', '2020-06-15');
  await db.createCollection('a "view"', { viewOn: 'events', pipeline: [] });
  const daemon = await startDaemon(db.uri, {
    events: { retention: { periods: 3 } },
    'a "view"': {},
  });
  const metrics = await until(
    async () =>
      (await daemon.metrics()).match(/[^]*retention_paused\{series="events"\} 1[^]*/)?.[0],
  );
  for (const line of [
    'failing{series="a \\"view\\""} 1',
    'failing{series="events"} 0',
    'rotation_overdue{series="events"} 0',
    'drift{series="events"} 0',
    'steps_total{series="events",action="rotate"} 1',
  ]) {
    expect(metrics).toContain(`mongo_rotate_${line}\n`);
  }
  expect(
    await Promise.all(
      ['/healthz', '/readyz', '/other'].map(async (path) => (await daemon.get(path)).status),
    ),
  ).toEqual([200, 200, 404]);
  expect(daemon.logged().map(({ level }) => level)).toEqual(
    expect.arrayContaining(['info', 'warn', 'error']),
  );
});

test('its metrics show documents, bytes and exports', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202001', '2020-01-15', '2020-01-16');
  await insertTimes(db, 'events', new Date().toISOString().slice(0, -1));
  const daemon = await startDaemon(db.uri, {
    events: { retention: { periods: 3 }, exportTo: { directory: scratchFolder() } },
  });
  const size = BSON.calculateObjectSize(await db.collection('events').findOne());
  const expected = Object.entries({
    documents: 1,
    data_bytes: size,
    archives: 0,
    exports: 1,
    exported_documents: 2,
    exported_bytes: 2 * size,
  }).map(([name, value]) => `mongo_rotate_${name}{series="events"} ${value}\n`);
  await until(() => daemon.logged().some(({ action }) => action === 'drop'));
  await until(async () => {
    const metrics = await daemon.metrics();
    return expected.every((line) => metrics.includes(line));
  });
  expect(await daemon.metrics()).toMatch(/disk_bytes\{series="events"\} [1-9]/);
});

test('a rotation that keeps failing shows as overdue, and is done once it can be', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2020-06-15');
  const recover = await failCommands(db, 'alwaysOn', {
    failCommands: ['renameCollection'],
    errorCode: 46,
  });
  const daemon = await startDaemon(db.uri);
  await until(async () => (await daemon.metrics()).includes('rotation_overdue{series="events"} 1'));
  await recover();
  await until(async () => (await daemon.metrics()).includes('rotation_overdue{series="events"} 0'));
  expect(await names(db)).toEqual(['events', 'events-202006']);
});

test('on SIGTERM it finishes its step, gives up its lease and exits with 0', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2020-06-15');
  await failCommands(
    db,
    { times: 1 },
    { failCommands: ['createIndexes'], blockConnection: true, blockTimeMS: 1000 },
  );
  const daemon = await startDaemon(db.uri);
  await until(async () => (await names(db)).some((name) => name.includes('standby')));
  daemon.child.kill('SIGTERM');
  expect((await daemon.result).code).toBe(0);
  expect(await names(db)).toEqual(['events', 'events-202006']);
  expect((await db.collection('mongo_rotate.state').findOne()).claims).toEqual([]);
});

test('it outlasts a database that does not answer', async () => {
  const server = await startServer('standalone');
  afterTest(() => server.stop());
  const uri = `${withDatabase(server.uri, 'logs')}?serverSelectionTimeoutMS=500`;
  const db = connect(withDatabase(server.uri, 'logs'));
  await insertTimes(db, 'events', '2020-06-15');
  process.kill(server.pids[0], 'SIGSTOP');
  afterTest(() => process.kill(server.pids[0], 'SIGCONT'));
  const daemon = await startDaemon(uri);
  await until(() => daemon.logged().some(({ code }) => code === 'UNAVAILABLE'));
  expect([(await daemon.get('/healthz')).status, (await daemon.get('/readyz')).status]).toEqual([
    200, 503,
  ]);
  process.kill(server.pids[0], 'SIGCONT');
  await until(async () => (await names(db)).includes('events-202006'));
  expect((await daemon.get('/readyz')).status).toBe(200);
});

test('it is not ready while the database takes a read and does not answer it', async () => {
  const db = freshDatabase();
  const daemon = await startDaemon(db.uri);
  const blocking = { failCommands: ['find'], appName: 'mongo-rotate', blockConnection: true };
  await failCommands(db, 'alwaysOn', { ...blocking, blockTimeMS: 5000 });
  expect((await daemon.get('/readyz')).status).toBe(503);
});

test('it exits with 2 when no series can be served as configured', async () => {
  const db = freshDatabase();
  await db.collection('events').insertOne({ at: new Date() });
  expect(await startCli(['run', '--uri', db.uri]).result).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^mongo-rotate: timeField .*"at".*\n$/),
  });
});

test('its metrics show documents that are overdue for deletion, and undated ones', async () => {
  const db = freshDatabase();
  await insertTimes(
    db,
    'events',
    ...Array(30).fill('2020-06-15'),
    new Date().toISOString().slice(0, -1),
  );
  await db.collection('events').insertMany(Array.from({ length: 10 }, () => ({ time: 'now' })));
  const daemon = await startDaemon(db.uri, {
    events: { retention: { periods: 3 }, refileLimit: 20 },
  });
  await until(async () =>
    (await daemon.metrics()).includes('retention_overdue{series="events"} 1'),
  );
  expect(await daemon.metrics()).toContain('undated_growing{series="events"} 1');
});

test.each([
  ['SIGKILL', 3],
  ['SIGTERM', 0],
])('long after a %s, status exits with %i', async (signal, code) => {
  const db = freshDatabase();
  const states = db.collection('mongo_rotate.state');
  const seen = { daemonSeenAt: { $exists: true } };
  const daemon = await startDaemon(db.uri);
  await until(() => states.findOne(seen));
  expect((await cli(db, ['status'])).code).toBe(0);
  daemon.child.kill(signal);
  await daemon.result;
  await states.updateOne(seen, { $set: { daemonSeenAt: new Date(Date.now() - 11 * 60_000) } });
  const status = await cli(db, ['status']);
  expect([status.code, status.stdout.includes('The daemon has not served')]).toEqual([
    code,
    code === 3,
  ]);
  // A cron job takes over.
  expect((await cli(db, ['run', '--once'])).code).toBe(0);
  expect((await cli(db, ['status'])).code).toBe(0);
});

test('with no file, it leaves a heartbeat under a recorded policy that does not rotate', async () => {
  const db = freshDatabase();
  const file = configFile({ collections: { events: { policy: 'ttl', expireAfter: '30d' } } });
  expect((await cli(db, ['run', '--once', '--config', file])).code).toBe(0);
  startCli(['run', '--uri', db.uri, '--http-port', '0']);
  const seen = { daemonSeenAt: { $exists: true } };
  const state = await until(() => db.collection('mongo_rotate.state').findOne(seen));
  expect(state.settings.policy).toBe('ttl');
});

async function startInProcess(db, collections, now) {
  const errors = [];
  const logger = { info() {}, warn() {}, error: (message) => errors.push(message) };
  const daemon = new Daemon(db, parseConfig({ collections }), { clock: () => utc(now), logger });
  afterTest(() => daemon.stop());
  await daemon.start();
  return errors;
}

const SERIES = Number(process.env.SERIES ?? repetitions(20, 40));

test('many series that are due together all rotate at the first try, a few at a time', async () => {
  const db = freshDatabase(undefined, { monitorCommands: true });
  const all = Array.from({ length: SERIES }, (_, n) => `s${n}`);
  await Promise.all(all.map((name) => insertTimes(db, name, '2026-10-15')));
  const begun = new Set();
  let [rotated, most] = [0, 0];
  db.client.on('commandStarted', ({ command }) => {
    if (command.findAndModify) begun.add(command.query._id);
    if (command.documents?.[0]?.action === 'rotate') rotated++;
    most = Math.max(most, begun.size - rotated);
  });
  const collections = Object.fromEntries(all.map((name) => [name, {}]));
  const errors = await startInProcess(db, collections, '2026-11-01');
  await until(() => rotated === SERIES, 110_000);
  expect(errors).toEqual([]);
  expect(most).toBeLessThanOrEqual(12);
  expect(await names(db)).toEqual(expect.arrayContaining(all.map((name) => `${name}-202610`)));
});

test('slow exports do not hold up the retention of another series', async () => {
  const db = freshDatabase();
  const slow = ['a', 'b', 'c', 'd', 'e', 'f'];
  const exporting = { retention: { periods: 1 }, exportTo: { directory: scratchFolder() } };
  for (const name of [...slow, 'events']) await insertTimes(db, `${name}-202601`, '2026-01-15');
  // Another process is exporting each of these, and has its lease.
  const claims = [{ token: 'other', kind: 'archives', owner: 'other', until: utc('2100-01-01') }];
  await db
    .collection('mongo_rotate.state')
    .insertMany(slow.map((_id) => ({ _id, format: 1, claims })));
  const collections = Object.fromEntries([...slow, 'events'].map((name) => [name, exporting]));
  const errors = await startInProcess(db, collections, '2026-11-01');
  await until(async () => !(await names(db)).some((name) => name.startsWith('events-')));
  expect(errors).toEqual([]);
  expect(await names(db)).toEqual(expect.arrayContaining(slow.map((name) => `${name}-202601`)));
});
