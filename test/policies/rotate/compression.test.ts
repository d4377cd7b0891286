import { describe, expect, test } from '@jest/globals';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findTool, withDatabase } from '../../../scripts/mongodb.js';
import { rotatingCollection } from '../../../src/index.js';
import {
  actions,
  counts,
  failCommands,
  freshDatabase,
  insertTimes,
  REPLICA_SET,
  rotatorAt,
  scratchFolder,
  TOPOLOGIES,
  utc,
} from '../../support/database.js';
import { cli } from '../../support/processes.js';
import { compressorsOf } from '../../support/storage.js';

const ZSTD = { compression: 'zstd' };
const ATLAS_ERROR = 8000;
const optionsOf = async (db, name) => (await db.listCollections({ name }).next()).options;
const storage = (configString) => ({ storageEngine: { wiredTiger: { configString } } });

async function rotateInto(db, month, series) {
  const report = await rotatorAt(db, `2026-${month}-01`, series).runOnce();
  await insertTimes(db, 'events', `2026-${month}-01`);
  return report;
}

async function expectSettled(db, now, series) {
  const [report] = (await rotatorAt(db, now, series).runOnce()).series;
  expect(report).toMatchObject({ steps: [], attention: [] });
  return report;
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test('compression begins and ends with a rotation, and is never drift', async () => {
    const db = freshDatabase(server);
    await insertTimes(db, 'events', '2026-09-15');
    await rotatorAt(db, '2026-09-20', ZSTD).runOnce();
    await expectSettled(db, '2026-09-21', ZSTD);
    expect(await compressorsOf(db, 'events')).toEqual(['snappy', 'none']);

    for (const month of [10, 11]) await rotateInto(db, month, ZSTD);
    await db.collection('events').createIndex({ host: 1 });
    expect(await compressorsOf(db, 'events')).toEqual(['zstd', 'zstd']);
    expect(await optionsOf(db, 'events')).toEqual({
      ...storage('block_compressor="zstd"'),
      indexOptionDefaults: storage('block_compressor="zstd"'),
    });

    await rotatorAt(db, '2026-11-20').runOnce();
    await rotateInto(db, 12, {});
    await expectSettled(db, '2026-12-02', {});
    expect(await optionsOf(db, 'events')).toEqual({});
    expect(await counts(db)).toEqual({
      events: 1,
      'events-202609': 1,
      'events-202610': 1,
      'events-202611': 1,
    });
  });
});

test("the user's own storage options stand beside it, and are all that is left after it", async () => {
  const db = freshDatabase();
  const own = storage('block_compressor=zlib,leaf_page_max=64KB');
  await db.createCollection('events', own);
  await insertTimes(db, 'events', '2026-09-15');
  const options = { indexOptionDefaults: storage('prefix_compression=false') };
  await rotateInto(db, 10, { ...ZSTD, options });
  expect(await compressorsOf(db, 'events')).toEqual(['zstd', 'zstd']);
  await rotateInto(db, 11, { compression: 'default' });
  expect(await optionsOf(db, 'events')).toEqual({ ...own, ...options });
  expect(() => rotatorAt(db, '2026-11-02', { ...ZSTD, options: own })).toThrow(
    'Remove one of them',
  );
});

test('collections made by a refile, by the helper and by a command without the file are compressed', async () => {
  const db = freshDatabase();
  await rotateInto(db, 10, ZSTD);
  await insertTimes(db, 'events', '2026-08-15');
  await db.collection('events').insertOne({ time: 'never' });
  await rotateInto(db, 11, ZSTD);
  await rotatingCollection(db, 'events').insertOne({ time: utc('2026-07-15') });
  await cli(db, ['import', '-'], { input: '{"time":"2026-06-15"}' });
  const names = Object.keys(await counts(db));
  expect(names).toEqual(
    expect.arrayContaining(['events-202606', 'events-202608', 'events-unfiled']),
  );
  for (const name of names)
    expect([name, await compressorsOf(db, name)]).toEqual([name, ['zstd', 'zstd']]);
});

describe('a bare collection that a writer made', () => {
  async function bareAfter(db, ...archives) {
    await rotateInto(db, 10, ZSTD);
    await db.collection('events').rename('events-202610');
    for (const name of [...archives, 'events']) await insertTimes(db, name, '2026-11-01');
    await rotatorAt(db, '2026-11-01T00:05:00', ZSTD).runOnce();
    await expectSettled(db, '2026-11-01T00:06:00', ZSTD);
  }

  test('is set aside for a compressed one', async () => {
    const db = freshDatabase();
    await bareAfter(db);
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1, 'events-202611': 1 });
    expect(await compressorsOf(db, 'events')).toEqual(['zstd', 'zstd']);
  });

  test('is completed where three have been set aside before it', async () => {
    const db = freshDatabase();
    await bareAfter(db, 'events-202611', 'events-202611-p2', 'events-202611-p3');
    expect(await counts(db)).toMatchObject({ events: 1 });
    expect(await db.collection('events').indexes()).toHaveLength(2);
  });
});

test('a server that refuses the options rotates without them, says so, and is asked again next time', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-09-15');
  await failCommands(db, { times: 1 }, { failCommands: ['create'], errorCode: ATLAS_ERROR });
  const report = await rotateInto(db, 10, ZSTD);
  const notes = [expect.stringMatching(/without compression, as the server refused .*failCommand/)];
  expect([
    actions(report).filter((action) => /rotate|set-aside/.test(action)),
    report.series[0].notes,
  ]).toEqual([['rotate'], notes]);
  expect(await expectSettled(db, '2026-10-02', ZSTD)).toMatchObject({ notes });
  expect(await optionsOf(db, 'events')).toEqual({});

  expect((await rotateInto(db, 11, ZSTD)).series[0].notes).toEqual([]);
  expect(await compressorsOf(db, 'events')).toEqual(['zstd', 'zstd']);
});

describe('an export of a compressed archive', () => {
  async function exported(db, exportTo) {
    const series = { ...ZSTD, exportTo, retention: { periods: 1 } };
    for (const month of [10, 11, 12]) await rotateInto(db, month, series);
    expect(await counts(db)).not.toHaveProperty('events-202610');
    return rotatorAt(db, '2026-12-02', series);
  }

  test.each(['directory', 'database'])('in a %s is restored compressed', async (store) => {
    const db = freshDatabase();
    const rotator = await exported(db, {
      [store]: store === 'directory' ? scratchFolder() : freshDatabase().databaseName,
    });
    await rotator.restore('202610');
    expect(await compressorsOf(db, 'events-202610')).toEqual(['zstd', 'zstd']);
  });

  test('is restored by a server that refuses the options', async () => {
    const db = freshDatabase();
    const rotator = await exported(db, { directory: scratchFolder() });
    await failCommands(db, { times: 1 }, { failCommands: ['create'], errorCode: ATLAS_ERROR });
    await rotator.restore('202610');
    expect(await counts(db)).toMatchObject({ 'events-202610': 1 });
    expect(await compressorsOf(db, 'events-202610')).toEqual(['snappy', 'none']);
    await rotator.release('202610');
    await rotator.prune({ yes: true });
    expect(await counts(db)).not.toHaveProperty('events-202610');
  });

  (findTool('mongorestore') ? test : test.skip)(
    'is restored compressed by mongorestore',
    async () => {
      const [db, directory] = [freshDatabase(), scratchFolder()];
      await exported(db, { directory });
      await promisify(execFile)(findTool('mongorestore'), [
        '--uri',
        withDatabase(REPLICA_SET, ''),
        '--gzip',
        directory,
      ]);
      expect(await counts(db)).toMatchObject({ 'events-202610': 1 });
      expect(await compressorsOf(db, 'events-202610')).toEqual(['zstd', 'zstd']);
    },
  );
});
