import { expect, test } from '@jest/globals';
import { DateTime } from 'luxon';
import { Decimal128, Long } from 'mongodb';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { loadConfig } from '../../src/config/load.js';
import { parseConfig } from '../../src/config/schema.js';
import {
  afterTest,
  counts,
  freshDatabase,
  insertTimes,
  names,
  scratchFolder,
  TOPOLOGIES,
  until,
  utc,
} from '../support/database.js';
import { cli, configFile, startCli, writeScratchFile } from '../support/processes.js';

const monthsAgo = (months) => DateTime.utc().startOf('month').minus({ months });
const key = (months) => monthsAgo(months).toFormat('yyyyMM');
const lines = ({ stdout }) => stdout.trimEnd().split('\n');

async function oldEvents(...ages) {
  const db = freshDatabase();
  await insertTimes(db, 'events', ...ages.map((age) => monthsAgo(age).toISODate()));
  return db;
}

test('an operator plans, rotates, holds, prunes and looks back', async () => {
  const db = await oldEvents(1, 5, 6);
  const run = (...args) => cli(db, [...args, '--retain', '3']);
  expect((await run('plan')).stdout).toContain(`would rotate events: to events-${key(1)}`);
  expect((await run('rotate', '--dry-run')).code).toBe(0);
  expect(await db.listCollections().toArray()).toHaveLength(1);
  expect(await run('status')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('was due to rotate'),
  });

  expect((await run('rotate')).code).toBe(0);
  expect((await run('rotate')).stdout).toContain(
    `nothing to do; next rotation on ${monthsAgo(-1).toISODate()}`,
  );
  await run('hold', monthsAgo(5).toFormat('yyyy-MM'), '--reason', 'audit \u001b[2J');
  expect(JSON.parse((await run('prune', '--json')).stdout).series[0].steps).toMatchObject([
    { action: 'drop', collection: `events-${key(6)}` },
  ]);

  const status = await run('status');
  expect(status).toMatchObject({ code: 0, stderr: '' });
  expect(status.stdout).toMatch(
    new RegExp(`events-${key(5)} +1 +\\d+ B +█+ .* held\\n[^]*audit \\\\x1b`),
  );
  expect((await run('plan', '--at', monthsAgo(-3).toISODate())).stdout).toContain(
    `would drop events-${key(1)}`,
  );
  expect((await run('check')).code).toBe(0);
  await run('release', key(5));
  expect(
    JSON.parse((await run('history', '--json', '--limit', '3')).stdout).map(({ action }) => action),
  ).toEqual(['hold', 'drop', 'release']);
});

test('a paused retention exits with 3 until it is confirmed', async () => {
  const db = await oldEvents(1, 5, 6, 7, 8);
  expect(await cli(db, ['run', '--once', '--retain', '3'])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('prune --yes'),
  });
  expect((await cli(db, ['prune', '--yes', '--retain', '3'])).code).toBe(0);
  expect(await names(db)).toEqual(['events', `events-${key(1)}`]);
});

test("the machine's zone makes no difference", async () => {
  const outputs = [];
  for (const TZ of ['UTC', 'America/Chicago', 'Pacific/Kiritimati']) {
    const { stdout } = await cli(await oldEvents(1, 4), ['run', '--once', '--retain', '3'], {
      env: { TZ },
    });
    outputs.push(stdout);
  }
  expect(outputs[0]).toContain(`drop events-${key(4)}`);
  expect(new Set(outputs).size).toBe(1);
});

test('with no file, a command goes by what the daemon recorded, and so exports first', async () => {
  const db = await oldEvents(1, 5);
  const directory = scratchFolder();
  const config = configFile({
    timezone: 'Asia/Tokyo',
    collections: { events: { exportTo: { directory }, view: 'all' } },
  });
  await cli(db, ['rotate', '--config', config]);
  expect((await cli(db, ['prune', '--retain', '3'])).code).toBe(0);
  expect(readdirSync(join(directory, db.databaseName))).toContain(`events-${key(5)}.bson.gz`);
  expect((await cli(db, ['restore', key(5)])).code).toBe(0);
  expect(await counts(db)).toMatchObject({ all: 2 });
  expect(await cli(db, ['rotate', '--timezone', 'UTC'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--change-calendar'),
  });
});

test('flags beat the environment, which beats the file', async () => {
  const config = configFile({
    uri: 'from-file',
    collections: {
      events: { period: 'day', timeField: 'a', retention: { periods: 1, pauseAbove: 9 } },
    },
  });
  const environment = {
    MONGO_ROTATE_CONFIG: config,
    MONGO_ROTATE_RETAIN: '2',
    MONGO_ROTATE_PERIOD: 'week',
    MONGODB_URI_FILE: writeScratchFile('uri', '\ufefffrom-secret\r\n'),
  };
  const { uri, input } = await loadConfig({ retain: '3' }, environment);
  expect([uri, input.collections.events]).toEqual([
    'from-secret',
    { period: 'week', timeField: 'a', retention: { periods: 3, pauseAbove: 9 } },
  ]);
});

test('the example configuration is valid, also as Windows saves it', async () => {
  const text = readFileSync('config/example.yaml', 'utf8');
  const read = async (content) =>
    parseConfig((await loadConfig({ config: writeScratchFile('a.yaml', content) }, {})).input);
  expect((await read(text)).series.map(({ policy }) => policy)).toEqual([
    'rotate',
    'ttl',
    'capped',
    'keepLast',
  ]);
  expect(await read(`\ufeff\r\n# café\r\n${text.trimEnd().replaceAll('\n', '\r\n')}`)).toEqual(
    await read(text),
  );
});

test.each([
  [{ events: { retension: {} } }, 'collections.events: unknown key "retension"'],
  [{ events: { timezone: 'Mars/Olympus' } }, 'unknown zone "Mars/Olympus"'],
  [{ events: { maxSize: '5 parsecs' } }, 'maxSize: write a size like'],
  [{ events: { period: 'fortnight' } }, '"day"|"week"|"month"|"year"'],
  [{ events: { retention: { periods: 0 } } }, 'keep at least 1'],
  [{ events: { policy: 'ttl', expireAfter: '3M' } }, 'write a duration like'],
  [{ events: { policy: 'fifo' } }, 'use rotate, ttl, capped or keepLast'],
  [{ events: { view: 'events-202601' } }, 'name of an archive'],
  [{ 'system.users': {} }, 'reserved'],
])('the configuration %j is refused', (collections, message) => {
  expect(() => parseConfig({ collections })).toThrow(message);
});

async function closedPort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  server.close();
  return port;
}

test.each([
  ['no URI', () => ['status'], 2, 'No MongoDB URI'],
  [
    'no database',
    () => ['status', '--uri', 'mongodb://u:s3cret@127.0.0.1'],
    2,
    'No database is named',
  ],
  [
    'a slash in the password',
    () => ['status', '--uri', 'mongodb://s3cret:12/s3cret@127.0.0.1/logs'],
    2,
    'URI is not valid',
  ],
  [
    'an @ in the password',
    () => ['status', '--uri', 'mongodb://u:a@s3cret@127.0.0.1/logs'],
    2,
    'URI is not valid',
  ],
  [
    'a URI in the wrong place',
    () => ['status', 'mongodb://u:s3cret@127.0.0.1/logs'],
    2,
    'Unknown argument',
  ],
  [
    'broken YAML',
    () => [
      'status',
      '--config',
      writeScratchFile('a.yaml', 'uri: "mongodb://u:s3cret@h/logs\n  a: ['),
    ],
    2,
    'at line',
  ],
  ['a missing file', () => ['status', '--config', '/no/such.yaml'], 2, 'Cannot read'],
  ['an unknown command', () => ['rotat'], 2, 'Did you mean rotate?'],
  [
    'a filter that does not parse',
    (uri) => ['count', '{a: nope}', '--uri', uri],
    2,
    'filter cannot be read',
  ],
  ['an empty filter', (uri) => ['find', '', '--uri', uri], 2, 'filter cannot be read'],
  ['a server that is down', (uri) => ['rotate', '--uri', uri], 1, 'Cannot reach MongoDB'],
])('%s gives one line, and no credential', async (_name, args, code, message) => {
  const result = await startCli(
    args(`mongodb://u:s3cret@127.0.0.1:${await closedPort()}/logs?serverSelectionTimeoutMS=300`),
  ).result;
  expect(result).toEqual({
    code,
    stdout: '',
    stderr: expect.stringMatching(/^mongo-rotate: .*\n$/),
  });
  expect(result.stderr).toContain(message);
  expect(result.stderr).not.toContain('s3cret');
});

async function queryable() {
  const db = freshDatabase();
  await db.collection('events-202601').insertOne({
    _id: 1,
    time: utc('2026-01-31T23:30:00'),
    big: Long.fromString('9007199254740993'),
    text: '=1+1',
    n: -5,
  });
  await db.collection('events').insertOne({
    _id: 2,
    time: utc('2026-02-10'),
    big: new Decimal128('-0.1'),
    text: 'a,"b"\n',
    meta: { tags: ['x'] },
  });
  return db;
}

test('find takes mongosh syntax and Extended JSON, and loses no digit', async () => {
  const db = await queryable();
  const first =
    '{"_id":1,"time":{"$date":"2026-01-31T23:30:00Z"},"big":{"$numberLong":"9007199254740993"},"text":"=1+1","n":-5}';
  const filters = [
    '{"big": 9007199254740993}',
    '{big: NumberLong(9007199254740993)}',
    '{time: {$lt: {$date: "2026-02-01"}}, text: /^=/}',
    '{time: ISODate("2026-01-31T23:30:00Z")}',
  ];
  for (const filter of filters) expect(lines(await cli(db, ['find', filter]))).toEqual([first]);
  expect((await cli(db, ['count', '{"big": 9007199254740992}'])).stdout).toBe('0\n');
  expect(
    JSON.parse(
      (await cli(db, ['find', '--json', '--sort=-time', '--limit', '1', '--project', '_id']))
        .stdout,
    ),
  ).toEqual([{ _id: 2 }]);
});

test('--from and --to are read in the configured zone', async () => {
  const db = await queryable();
  expect((await cli(db, ['count', '--from', '2026-02-01'])).stdout).toBe('1\n');
  expect(
    (
      await cli(db, [
        'count',
        '--from',
        '2026-02-01',
        '--to',
        '2026-02-10 01:00',
        '--timezone',
        'Europe/Paris',
      ])
    ).stdout,
  ).toBe('1\n');
  expect(
    lines(
      await cli(db, [
        'aggregate',
        '[{$count: "n"}]',
        '--from',
        '2026-02-01',
        '--timezone',
        'Europe/Paris',
      ]),
    ),
  ).toEqual(['{"n":2}']);
  expect(await cli(db, ['count', '--from', '01/02/2026'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('ambiguous'),
  });
  expect((await cli(db, ['find', '--explain'])).stdout).toContain(
    'read  events-202601: it is not fenced',
  );
});

test('CSV has every column, and its text stays text', async () => {
  expect((await cli(await queryable(), ['find', '--format', 'csv'])).stdout).toBe(
    '_id,time,big,text,n,meta.tags\n' +
      "1,2026-01-31T23:30:00.000Z,9007199254740993,'=1+1,-5,\n" +
      '2,2026-02-10T00:00:00.000Z,-0.1,"a,""b""\n",,"[""x""]"\n',
  );
});

test('a long result keeps a late column in CSV, and a closed pipe ends it quietly', async () => {
  const db = freshDatabase();
  await db
    .collection('events')
    .insertMany([
      ...Array.from({ length: 25_000 }, (_, _id) => ({ _id })),
      { _id: 'last', late: 1 },
    ]);
  const rows = lines(await cli(db, ['find', '--format', 'csv']));
  expect([rows.length, rows[0], rows.at(-1)]).toEqual([25_002, '_id,late', 'last,1']);

  const { child, result } = startCli(['find', '--uri', db.uri]);
  child.stdout.destroy();
  expect(await result).toMatchObject({ code: 0, stderr: '' });
});

test.each(TOPOLOGIES)('tail follows across a rotation on %s', async (_name, server) => {
  const db = freshDatabase(server);
  const insert = (n) =>
    db.collection('events').insertMany([{ n, time: new Date() }, { time: new Date() }]);
  for (const n of [1, 2, 3]) await insert(n);
  const { child, output, result } = startCli([
    'tail',
    '{n: {$gt: 0}}',
    '-n',
    '2',
    '-f',
    '--uri',
    db.uri,
  ]);
  await until(() => output.stdout.includes('"n":3'));
  await insert(4);
  await cli(db, ['rotate', '--force']);
  await insert(5);
  await until(() => output.stdout.includes('"n":5'));
  child.kill('SIGINT');
  expect((await result).code).toBe(0);
  expect(lines(output).map((line) => JSON.parse(line).n)).toEqual([2, 3, 4, 5]);
});

test('tail follows a capped collection in its own order', async () => {
  const db = freshDatabase();
  const log = await db.createCollection('log', { capped: true, size: 100_000 });
  await log.insertMany([{ _id: 9 }, { _id: 3 }, { _id: 5 }]);
  const { child, output } = startCli([
    'tail',
    '-n',
    '2',
    '-f',
    '--collection',
    'log',
    '--uri',
    db.uri,
  ]);
  afterTest(() => child.kill());
  await until(() => output.stdout.includes('5'));
  await log.insertOne({ _id: 1 });
  await until(() => output.stdout.includes('1'));
  expect(lines(output)).toEqual(['{"_id":3}', '{"_id":5}', '{"_id":1}']);
});
