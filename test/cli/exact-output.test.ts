import { expect, test } from '@jest/globals';
import { BSON, BSONSymbol, Double, Long } from 'mongodb';
import { RawValue } from '../../src/mongo/raw.js';
import {
  afterTest,
  freshDatabase,
  insertTimes,
  REPLICA_SET,
  STANDALONE,
  TOPOLOGIES,
  until,
  utc,
} from '../support/database.js';
import { asHex, insertRaw, rawContents } from '../support/every-type.js';
import { cli, configFile, startCli, startServer } from '../support/processes.js';
import { startSecured } from '../support/users.js';

const NEVER = '{"$date":{"$numberLong":"9223372036854775807"}}';
const lineOf = (id) =>
  `{"_id":${id},"time":{"$date":"2026-01-15T00:00:00Z"},"price":20.0,"404":1,"zero":-0.0,"big":1.152921504606847e+18,"long":3000000000,"never":${NEVER},"by":{"b":[1000.0,0.5,"1.0,"],"2":1,"1":2},"ref":{"$ref":"a.b","$id":1}}`;
const bytesOf = (id) =>
  BSON.serialize(
    new Map([
      ['_id', id],
      ['time', utc('2026-01-15')],
      ['price', new Double(20)],
      ['404', 1],
      ['zero', new Double(-0)],
      ['big', new Double(2 ** 60)],
      ['long', Long.fromNumber(3e9)],
      ['never', new RawValue(Buffer.from(Long.MAX_VALUE.toBytesLE()), 0x09)],
      [
        'by',
        new Map([
          ['b', [new Double(1000), 0.5, '1.0,']],
          ['2', 1],
          ['1', 2],
        ]),
      ],
      ['ref', { $ref: 'a.b', $id: 1 }],
    ]),
  );
const outputs = (db, ...commands) =>
  Promise.all(
    commands.map(async (args) => {
      const { stdout, stderr } = await cli(db, args);
      return (stdout + stderr).trimEnd();
    }),
  );

test('import keeps number types, far dates and the order of keys', async () => {
  const db = freshDatabase();
  const input = `${lineOf(1)}\n${lineOf(2).replace('1000.0', '1e3').replace('1.152921504606847e+18', '1152921504606846976.0')}`;
  await cli(db, ['import', '-'], { input });
  expect(await rawContents(db, 'events-202601')).toEqual(asHex([bytesOf(1), bytesOf(2)]));
});

test('a symbol is printed as its text', async () => {
  const db = freshDatabase();
  await db.collection('events').insertOne({ _id: new BSONSymbol('x'), a: [new BSONSymbol('y')] });
  expect(await outputs(db, ['find'], ['find', '--format', 'csv'])).toEqual([
    '{"_id":"x","a":["y"]}',
    '_id,a\nx,"[""y""]"',
  ]);
});

test('every output keeps number types, far dates and the order of keys', async () => {
  const db = freshDatabase();
  await insertRaw(db, 'events-202601', [bytesOf(1)]);
  const secondary = { uri: `${db.uri}${db.uri.includes('?') ? '&' : '?'}readPreference=nearest` };
  expect([
    ...(await outputs(
      db,
      ['find'],
      ['find', '--sort', 'price'],
      ['tail'],
      ['aggregate', '[{$group: {_id: null, all: {$max: "$$ROOT"}}}, {$replaceWith: "$all"}]'],
    )),
    ...(await outputs(secondary, ['find'])),
  ]).toEqual(Array(5).fill(lineOf(1)));
  const [csv, table] = await outputs(
    db,
    ...['csv', 'table'].map((format) => [
      'find',
      '--format',
      format,
      '--project',
      'zero,big,never',
    ]),
  );
  expect(csv).toBe(
    `_id,zero,big,never\n1,-0,1.152921504606847e+18,"${NEVER.replaceAll('"', '""')}"`,
  );
  expect(table).toContain(NEVER);
});

test.each([...TOPOLOGIES, ['a capped collection', STANDALONE]])(
  'tail -f on %s keeps them too',
  async (kind, server) => {
    const db = freshDatabase(server);
    if (kind.includes('capped')) await db.createCollection('events', { capped: true, size: 1e5 });
    await insertRaw(db, 'events', [bytesOf(1)]);
    const { output } = startCli(['tail', '{price: 20}', '-f', '--uri', db.uri]);
    await until(() => output.stdout || output.stderr);
    await insertRaw(db, 'events', [bytesOf(2)]);
    await until(() => output.stdout.split('\n').length > 2 || output.stderr);
    expect(output).toEqual({ stdout: `${lineOf(1)}\n${lineOf(2)}\n`, stderr: '' });
  },
);

test('two fields that would share a column are an error', async () => {
  const db = freshDatabase();
  await db.collection('events').insertOne({ 'a.b': 1, a: { b: 2 } });
  expect(await cli(db, ['find', '--format', 'csv'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"a.b"'),
  });
});

test('filters, sorts and pipelines keep what was typed', async () => {
  const db = freshDatabase();
  await insertRaw(db, 'events', [bytesOf(1)]);
  await db.collection('events').insertOne({ _id: 2, price: 10, 404: 2, text: ',1:' });
  const ids = ['--project', '_id'];
  expect(
    await outputs(
      db,
      ['count', '{"by": {"b": [1e3, 0.5, "1.0,"], "2": 1, "1": 2}}'],
      ['count', `{by: {b: [1e3, 0.5, '1.0,'], 2: 1, '1': 2}, never: ${NEVER}}`],
      ['count', '{text: /,1:/}'],
      ['find', '--sort', 'price,404', ...ids],
      ['find', '--sort', '{price: 1, 404: 1}', ...ids],
      [
        'aggregate',
        '[{"$sort": {"price": 1, "404": 1}}, {"$limit": 1}, {"$project": {"n": {"$literal": 2.0}}}]',
      ],
    ),
  ).toEqual(['1', '1', '1', '{"_id":2}\n{"_id":1}', '{"_id":2}\n{"_id":1}', '{"_id":2,"n":2.0}']);
});

test('a query by time is an error when the documents keep their time elsewhere', async () => {
  const db = freshDatabase();
  await db.collection('events').insertOne({ timestamp: utc('2026-01-15') });
  const from = ['--from', '2020-01'];
  for (const result of await Promise.all(
    [['count', ...from], ['find', '--to', '2030-01'], ['aggregate', '[]', ...from], ['tail']].map(
      (args) => cli(db, args),
    ),
  ))
    expect(result).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining('Set timeField (or --time-field) to "timestamp"'),
    });

  await db.createCollection('log', { capped: true, size: 1e5 });
  for (const name of ['log', 'last']) await db.collection(name).insertOne({ _id: 1 });
  const config = configFile({ collections: { last: { policy: 'keepLast', keep: 5, by: 'user' } } });
  expect(
    await outputs(
      db,
      ['count'],
      ['count', ...from, '--time-field', 'timestamp'],
      ['tail', '--collection', 'log'],
      ['tail', '--config', config],
    ),
  ).toEqual(['1', '1', '{"_id":1}', '{"_id":1}']);
});

test('a database name with a * is refused wherever it is given', async () => {
  const uri = new URL(REPLICA_SET);
  uri.pathname = '/tenant_*';
  const config = configFile({ db: 'tenant_*', collections: { events: {} } });
  for (const { code, stderr } of await Promise.all([
    cli({ uri: REPLICA_SET }, ['count', '--db', 'tenant_*']),
    cli({ uri: uri.href }, ['count']),
    cli({ uri: REPLICA_SET }, ['plan', '--config', config]),
  ]))
    expect([code, stderr]).toEqual([2, expect.stringContaining('not a wildcard')]);
});

test('a mistyped database or collection gets a warning with the real names, also for a reader', async () => {
  const server = await startSecured(startServer, 'standalone');
  afterTest(() => server.stop());
  await insertTimes(server.db, 'audit-202601', '2026-01-15');
  const [root, reader] = ['root', 'reader'].map((user) => ({ uri: server.uriOf(user) }));
  const noCollection = 'database "logs" has no collection "events". It has: audit.';
  const noDatabase = 'no database "log" that this user can see. There are: logs.';
  expect(await cli(reader, ['count'])).toEqual({
    code: 0,
    stdout: '0\n',
    stderr: expect.stringContaining(noCollection),
  });
  expect([
    ...(await outputs(
      reader,
      ['count', '--collection', 'audit'],
      ['tail'],
      ['find', '--db', 'log'],
    )),
    ...(await outputs(root, ['check'], ['check', '--db', 'log'])),
  ]).toEqual([
    '1',
    ...[noCollection, noDatabase, noCollection, noDatabase].map((text) =>
      expect.stringContaining(text),
    ),
  ]);
});
