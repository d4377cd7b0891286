import { expect, test } from '@jest/globals';
import { withDatabase } from '../scripts/mongodb.js';
import { parseConfig } from '../src/config/schema.js';
import { Daemon } from '../src/daemon/daemon.js';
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
  until,
  utc,
} from './support/database.js';
import { configFile, startCli, startServer } from './support/processes.js';

async function startDaemon(uri, collections = { events: {} }) {
  const daemon = startCli(['run', '--config', configFile({ uri, http: { port: 0 }, collections })]);
  const logged = () =>
    daemon.output.stderr
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const { port } = await until(() => logged()[0]);
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  return { ...daemon, logged, get, metrics: async () => (await get('/metrics')).text() };
}

test('it rotates at the boundary, with a standby made ahead, and does not wait for a tick', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  const offset = utc('2026-11-01') - Date.now() - 3000;
  const messages = [];
  const log = (message) => messages.push(message.split(' ')[0]);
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
