import { expect, test } from '@jest/globals';
import { parseConfig } from '../../src/config/schema.js';
import { Daemon } from '../../src/daemon/daemon.js';
import { afterTest, counts, keep, makeMonths, names, until, utc } from '../support/database.js';
import { freshTenants } from '../support/tenants.js';

async function startDaemon({ any, databases }, collections, start) {
  let now = utc(start);
  const logged = [];
  const log = (level) => (message, details) => logged.push({ level, message, ...details });
  const daemon = new Daemon(any, parseConfig({ databases, http: { port: 0 }, collections }), {
    clock: () => now,
    logger: { info: log('info'), warn: log('warn'), error: log('error') },
  });
  afterTest(() => daemon.stop());
  await daemon.start();
  return {
    daemon,
    logged,
    get: (path) => fetch(`http://127.0.0.1:${logged[0].port}${path}`),
    metrics: async () => (await fetch(`http://127.0.0.1:${logged[0].port}/metrics`)).text(),
    lookAt(time) {
      now = utc(time);
      daemon.look();
    },
  };
}

const has = (db, name) => until(async () => (await names(db)).includes(name));

test('tenants are added and dropped under a running daemon', async () => {
  const tenants = freshTenants();
  const { db, prefix } = tenants;
  const running = await startDaemon(tenants, { events: keep(1) }, '2026-10-20');
  await until(() => running.logged.some(({ message }) => message.startsWith('No database')));
  expect((await running.get('/readyz')).status).toBe(200);

  for (const name of ['gone', 'stays']) await tenants.add(name, '2026-10-15');
  await makeMonths(db('stays'), '2026-09');
  await db('lacks').collection('users').insertOne({});
  await db('broken').createCollection('events', { viewOn: 'other', pipeline: [] });
  running.lookAt('2026-10-21');
  const sample = (name, value) => `failing{db="${prefix}${name}",series="events"} ${value}`;
  await until(async () => {
    const text = await running.metrics();
    return [sample('gone', 0), sample('stays', 0), sample('broken', 1)].every((one) =>
      text.includes(one),
    );
  });
  expect(await running.metrics()).toContain(`steps_total{db="${prefix}gone"`);

  await db('gone').dropDatabase();
  await tenants.add('new', '2026-10-25');
  running.lookAt('2026-11-01');
  await Promise.all([has(db('new'), 'events-202610'), has(db('stays'), 'events-202610')]);
  await until(async () => !(await names(db('stays'))).includes('events-202609'));
  await until(async () => !(await running.metrics()).includes(`${prefix}gone`));
  expect(await running.metrics()).not.toContain(`${prefix}lacks`);
  expect(await tenants.list()).toEqual(['broken', 'lacks', 'new', 'stays']);

  // One comes back under its old name, and one goes just before the daemon does.
  await tenants.add('gone', '2026-10-30');
  running.lookAt('2026-11-02');
  await has(db('gone'), 'events-202610');
  await db('new').dropDatabase();
  await running.daemon.stop();
  expect(await tenants.list()).toEqual(['broken', 'gone', 'lacks', 'stays']);
  expect(await counts(db('stays'))).toEqual({ events: 0, 'events-202610': 1 });
  expect((await db('lacks').listCollections().toArray()).map(({ name }) => name)).toEqual([
    'users',
  ]);
  expect(running.logged.filter(({ level }) => level === 'error')).toMatchObject([
    { db: `${prefix}broken`, series: 'events', code: 'UNSUPPORTED' },
  ]);
});

test('an idle pass takes three commands a series, and the standby and the rotation come on time', async () => {
  const tenants = freshTenants(undefined, { monitorCommands: true });
  await tenants.add('a', '2026-10-15');
  const collections = { events: keep(1), sessions: { policy: 'ttl', expireAfter: '1h' } };
  await tenants.db('b').createCollection('sessions');
  const running = await startDaemon(tenants, collections, '2026-10-31T23:50');
  let sent = [];
  tenants.any.client.on('commandStarted', ({ databaseName, commandName }) =>
    sent.push(`${databaseName.replace(tenants.prefix, '')} ${commandName}`),
  );
  const idle = ['aggregate', 'listCollections', 'listIndexes'];
  // Each database also lacks one series, which takes a listing and a look at the state.
  const lacking = ['find', 'listCollections'];
  const expected = ['a', 'b'].flatMap((db) => [...idle, ...lacking].map((one) => `${db} ${one}`));
  await until(async () => {
    sent = [];
    running.lookAt('2026-10-31T23:50');
    await until(() => sent.length > expected.length);
    await new Promise((resolve) => setTimeout(resolve, 200));
    return String(sent.sort()) === String([...expected, 'admin listDatabases'].sort());
  });
  running.lookAt('2026-10-31T23:58');
  await until(() => running.logged.some(({ action }) => action === 'standby'));
  running.lookAt('2026-11-01');
  await has(tenants.db('a'), 'events-202610');
});
