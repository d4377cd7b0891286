import { expect, test } from '@jest/globals';
import { Decimal128, ObjectId } from 'mongodb';
import { createRotator } from '../../src/index.js';
import { freshDatabase, insertTimes, scratchFolder } from '../support/database.js';
import { cli, configFile, lines } from '../support/processes.js';

async function countBy(db, by, ...flags) {
  const result = await cli(db, ['count', '--by', by, '--format', 'csv', ...flags]);
  expect(result).toMatchObject({ code: 0, stderr: '' });
  return lines(result).slice(1);
}

// In Paris, the clocks go back at 01:00 UTC.
const AUTUMN = ['24T21:59:59.999', '25T00:30:00', '25T01:30:00', '25T01:45:00', '25T03:00:00'].map(
  (time) => Date.parse(`2026-10-${time}Z`),
);

test.each([
  ['--time-format=date', 'time', (ms) => new Date(ms)],
  ['--time-format=millis', 'time', (ms) => ms],
  ['--time-format=seconds', 'time', (ms) => new Decimal128(String(ms / 1000))],
  ['--time-field=_id', '_id', (ms) => new ObjectId(ObjectId.generate(Math.floor(ms / 1000)))],
])('with %s, an hour that comes twice has two rows', async (flag, field, encode) => {
  const db = freshDatabase();
  const documents = AUTUMN.map((ms) => ({ [field]: encode(ms) }));
  await db.collection('events-202610').insertMany(documents.slice(0, 3));
  await db.collection('events').insertMany([...documents.slice(3), { [field]: 'never' }]);
  expect(await countBy(db, 'hour', flag, '--timezone', 'Europe/Paris')).toEqual([
    '2026-10-24T23:00+02:00,1',
    '2026-10-25T00:00+02:00,0',
    '2026-10-25T01:00+02:00,0',
    '2026-10-25T02:00+02:00,1',
    '2026-10-25T02:00+01:00,2',
    '2026-10-25T03:00+01:00,0',
    '2026-10-25T04:00+01:00,1',
    ',1',
  ]);
});

test('an ISO string counts for its date and hour as written', async () => {
  const db = freshDatabase();
  const times = ['2026-03-28T23:59:00-08:00', '2026-03-29 02:30', '2026-03-29', '2026-02-30'];
  await db
    .collection('events')
    .insertMany([...times, ...times].slice(0, 7).map((time) => ({ time })));
  const flags = ['--time-format=iso', '--timezone=Europe/Paris'];
  expect(await countBy(db, 'hour', ...flags)).toEqual([
    '2026-03-28T23:00,2',
    '2026-03-29T00:00,2',
    '2026-03-29T01:00,0',
    '2026-03-29T02:00,2',
    ',1',
  ]);
  expect(await countBy(db, 'day', '--from=2026-03-27', '--to=2026-03-31', ...flags)).toEqual([
    '2026-03-27,0',
    '2026-03-28,2',
    '2026-03-29,4',
    '2026-03-30,0',
  ]);
});

test('weeks and months are those of the zone, and exports count when asked for', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202012', '2020-12-31T18:14:59');
  await insertTimes(db, 'events-202101', '2020-12-31T18:15:00', '2021-01-11');
  const exportTo = { directory: scratchFolder() };
  const events = { timezone: 'Asia/Kathmandu', retention: { periods: 1 }, exportTo };
  const clock = () => new Date('2021-02-15');
  await createRotator(db, { collections: { events } }, { clock }).runOnce();
  const config = `--config=${configFile({ collections: { events } })}`;
  expect(await cli(db, ['count', '--by=month', config])).toEqual({
    code: 0,
    stdout: '{"month":"2021-01","count":2}\n',
    stderr: expect.stringContaining('leaves out 1 exported period'),
  });
  expect(await countBy(db, 'week', '--include-exports', config)).toEqual([
    '2020-W53,2',
    '2021-W01,0',
    '2021-W02,1',
  ]);
});

test('a stray date does not bring half a century of empty hours', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '1970-01-01', '2026-01-01');
  const { stdout, stderr } = await cli(db, ['count', '--by=hour', '--json']);
  expect(JSON.parse(stdout)).toEqual([
    { hour: '1970-01-01T00:00Z', count: 1 },
    { hour: '2026-01-01T00:00Z', count: 1 },
  ]);
  expect(stderr).toContain('Empty hours are left out');
});

test('by a field, an array counts once for each element, and text stays text', async () => {
  const db = freshDatabase();
  const values = [404, 404, '404', '', '=1\x1b[2J', ['x', 'x', 404], [], null, { c: 1 }];
  await db.collection('events-202601').insertMany(values.map((b) => ({ a: { b } })));
  await db.collection('events').insertMany([{ a: [{ b: ['x'] }, { b: 'x' }] }, {}]);
  expect(await countBy(db, 'a.b', '--skip=1', '--limit=5')).toEqual([
    '404,3',
    'x,2',
    ',1',
    '404,1',
    "'=1\x1b[2J,1",
  ]);
  const table = lines(await cli(db, ['count', '--by=a.b', '--format=table']));
  expect(table.map((line) => line.split(/ {2,}/).slice(0, 2).join('|'))).toEqual([
    'a.b|COUNT',
    '(none)|3',
    '404|3',
    'x|2',
    '""|1',
    '"404"|1',
    '=1\\x1b[2J|1',
    '{"c":1}|1',
  ]);
  expect(table[1]).toMatch(/ █{40}$/);
});
