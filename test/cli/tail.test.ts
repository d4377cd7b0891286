import { expect, test } from '@jest/globals';
import { afterTest, freshDatabase, TOPOLOGIES, until } from '../support/database.js';
import { cli, lines, startCli } from '../support/processes.js';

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
