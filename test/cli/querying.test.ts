import { expect, test } from '@jest/globals';
import { Decimal128, Long } from 'mongodb';
import { readdirSync } from 'node:fs';
import { freshDatabase, scratchFolder, utc } from '../support/database.js';
import { cli, lines, startCli, writeScratchFile } from '../support/processes.js';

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

test('a CSV too large for memory gains a late column, in its place, and leaves no file', async () => {
  const db = freshDatabase();
  const text = `"a",\n${'x'.repeat(2 ** 20)}`;
  await db.collection('events-202601').insertMany(Array.from({ length: 65 }, () => ({ text })));
  await db.collection('events').insertOne({ text: '＝b', late: 1 });
  const args = ['find', '--format=csv', '--project=late,text,-_id'];
  const TMPDIR = scratchFolder();
  const { stdout } = await cli(db, args, { env: { TMPDIR } });
  expect(stdout.replace(/x{2,}/g, 'x')).toBe(`late,text\n${',"""a"",\nx"\n'.repeat(65)}1,'＝b\n`);
  expect(readdirSync(TMPDIR)).toEqual([]);
  expect(await cli(db, args, { env: { TMPDIR: `${TMPDIR}/none` } })).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('Set TMPDIR'),
  });
});

test('a filter or a pipeline comes from a file, however it was saved, or from standard input', async () => {
  const db = await queryable();
  const text = "\ufeff// Zoë's\r\n{text: {$in: ['é', '=1+1']}}\r\n";
  for (const bytes of [text, Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()])
    expect((await cli(db, ['count', `@${writeScratchFile('f.js', bytes)}`])).stdout).toBe('1\n');
  expect((await cli(db, ['aggregate', '-'], { input: '[{$count: "n"}]' })).stdout).toBe(
    '{"n":2}\n',
  );
});

test.each([
  ['empty', '\n', 'it is empty'],
  ['Latin-1', Buffer.from('{text: "é"}', 'latin1'), 'Save it as UTF-8'],
  ['too large', ' '.repeat(2 ** 24 + 1), 'larger than 16 MB'],
])('a filter that is %s is refused', async (_name, input, message) => {
  expect(await cli(freshDatabase(), ['erase', '-', '--yes'], { input })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

test('an empty CSV has the header that its rows would have had', async () => {
  const [db, empty] = [await queryable(), freshDatabase()];
  const csv = async (where, ...args) => (await cli(where, [...args, '--format=csv'])).stdout;
  const pipeline = '[{$match: {n: 0}}, {$group: {_id: {text: "$text"}, total: {$sum: 1}}}]';
  expect(await csv(db, 'find', '{n: 0}')).toBe('_id,time,big,text,n,meta.tags\n');
  expect(await csv(db, 'aggregate', pipeline)).toBe('_id.text,total\n');
  expect(await csv(db, 'find', '{n: 0}', '--project=n,other')).toBe('_id,n,other\n');
  expect(await csv(empty, 'find')).toBe('_id,time\n');
});
