import { describe, expect, test } from '@jest/globals';
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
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
  STANDALONE,
  utc,
} from '../support/database.js';
import { everyType, insertRaw, rawContents } from '../support/every-type.js';
import { FILE_STORES, filesIn, STORES } from '../support/stores.js';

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
  const copyIn = async (target) => ({
    definition: await definitionOf(target, ARCHIVE),
    contents: await rawContents(target, ARCHIVE),
  });
  return { db, rotator, original, copyIn, ...exportTo, ...(await contentsOfStore(exportTo, db)) };
}

/** Looks into a store, and empties it, without the product. */
async function contentsOfStore(exportTo, db) {
  if (exportTo.database) {
    const cold = db.client.db(exportTo.database.replace('{period}', '202601'));
    return {
      exported: () => names(cold),
      manifest: () => cold.collection('mongo_rotate.manifests').findOne(),
      empty: () => cold.dropDatabase(),
    };
  }
  const files = await filesIn(exportTo, db);
  return {
    files,
    exported: async () =>
      [...new Set((await files.list()).map((name) => name.split('.')[0]))].sort(),
    manifest: async () => JSON.parse(String(await files.read(`${ARCHIVE}.manifest.json`))),
    empty: async () => Promise.all((await files.list()).map(files.remove)),
  };
}

describe.each(STORES)('in a store of kind %s', (kind, fresh) => {
  test('an expired archive is exported, dropped, restored whole and then held', async () => {
    const { db, rotator, original, manifest, copyIn } = await expiredArchive(await fresh());
    await rotator().prune();
    expect(await names(db)).toEqual([]);
    expect((await rotator().status()).series[0].exports).toMatchObject([
      { period: '202601', documents: 50 },
    ]);

    await rotator().restore('2026-01');
    expect(await copyIn(db)).toEqual(original);
    expect(actions(await rotator().prune())).toEqual([]);
    await expect(rotator().restore('2026-01')).rejects.toThrow('never overwrites');

    const written = await manifest();
    await rotator().release('2026-01');
    // An export made again would have another time in its manifest.
    await rotator({ clock: () => utc('2026-10-11') }).prune();
    expect([await names(db), await manifest()]).toEqual([[], written]);
  });

  test('leaving the store out of the file stops the drops until that is confirmed', async () => {
    const exportTo = await fresh();
    const { db, rotator } = await expiredArchive(exportTo);
    await rotator().prune();
    await makeMonths(db, '2026-02');
    const without = rotatorAt(db, NOW, { retention: { periods: 3 } });
    const store = exportTo.directory ?? exportTo.database ?? `s3://${exportTo.s3.bucket}/cold/`;
    expect(JSON.stringify(await without.prune())).toContain(`exportTo (${store}`);
    expect(await names(db)).toEqual(['events-202602']);
    await without.prune({ yes: true });
    expect(await names(db)).toEqual([]);
  });

  test('drops wait while the only copy of a period is missing', async () => {
    const { db, rotator, empty } = await expiredArchive(await fresh());
    await rotator().prune();
    await empty();
    await makeMonths(db, '2026-02');
    expect(JSON.stringify(await rotator().prune())).toContain('missing');
    expect(await names(db)).toEqual(['events-202602']);
  });

  test('documents older than their validator, or past their TTL, are restored and stay', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-01');
    await db.command({ collMod: ARCHIVE, validator: { required: true } });
    const rotator = rotatorAt(db, NOW, { exportTo: await fresh() });
    await db.admin().command({ setParameter: 1, ttlMonitorEnabled: false });
    afterTest(() => db.admin().command({ setParameter: 1, ttlMonitorEnabled: true }));
    await db.collection(ARCHIVE).createIndex({ time: 1 }, { expireAfterSeconds: 60 });
    await rotator.export('202601');
    await db.collection(ARCHIVE).drop();
    const { outcome } = (await rotator.restore('202601')).series[0].steps[0];
    // A copy in a database has lost its TTL already.
    if (kind !== 'database') expect(outcome).toContain('time_1 has no TTL');
    expect(await counts(db)).toEqual({ [ARCHIVE]: 1 });
    const { options, indexes } = await definitionOf(db, ARCHIVE);
    expect([options.validator, indexes[1].expireAfterSeconds]).toEqual([
      { required: true },
      undefined,
    ]);
  });

  test('late documents of an exported period get a part of their own', async () => {
    const { db, rotator } = await expiredArchive(await fresh());
    await rotator().prune();
    await makeMonths(db, '2026-01');
    await rotator().prune();
    await rotator().restore('202601');
    expect(await counts(db)).toEqual({ [ARCHIVE]: 50, [`${ARCHIVE}-p2`]: 1 });
  });

  test('an export that lacks documents is not overwritten, and allows no drop until it is moved', async () => {
    const { db, rotator, manifest, empty } = await expiredArchive(await fresh());
    await rotator().export('202601');
    const exported = await manifest();
    await db.collection(ARCHIVE).insertOne({ int: 1, time: utc('2026-01-20') });
    await expect(rotator().prune()).rejects.toThrow('never overwritten');
    expect([await counts(db), await manifest()]).toEqual([{ [ARCHIVE]: 51 }, exported]);
    await empty();
    expect(actions(await rotator().prune())).toContain('drop');
  });

  test('what is written during an export is kept, and what is erased does not come back', async () => {
    const { db, rotator, exported } = await expiredArchive(await fresh());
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
    expect([await names(db), await exported()]).toEqual([[], [ARCHIVE, `${ARCHIVE}-p2`]]);
    await rotator().restore('202601');
    const ids = await rotatingCollection(db, 'events').distinct('_id');
    expect(ids).toEqual(
      [...Array(50).keys()].filter((id) => id !== 7).concat('by the new name', 'by the old name'),
    );
  });

  test('a drop whose archive changes during every export gives up, and loses nothing', async () => {
    const { db, rotator, exported } = await expiredArchive(await fresh());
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
    expect(await exported()).toEqual([]);
    await rotator().prune();
    await rotator().restore('202601');
    expect(await counts(db)).toEqual({ [ARCHIVE]: 50 + inserts.length });
  });

  test('a hold placed during the export calls the drop off', async () => {
    const { db, rotator, exported } = await expiredArchive(await fresh());
    let hold;
    await rotator({
      onProgress: () =>
        (hold ??= db
          .collection('mongo_rotate.state')
          .updateOne({}, { $set: { holds: [{ period: '202601' }] } })),
    }).prune();
    expect([await counts(db), await exported()]).toEqual([{ [ARCHIVE]: 50 }, []]);
  });

  test('an empty archive and an odd name export and restore', async () => {
    const db = freshDatabase();
    const exportTo = await fresh();
    const name = 'a/../../b c%é';
    await db.createCollection(`${name}-202601`);
    const rotator = createRotator(db, {
      collections: { [name]: { retention: { periods: 1 }, exportTo } },
    });
    await rotator.prune();
    expect(await names(db)).toEqual([]);
    if (kind !== 'database') expect(await (await filesIn(exportTo, db)).list()).toHaveLength(4);
    await rotator.restore('202601');
    expect(await names(db)).toEqual([`${name}-202601`]);
  });
});

const flipBit =
  (ending) =>
  async ({ read, write }) => {
    const bytes = await read(ARCHIVE + ending);
    bytes[bytes.length >> 1] ^= 1;
    await write(ARCHIVE + ending, bytes);
  };

describe.each(FILE_STORES)('as files in a store of kind %s', (_kind, fresh) => {
  test('an export has a manifest with its count, times and checksums', async () => {
    const { rotator, files, manifest } = await expiredArchive(await fresh());
    await rotator().prune();
    const data = await files.read(`${ARCHIVE}.bson.gz`);
    expect(await manifest()).toMatchObject({
      format: 1,
      count: 50,
      oldest: '2026-01-01T00:00:00.000Z',
      newest: '2026-01-03T01:00:00.000Z',
      sha256: { [`${ARCHIVE}.bson.gz`]: createHash('sha256').update(data).digest('hex') },
    });
  });

  testWithTools('mongorestore restores a copy of an export', async () => {
    const { db, rotator, original, copyIn, files } = await expiredArchive(await fresh());
    await rotator().prune();
    const dump = scratchFolder();
    mkdirSync(join(dump, db.databaseName));
    for (const name of await files.list())
      writeFileSync(join(dump, db.databaseName, name), await files.read(name));
    await tool('mongorestore', '--gzip', dump);
    expect(await copyIn(db)).toEqual(original);
  });

  test.each([
    [
      'a truncated file',
      async ({ read, write }) =>
        write(`${ARCHIVE}.bson.gz`, (await read(`${ARCHIVE}.bson.gz`)).subarray(0, 100)),
    ],
    ['a flipped bit in the data', flipBit('.bson.gz')],
    ['a flipped bit in the metadata', flipBit('.metadata.json.gz')],
    ['a flipped bit in the manifest', flipBit('.manifest.json')],
    ['no manifest', ({ remove }) => remove(`${ARCHIVE}.manifest.json`)],
  ])('an export with %s allows no drop and no restore', async (_name, damage) => {
    const { db, rotator, files } = await expiredArchive(await fresh());
    await rotator().export('202601');
    await damage(files);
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

  test("a try that failed does not make another deployment's export its own to replace", async () => {
    const exportTo = await fresh();
    const { db, rotator, manifest } = await expiredArchive(exportTo);
    const fail = () => {
      throw new Error('stopped');
    };
    await expect(rotator({ onProgress: fail }).export('202601')).rejects.toThrow('stopped');
    const twin = connect(withDatabase(STANDALONE, db.databaseName));
    afterTest(() => twin.dropDatabase());
    await makeMonths(twin, '2026-01');
    await rotatorAt(twin, NOW, { retention: { periods: 3 }, exportTo }).prune();
    await expect(rotator().prune()).rejects.toThrow('never overwritten');
    expect([await counts(db), (await manifest()).count]).toEqual([{ [ARCHIVE]: 50 }, 1]);
  });
});

test("an export's files and folder are private", async () => {
  const { db, rotator, files, directory } = await expiredArchive();
  await rotator().prune();
  const modes = ['', ...(await files.list())].map(
    (name) => statSync(join(directory, db.databaseName, name)).mode & 0o077,
  );
  expect(modes).toEqual([0, 0, 0, 0, 0]);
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
