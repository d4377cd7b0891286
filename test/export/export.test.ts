import { describe, expect, test } from '@jest/globals';
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findTool, withDatabase } from '../../scripts/mongodb.js';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  actions,
  afterTest,
  connect,
  counts,
  definitionOf,
  freshDatabase,
  insertTimes,
  makeMonths,
  names,
  REPLICA_SET,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { everyType, insertRaw, rawContents } from '../support/every-type.js';

const NOW = '2026-10-10';
const ARCHIVE = 'events-202601';
const testWithTools = findTool('mongorestore') ? test : test.skip;
const tool = (name, ...args) =>
  promisify(execFile)(findTool(name), ['--uri', withDatabase(REPLICA_SET, ''), ...args]);

async function expiredArchive(exportTo = { directory: scratchFolder() }) {
  const db = freshDatabase();
  const archive = await db.createCollection(ARCHIVE, {
    collation: { locale: 'fr' },
    validator: { int: 1 },
  });
  await archive.createIndexes([
    { key: { time: 1 } },
    { key: { text: 1, _id: 1 }, unique: true, collation: { locale: 'simple' } },
    { key: { text: 'text' }, collation: { locale: 'simple' } },
  ]);
  await insertRaw(
    db,
    ARCHIVE,
    Array.from({ length: 50 }, (_, n) => everyType(n, new Date(Date.UTC(2026, 0, 1, n)))),
  );
  const original = {
    definition: await definitionOf(db, ARCHIVE),
    contents: await rawContents(db, ARCHIVE),
  };
  // Fenced, as it would be by the time that it expires.
  await rotatorAt(db, NOW).refile();
  const rotator = (options = {}) =>
    rotatorAt(db, NOW, { retention: { periods: 3 }, exportTo }, options);
  const path = (suffix = '.bson.gz') => join(exportTo.directory, db.databaseName, ARCHIVE + suffix);
  const copyIn = async (target) => ({
    definition: await definitionOf(target, ARCHIVE),
    contents: await rawContents(target, ARCHIVE),
  });
  return { db, rotator, original, path, copyIn, ...exportTo };
}

test('an expired archive is exported, dropped, restored whole and then held', async () => {
  const { db, rotator, original, path, copyIn } = await expiredArchive();
  await rotator().prune();
  expect(await names(db)).toEqual([]);
  expect(JSON.parse(readFileSync(path('.manifest.json'), 'utf8'))).toMatchObject({
    format: 1,
    count: 50,
    oldest: '2026-01-01T00:00:00.000Z',
    newest: '2026-01-03T01:00:00.000Z',
    sha256: {
      [`${ARCHIVE}.bson.gz`]: createHash('sha256').update(readFileSync(path())).digest('hex'),
    },
  });
  for (const file of [
    path(),
    path('.metadata.json.gz'),
    path('.manifest.json'),
    join(path(), '..'),
  ])
    expect(statSync(file).mode & 0o077).toBe(0);
  expect((await rotator().status()).series[0].exports).toMatchObject([
    { period: '202601', documents: 50 },
  ]);

  await rotator().restore('2026-01');
  expect(await copyIn(db)).toEqual(original);
  expect(actions(await rotator().prune())).toEqual([]);
  await expect(rotator().restore('2026-01')).rejects.toThrow('never overwrites');

  const written = statSync(path()).mtimeMs;
  await rotator().release('2026-01');
  await rotator().prune();
  expect([await names(db), statSync(path()).mtimeMs]).toEqual([[], written]);
});

test("a plan shows a drop's stages, and the run does the same ones", async () => {
  const { db, rotator } = await expiredArchive();
  await db.command({ collMod: ARCHIVE, validator: {} });
  await db.collection(ARCHIVE).insertOne({ time: utc('2026-09-09') });
  const stages = ['retire', 'rescue', 'export', 'drop'];
  expect(actions(await rotator().prune({ dryRun: true }))).toEqual(stages);
  expect(actions(await rotator().prune())).toEqual(stages);
  expect(await counts(db)).toEqual({ 'events-202609': 1 });
});

testWithTools('mongorestore restores an export', async () => {
  const { db, rotator, original, copyIn, directory } = await expiredArchive();
  await rotator().prune();
  await tool('mongorestore', '--gzip', directory);
  expect(await copyIn(db)).toEqual(original);
});

testWithTools('the daemon carries on from a dump of the whole database', async () => {
  const db = freshDatabase();
  const series = { retention: { periods: 3 }, view: 'all' };
  await insertTimes(
    db,
    'events',
    '2026-01-15',
    '2026-07-15',
    '2026-09-15',
    '2026-10-01',
    '2050-01-01',
  );
  await rotatorAt(db, NOW, series).hold('2026-01');
  await rotatorAt(db, NOW, series).rotate();
  await insertTimes(db, 'events', '2026-10-09');
  const before = await counts(db);
  const dump = scratchFolder();
  await tool('mongodump', '--db', db.databaseName, '--out', dump);
  await db.dropDatabase();
  await tool('mongorestore', dump);
  expect(await counts(db)).toEqual(before);
  expect(actions(await rotatorAt(db, NOW, series).runOnce())).toEqual([]);
  await rotatorAt(db, '2026-11-01', series).runOnce();
  expect(await counts(db)).toEqual({
    all: 5,
    events: 0,
    'events-202601': 1,
    'events-202609': 1,
    'events-202610': 2,
    'events-unfiled': 1,
  });
});

test('documents older than their validator, or past their TTL, are restored and stay', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01');
  await db.command({ collMod: ARCHIVE, validator: { required: true } });
  const rotator = rotatorAt(db, NOW, { exportTo: { directory: scratchFolder() } });
  await db.admin().command({ setParameter: 1, ttlMonitorEnabled: false });
  afterTest(() => db.admin().command({ setParameter: 1, ttlMonitorEnabled: true }));
  await db.collection(ARCHIVE).createIndex({ time: 1 }, { expireAfterSeconds: 60 });
  await rotator.export('202601');
  await db.collection(ARCHIVE).drop();
  expect((await rotator.restore('202601')).series[0].steps[0].outcome).toContain(
    'time_1 has no TTL',
  );
  expect(await counts(db)).toEqual({ [ARCHIVE]: 1 });
  const { options, indexes } = await definitionOf(db, ARCHIVE);
  expect([options.validator, indexes[1].expireAfterSeconds]).toEqual([
    { required: true },
    undefined,
  ]);
});

test('an archive moves to a database of its period, and comes back', async () => {
  const cold = freshDatabase();
  const { db, rotator, original, copyIn } = await expiredArchive({
    database: `${cold.databaseName}-{period}`,
  });
  const target = db.client.db(`${cold.databaseName}-202601`);
  afterTest(() => target.dropDatabase());
  await rotator().prune();
  expect([await names(db), await names(target), await copyIn(target)]).toEqual([
    [],
    [ARCHIVE],
    original,
  ]);
  await rotator().restore('202601');
  expect(await copyIn(db)).toEqual(original);
});

test('late documents of an exported period get a part of their own', async () => {
  const { db, rotator } = await expiredArchive();
  await rotator().prune();
  await makeMonths(db, '2026-01');
  await rotator().prune();
  await rotator().restore('202601');
  expect(await counts(db)).toEqual({ [ARCHIVE]: 50, [`${ARCHIVE}-p2`]: 1 });
});

function flipBit(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(path, bytes);
}

describe.each([
  ['a truncated file', (path) => truncateSync(path(), 100)],
  ['a flipped bit in the data', (path) => flipBit(path())],
  ['a flipped bit in the metadata', (path) => flipBit(path('.metadata.json.gz'))],
  ['a flipped bit in the manifest', (path) => flipBit(path('.manifest.json'))],
  ['no manifest', (path) => rmSync(path('.manifest.json'))],
])('an export with %s', (_name, damage) => {
  test('allows no drop and no restore', async () => {
    const { db, rotator, path } = await expiredArchive();
    await rotator().export('202601');
    damage(path);
    await expect(rotator().prune()).rejects.toMatchObject({
      code: 'EXPORT',
      message: expect.stringContaining('fails its check'),
    });
    expect(await counts(db)).toEqual({ [ARCHIVE]: 50 });
    expect((await rotator().status()).series[0].failures).toHaveLength(1);
    await db.collection(ARCHIVE).drop();
    await expect(rotator().restore('202601')).rejects.toMatchObject({ code: 'EXPORT' });
    expect(await names(db)).toEqual([]);
  });
});

test('an export that lacks documents is not overwritten, and allows no drop until it is moved', async () => {
  const { db, rotator, path } = await expiredArchive();
  await rotator().export('202601');
  const exported = readFileSync(path());
  await db.collection(ARCHIVE).insertOne({ int: 1, time: utc('2026-01-20') });
  await expect(rotator().prune()).rejects.toThrow('never overwritten');
  expect([await counts(db), readFileSync(path())]).toEqual([{ [ARCHIVE]: 51 }, exported]);
  rmSync(join(path(), '..'), { recursive: true });
  expect(actions(await rotator().prune())).toContain('drop');
});

test('a directory that is missing or cannot be written means no drop', async () => {
  const { db, rotator, directory } = await expiredArchive({
    directory: join(scratchFolder(), 'unmounted'),
  });
  await expect(rotator().prune()).rejects.toThrow('Create or mount it');
  expect(existsSync(directory)).toBe(false);
  mkdirSync(directory);
  // Permissions would not stop root; a link to nowhere stops everyone.
  symlinkSync(join(directory, 'nowhere'), join(directory, db.databaseName));
  await expect(rotator().prune()).rejects.toMatchObject({ code: 'EXPORT' });
  expect(await counts(db)).toEqual({ [ARCHIVE]: 50 });
});

test('what is written during an export is kept, and what is erased does not come back', async () => {
  const { db, rotator, path } = await expiredArchive();
  const other = connect(db.uri);
  let meanwhile;
  function onProgress({ task }) {
    if (!task.startsWith('export')) return;
    meanwhile ??= Promise.all([
      rotatingCollection(other, 'events').deleteMany({ _id: 7 }),
      other
        .collection(`${ARCHIVE}-expiring`)
        .insertOne({ _id: 'by the new name', int: 1, time: utc('2026-01-20') }),
      other.collection(ARCHIVE).insertOne({ _id: 'by the old name', time: utc('2026-01-20') }),
    ]);
  }
  await rotator({ onProgress }).prune();
  expect((await meanwhile)[0].deletedCount).toBe(1);
  expect([await names(db), readdirSync(join(path(), '..')).length]).toEqual([[], 8]);
  await rotator().restore('202601');
  const ids = await rotatingCollection(db, 'events').distinct('_id');
  expect(ids).toEqual(
    [...Array(50).keys()].filter((id) => id !== 7).concat('by the new name', 'by the old name'),
  );
});

test('a drop whose archive changes during every export gives up, and loses nothing', async () => {
  const { db, rotator, path } = await expiredArchive();
  const expiring = connect(db.uri).collection(`${ARCHIVE}-expiring`);
  const inserts = [];
  function onProgress({ task }) {
    if (task.startsWith('export'))
      inserts.push(
        expiring.insertOne({ int: 1, time: utc('2026-01-20') }, { writeConcern: { w: 1 } }),
      );
  }
  await expect(rotator({ onProgress }).prune()).rejects.toMatchObject({
    code: 'LAYOUT_CHANGED',
    message: expect.stringContaining('keeps changing'),
  });
  await Promise.all(inserts);
  expect(existsSync(path())).toBe(false);
  await rotator().prune();
  await rotator().restore('202601');
  expect(await counts(db)).toEqual({ [ARCHIVE]: 50 + inserts.length });
});

test('a hold placed during the export calls the drop off', async () => {
  const { db, rotator, path } = await expiredArchive();
  let hold;
  await rotator({
    onProgress: () =>
      (hold ??= db
        .collection('mongo_rotate.state')
        .updateOne({}, { $set: { holds: [{ period: '202601' }] } })),
  }).prune();
  expect([await counts(db), existsSync(path())]).toEqual([{ [ARCHIVE]: 50 }, false]);
});

test('an empty archive and an odd name export and restore', async () => {
  const db = freshDatabase();
  const directory = scratchFolder();
  const name = 'a/../../b c%é';
  await db.createCollection(`${name}-202601`);
  const rotator = createRotator(db, {
    collections: { [name]: { retention: { periods: 1 }, exportTo: { directory } } },
  });
  await rotator.prune();
  expect(readdirSync(directory, { recursive: true })).toHaveLength(5);
  await rotator.restore('202601');
  expect(await names(db)).toEqual([`${name}-202601`]);
});
