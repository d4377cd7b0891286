import { describe, expect, test } from '@jest/globals';
import { Long, ObjectId } from 'mongodb';
import { appendFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { LineIds } from '../../src/ingest/line-ids.js';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  allDocuments,
  counts,
  definitionOf,
  expireLeases,
  failCommands,
  freshDatabase,
  until,
  utc,
} from '../support/database.js';
import { cli, configFile, startCli, writeScratchFile } from '../support/processes.js';

const logLine = (time, path = '/') =>
  `198.18.0.1 - - [${time} +0000] "GET ${path} HTTP/1.1" 200 5 "-" "curl"`;
const fileOf = (lines) => writeScratchFile('input', `${lines.join('\n')}\n`);
const importing = async (db, ...args) => {
  const { code, stdout, stderr } = await cli(db, ['import', '--json', ...args]);
  return { code, stderr, ...JSON.parse(stdout) };
};

const SAMPLES = {
  'an access log': [
    logLine('17/May/2015:10:05:03', '/café'),
    logLine('17/May/2015:10:05:03', '/café'),
    logLine('18/Jun/2015:00:00:00'),
  ],
  'JSON lines': [
    '{"time":"2015-05-17T10:05:03Z","path":"/café"}',
    '{"time":"2015-05-17T10:05:03Z","path":"/café"}',
    '{"time":{"$date":"2015-06-18T00:00:00Z"}}',
  ],
};

describe.each(Object.entries(SAMPLES))('%s', (_name, lines) => {
  test('reads the same however it was saved, and keeps its identical lines', async () => {
    const db = freshDatabase();
    expect(await importing(db, fileOf(lines))).toMatchObject({
      code: 0,
      collections: { 'events-201505': 2, 'events-201506': 1 },
    });
    expect(await allDocuments(db)).toMatchObject([
      { path: '/café' },
      { path: '/café', time: utc('2015-05-17T10:05:03') },
      {},
    ]);
    const variants = [
      `\ufeff${lines.join('\r\n')}\r\n`,
      `\n${lines.join('\n  \n')}`,
      gzipSync(lines.join('\n')),
      `\0\0\0${lines.join('\n')}`,
    ];
    const again = await importing(
      db,
      ...variants.map((content) => writeScratchFile('input', content)),
    );
    expect(again).toMatchObject({ code: 0, imported: 0, alreadyThere: 12 });
    expect((await cli(db, ['import', '-'], { input: variants[2] })).stdout).toContain(
      '3 already there',
    );
  });
});

test('each period gets a collection with the right indexes, and readers learn the period', async () => {
  const db = freshDatabase();
  await db.collection('events').createIndex({ path: 1 });
  const times = [
    '2015-05-17T23:30:00',
    '2015-05-17T23:30:00Z',
    new Date().toISOString(),
    '2150-01-01',
  ];
  const args = [
    fileOf(times.map((time) => JSON.stringify({ time, secret: 1 }))),
    '--period',
    'day',
    '--timezone',
    'Europe/Paris',
    '--retain',
    '30',
    '--omit',
    'secret',
  ];
  const expected = { events: 1, 'events-20150517': 1, 'events-20150518': 1, 'events-unfiled': 1 };
  expect((await importing(db, ...args, '--dry-run')).collections).toEqual(expected);
  expect(await db.listCollections().toArray()).toHaveLength(1);
  expect((await importing(db, ...args)).notes).toEqual([
    expect.stringMatching(/past retention.*events-20150517, events-20150518/),
  ]);
  expect(await counts(db)).toEqual(expected);
  expect((await definitionOf(db, 'events-20150517')).indexes.map(({ name }) => name)).toEqual([
    '_id_',
    'path_1',
    'time_1_mongo_rotate_1',
  ]);
  expect(await rotatingCollection(db, 'events').countDocuments({ secret: null })).toBe(4);
});

test('bad lines are reported by number, and the rest is imported', async () => {
  const db = freshDatabase();
  const good = '{"_id":1,"time":"2015-05-17","n":9007199254740993}';
  const bad = [
    'not a log',
    '{"time":"05/06/2015"}',
    '{"time":1431856800}',
    '{"time":"2015-05-17"',
    '{"_id":1,"time":"2015-05-17"}',
    '{"_id":[1],"time":"2015-05-17"}',
    `{"a":"${'x'.repeat(17 * 2 ** 20)}"}`,
  ];
  const file = fileOf([good, '', ...bad]);
  appendFileSync(
    file,
    Buffer.from(
      `${logLine('17/May/2015:10:05:03', '/\xe9')}\n${logLine('17/May/2015:10:05:04')}`,
      'latin1',
    ),
  );
  const { code, stderr, imported, rejections } = await importing(db, file);
  expect([code, imported]).toEqual([3, 2]);
  expect(rejections.map(({ line }) => line).sort((a, b) => a - b)).toEqual([
    3, 4, 5, 6, 7, 8, 9, 10,
  ]);
  expect(stderr).toContain(`${file}:4: "05/06/2015" is ambiguous`);
  expect(stderr).toContain(`${file}:9: it is longer than 16 MB`);
  expect((await db.collection('events-201505').findOne({ _id: 1 })).n).toEqual(
    Long.fromString('9007199254740993'),
  );
  expect(await importing(db, fileOf([good, logLine('17/May/2015:10:05:04')]))).toMatchObject({
    code: 0,
    imported: 0,
  });
});

test('a cut-off gzip file is reported, and a missing file imports nothing', async () => {
  const db = freshDatabase();
  const cut = writeScratchFile(
    'cut.gz',
    gzipSync(SAMPLES['an access log'].join('\n')).subarray(0, 60),
  );
  expect(await importing(db, cut)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('cannot be read from here on'),
  });
  expect((await cli(db, ['import', fileOf(SAMPLES['JSON lines']), '/no/such.log'])).code).toBe(2);
  expect(await allDocuments(db)).toEqual([]);
});

test.each(['time', '_id'])(
  'with the time in %s, a grown log adds only its new lines after a rotation',
  async (timeField) => {
    const db = freshDatabase();
    const line = (n) => logLine(new Date().toISOString().slice(0, 19), `/${n}`);
    const last = line(3);
    const file = writeScratchFile('growing.log', `${line(1)}\n${line(2)}\n${last.slice(0, -3)}`);
    await importing(db, file, '--time-field', timeField);
    await createRotator(db, { collections: { events: { timeField } } }).rotate({ force: true });
    appendFileSync(file, `${last.slice(-3)}\n${last}\n`);
    expect(await importing(db, file)).toMatchObject({ imported: 1, alreadyThere: 3 });
    expect((await allDocuments(db)).map(({ path }) => path).sort()).toEqual([
      '/1',
      '/2',
      '/3',
      '/3',
    ]);
  },
);

test('the same line in two different files is two events', async () => {
  const db = freshDatabase();
  const shared = logLine('17/May/2015:10:05:03');
  const files = ['/a', '/b'].map((path) => fileOf([logLine('17/May/2015:10:05:00', path), shared]));
  expect((await importing(db, ...files)).imported).toBe(4);
});

describe('logs of two servers that begin with the same line', () => {
  const at = (second, path) => logLine(`17/May/2015:10:05:${second}`, path);
  const logOf = (path) => [at(10, '/health'), at(14, path), at(20, '/health')];
  const [web1, web2] = [logOf('/cart'), logOf('/help')];

  test('are both kept whole, and known again when grown, gzipped, cut short or piped', async () => {
    const db = freshDatabase();
    expect((await importing(db, fileOf(web1), fileOf(web2))).imported).toBe(6);
    const again = [
      fileOf(web2),
      writeScratchFile('gz', gzipSync(web1.join('\n'))),
      fileOf(web2.slice(0, 2)),
    ];
    expect(await importing(db, ...again)).toMatchObject({ imported: 0, alreadyThere: 8 });
    const piped = async (lines) =>
      (await cli(db, ['import', '-'], { input: gzipSync(lines.join('\n')) })).stdout;
    expect(await piped([...web2, at(30, '/health')])).toContain('imported 1 document; 3 already');
    expect(await piped(logOf('/third'))).toContain('imported 3 documents; 0 already');
    expect((await importing(db, fileOf([...web1, at(30, '/health')]))).imported).toBe(1);
    expect(await counts(db)).toEqual({ 'events-201505': 11 });
  });

  test('are both kept whole when imported at the same time, into a new archive', async () => {
    const db = freshDatabase();
    const slowly = { failCommands: ['create'], blockConnection: true, blockTimeMS: 1000 };
    await failCommands(db, 'alwaysOn', slowly);
    await Promise.all([web1, web2].map((lines) => importing(db, fileOf(lines))));
    expect(await counts(db)).toEqual({ 'events-201505': 6 });
  });

  test('are told apart in a pipe after more than memory holds', async () => {
    const db = freshDatabase();
    const shared = Array.from({ length: 200 }, (_, n) => at(10, `/${n}${'x'.repeat(90_000)}`));
    await importing(db, fileOf([...shared, ...web1]), '--omit', 'path');
    const input = [...shared, ...web2].join('\n');
    const { stdout } = await cli(db, ['import', '-', '--omit', 'path'], { input });
    expect(stdout).toContain('imported 203 documents; 0 already there; 0 lines rejected');
  });

  test('add nothing if release 0.1.0 imported them', async () => {
    const db = freshDatabase();
    const ids = [
      '555867d662e20085e8bf3f4d',
      '555867da773775f4d344db3b',
      '555867e08c4d4032a84276bd',
      '555867dafa1b89f48d1ef5c2',
    ];
    await db
      .collection('events-201505')
      .insertMany(ids.map((id) => ({ _id: new ObjectId(id), time: utc('2015-05-17') })));
    const files = [web1, web2, web1, [...web2, at(30, '/new')]].map(fileOf);
    expect(await importing(db, ...files)).toMatchObject({ imported: 1, alreadyThere: 12 });
  });
});

test('a file is still known when its bad lines are put right, or its first month is gone', async () => {
  const db = freshDatabase();
  await db.collection('events-201506').createIndex({ key: 1 }, { unique: true });
  const line = (month, key) => `{"time":"2015-${month}-17","key":${key}}`;
  const start = [line('05', 0), line('06', 1)];
  const first = await importing(db, fileOf([...start, line('06', '1 '), line('06', '?')]));
  expect(first).toMatchObject({ imported: 2, rejected: 2 });
  await db.collection('events-201505').drop();
  const second = await importing(db, fileOf([...start, line('06', 2), line('06', 3)]));
  expect(second).toMatchObject({ imported: 3, alreadyThere: 1, rejected: 0 });
});

test('lines with their own _id add nothing where release 0.1.0 stored other number types', async () => {
  const db = freshDatabase();
  const lines = ['1', '2.0', '3000000000', '{"b":1,"7":1}'].map(
    (id) => `{"_id":${id},"time":"2015-05-17","price":20.0,"n":3000000000,"by":{"b":1,"7":1}}`,
  );
  await db
    .collection('events-201505')
    .insertMany(lines.map((line) => ({ ...JSON.parse(line), time: utc('2015-05-17') })));
  expect(await importing(db, fileOf(lines))).toMatchObject({
    code: 0,
    imported: 0,
    alreadyThere: 4,
  });
  expect((await importing(db, fileOf([lines[0].replace('20.0', '21.0')]))).rejected).toBe(1);
});

test('an import that is killed adds exactly the rest when it is run again', async () => {
  const db = freshDatabase();
  const file = fileOf(
    Array.from({ length: 60_000 }, (_, n) =>
      logLine(`${10 + (n % 3)}/May/2015:10:05:03`, `/${n % 20_000}`),
    ),
  );
  const { child, result } = startCli(['import', file, '--uri', db.uri]);
  await until(() => db.collection('events-201505').findOne());
  child.kill('SIGKILL');
  await result;
  await expireLeases(db);
  expect((await importing(db, file)).alreadyThere).toBeGreaterThan(0);
  expect(await counts(db)).toEqual({ 'events-201505': 60_000 });
});

test('a capped collection is made before it is imported into, in the order of the file', async () => {
  const db = freshDatabase();
  const config = configFile({ collections: { log: { policy: 'capped', size: '1MB', max: 2 } } });
  await importing(db, fileOf(['{"n":1}', '{"n":2}', '{"n":3}']), '--config', config);
  expect(await allDocuments(db)).toMatchObject([{ n: 2 }, { n: 3 }]);
});

test('an array and indented objects are imported once, from a file or a gzipped pipe', async () => {
  const db = freshDatabase();
  const documents = [1, 2].map((n) => ({ time: { $date: `2015-0${n}-17T00:00:00Z` }, n }));
  const refused = { time: '2015-01-17', b: { $binary: { base64: 'AQID', subType: '07' } } };
  const array = JSON.stringify([documents[0], { n: 0 }, refused, documents[1]]);
  const { imported, rejections } = await importing(db, fileOf([array]));
  expect([imported, rejections.map(({ reason }) => reason)]).toEqual([
    2,
    [
      expect.stringMatching(/^document 2: it has no date/),
      expect.stringMatching(/^document 3: .* refused it/),
    ],
  ]);
  const pretty = documents.map((document) => JSON.stringify(document, null, 2)).join('\n');
  expect((await importing(db, fileOf([pretty]))).imported).toBe(2);
  const input = gzipSync(pretty.replaceAll('\n', '\r\n'));
  expect((await cli(db, ['import', '-'], { input })).stdout).toContain('0 documents; 2 already');
  expect(await counts(db)).toEqual({ 'events-201501': 2, 'events-201502': 2 });
});

describe('a file that release 0.1.0 read only in part', () => {
  const json = (n) => `{"time":"2015-05-17T10:05:03Z","n":${n}}`;
  const log = (n) => logLine('17/May/2015:10:05:03', `/${n}`);
  const identity = (line) => line.replace(/(?<=" 200) .*/, '');

  test.each([
    ['NUL bytes before JSON', [`\0\0${json(1)}`, json(2), json(2)], [json(2), json(2)], 1],
    ['NUL bytes before a log', [`\0\0${log(1)}`, log(2)], [`\0\0${log(1)}`, log(2)], 0],
    ['a virtual host', [`site:80 ${log(1)}`, log(2)], [log(2)], 1],
    ['a NaN', [json('NaN'), json(2)], [json(2)], 1],
    ['an array', ['[', `${json(1)},`, json(2), ']'], [json(2)], 1],
  ])('adds only the rest: %s', async (_name, lines, stored, imported) => {
    const db = freshDatabase();
    const [ids, time] = [new LineIds(), utc('2015-05-17T10:05:03')];
    for (const line of stored) {
      const id = Buffer.alloc(12);
      ids.write(identity(line), +time, id, 0);
      await db.collection('events-201505').insertOne({ _id: new ObjectId(id), time });
    }
    expect(await importing(db, fileOf(lines), fileOf(lines))).toMatchObject({ code: 0, imported });
  });
});

describe.each([
  ['millis', 1431857103123, 1431857103000, 'seconds'],
  ['seconds', 1431857103.25, 1431857103, 'millis'],
  ['iso', '2015-05-17 10:05:03+02:00', '2015-05-17T10:05:03.000Z', 'millis'],
])('with --time-format %s', (format, time, ofLog, wrongFormat) => {
  test('a time is stored as written, and a log is made to fit', async () => {
    const db = freshDatabase();
    const file = fileOf([JSON.stringify({ time })]);
    for (const flags of [['--time-format', wrongFormat], ...(format === 'iso' ? [] : [[]])])
      expect(await importing(db, file, ...flags)).toMatchObject({
        code: 3,
        imported: 0,
        stderr: expect.stringContaining(`--time-format ${format}`),
      });
    expect(await importing(db, file, '--time-format', format)).toMatchObject({ code: 0 });
    const others = fileOf([
      logLine('17/May/2015:10:05:03'),
      '{"time":{"$date":"2015-05-17T00:00:00Z"}}',
    ]);
    expect(await importing(db, file, others)).toMatchObject({
      imported: 1,
      alreadyThere: 1,
      rejected: 1,
    });
    const stored = await db
      .collection('events-201505')
      .find({}, { sort: { host: 1 } })
      .toArray();
    expect(stored.map((document) => document.time)).toEqual([time, ofLog]);
  });
});

test('a time under another name is pointed out', async () => {
  const { stderr } = await importing(freshDatabase(), fileOf(['{"ts":1431857103.25}']));
  expect(stderr).toContain('pass --time-field ts --time-format seconds');
});
