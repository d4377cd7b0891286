import { expect, test } from '@jest/globals';
import { keep, makeMonths, monthsOf, names, REPLICA_SET } from '../support/database.js';
import { cli, configFile, lines } from '../support/processes.js';
import { freshTenants } from '../support/tenants.js';

const server = { uri: REPLICA_SET };

test('status has a line for each series, worst first, and confirming needs a database', async () => {
  const tenants = freshTenants();
  const { db, prefix, databases } = tenants;
  for (const name of ['a', 'b'])
    await db(name).collection('events').insertOne({ time: new Date() });
  await makeMonths(db('b'), ...monthsOf(2020, 1, 4));
  await db('c').collection('events').insertOne({ at: new Date() });
  const file = configFile({ databases, collections: { events: keep(3) } });
  const run = (...args) => cli(server, [...args, '--config', file]);

  const pass = await run('run', '--once');
  expect(pass.stdout).toMatch(new RegExp(`^${prefix}b: .*paused`, 'm'));
  expect(pass.stderr).toMatch(`${prefix}c.events: timeField`);
  const [status, one, refused, query] = await Promise.all([
    run('status'),
    run('status', '--db', `${prefix}b`),
    run('prune', '--yes'),
    run('count'),
  ]);
  expect(
    lines(status)
      .slice(1, 4)
      .map((line) => line.split(/ +/, 3)),
  ).toEqual([
    [`${prefix}c`, 'events', 'failing'],
    [`${prefix}b`, 'events', 'paused'],
    [`${prefix}a`, 'events', 'ok'],
  ]);
  expect(one).toMatchObject({ code: 3, stdout: expect.stringContaining('events-202004') });
  for (const result of [refused, query])
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('--db') });
  expect(await names(db('b'))).toHaveLength(5);
  expect((await run('prune', '--yes', '--db', `${prefix}b`)).code).toBe(0);
  expect(await names(db('b'))).toEqual(['events']);
});

test('a mistyped pattern or name creates nothing, and says so', async () => {
  const tenants = freshTenants();
  const flags = ['--databases', `${tenants.prefix}*, ${tenants.prefix}x`];
  const results = await Promise.all([
    cli(server, ['rotate', ...flags]),
    cli(server, ['rotate', ...flags, '--db', `${tenants.prefix}y`]),
    cli(server, ['rotate', '--databases', 'tenant_.*']),
    cli(server, [
      'rotate',
      '--config',
      configFile({ db: 'a', databases: ['b'], collections: { events: {} } }),
    ]),
  ]);
  expect(results).toMatchObject([
    { code: 0, stderr: expect.stringContaining('no database that matches') },
    { code: 2, stderr: expect.stringContaining('There is no database') },
    { code: 2, stderr: expect.stringContaining('only wildcard') },
    { code: 2, stderr: expect.stringContaining('both db and databases') },
  ]);
  expect(await tenants.list()).toEqual([]);
});
