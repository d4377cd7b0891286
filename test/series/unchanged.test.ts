import { describe, expect, test } from '@jest/globals';
import { BSON, Timestamp } from 'mongodb';
import { execFileSync } from 'node:child_process';
import { findTool } from '../../scripts/mongodb.js';
import {
  afterTest,
  counts,
  failCommands,
  freshDatabase,
  insertTimes,
  rotatorAt,
  scratchFolder,
  STANDALONE,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { asHex, createAwkward, rawContents, rawDefinition } from '../support/every-type.js';
import { cli, writeScratchFile } from '../support/processes.js';

const NOW = '2026-11-01';
const EMPTY = new Timestamp(0n);
const mongorestore = findTool('mongorestore');

function stores(db) {
  const database = `${db.databaseName}_cold`;
  afterTest(() => db.client.db(database).dropDatabase());
  return { directory: { directory: scratchFolder() }, database: { database } };
}

async function awkwardSeries() {
  const db = freshDatabase();
  await createAwkward(db, 'events');
  await insertTimes(db, 'events', '2026-10-15', '2026-03-15');
  return { db, before: await rawDefinition(db, 'events') };
}

describe('key order, number types and far dates in a definition', () => {
  test('survive rotation, refile, a fence and its removal', async () => {
    const { db, before } = await awkwardSeries();
    await rotatorAt(db, NOW).runOnce();
    for (const name of ['events', 'events-202603', 'events-202610'])
      expect(await rawDefinition(db, name)).toEqual(before);
    await db.command({ collMod: 'events-202610', validationLevel: 'moderate' });
    const { series } = await rotatorAt(db, NOW).runOnce();
    expect(series[0].steps.map(({ action }) => action)).toEqual(['unfence']);
    expect(await rawDefinition(db, 'events-202610')).toEqual(before);
  });

  test('survive a mend', async () => {
    const { db, before } = await awkwardSeries();
    await rotatorAt(db, '2026-10-20').runOnce();
    await db.renameCollection('events', 'events-202610');
    await insertTimes(db, 'events', NOW);
    await rotatorAt(db, NOW).runOnce();
    expect(await rawDefinition(db, 'events')).toEqual(before);
  });

  test.each(['directory', 'database'])('survive an export to a %s and a restore', async (store) => {
    const { db, before } = await awkwardSeries();
    const rotator = rotatorAt(db, NOW, { exportTo: stores(db)[store] });
    await rotator.runOnce();
    await rotator.export('2026-10');
    await db.dropCollection('events-202610');
    await rotator.restore('2026-10');
    expect(await rawDefinition(db, 'events-202610')).toEqual(before);
  });

  (mongorestore ? test : test.skip)('survive an export and mongorestore', async () => {
    const { db, before } = await awkwardSeries();
    const directory = scratchFolder();
    const rotator = rotatorAt(db, NOW, { exportTo: { directory } });
    await rotator.runOnce();
    await rotator.export('2026-10');
    const other = freshDatabase();
    execFileSync(mongorestore, [
      '--quiet',
      '--gzip',
      `--uri=${other.uri}`,
      `--dir=${directory}/${db.databaseName}`,
    ]);
    expect(await rawDefinition(other, 'events-202610')).toEqual(before);
  });

  test('survive conversion to capped', async () => {
    const { db, before } = await awkwardSeries();
    await rotatorAt(db, NOW, { policy: 'capped', size: '1MB' }).runOnce();
    expect(await db.collection('events').isCapped()).toBe(true);
    expect(await rawDefinition(db, 'events')).toEqual(before);
  });
});

async function withEmptyTimestamp(server, name) {
  const db = freshDatabase(server);
  await db.collection(name).insertOne({ ts: 0, time: utc('2026-03-15') });
  await db.collection(name).updateOne({}, { $set: { ts: EMPTY } });
  return { db, before: await rawContents(db, name) };
}

describe('a top-level Timestamp(0, 0)', () => {
  test.each(TOPOLOGIES)('is kept by a refile on %s', async (_name, server) => {
    const { db, before } = await withEmptyTimestamp(server, 'events-202604');
    await rotatorAt(db, NOW).refile();
    expect(await rawContents(db, 'events-202603')).toEqual(before);
    expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 0 });
  });

  test('is kept by a refile that stops right after the copy', async () => {
    const { db, before } = await withEmptyTimestamp(STANDALONE, 'events-202604');
    const recover = await failCommands(db, 'alwaysOn', { failCommands: ['delete'], errorCode: 8 });
    await expect(rotatorAt(db, NOW).refile()).rejects.toThrow();
    await recover();
    // A server without bypassEmptyTsReplacement holds an altered copy until the next write.
    await db
      .collection('events-202603')
      .updateOne({}, { $currentDate: { ts: { $type: 'timestamp' } } });
    await rotatorAt(db, NOW).refile();
    expect(await rawContents(db, 'events-202603')).toEqual(before);
    expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 0 });
  });

  test.each(['directory', 'database'])(
    'is kept by an export to a %s and a restore',
    async (store) => {
      const { db, before } = await withEmptyTimestamp(undefined, 'events-202603');
      const rotator = rotatorAt(db, NOW, { exportTo: stores(db)[store] });
      await rotator.export('2026-03');
      await db.dropCollection('events-202603');
      await rotator.restore('2026-03');
      expect(await rawContents(db, 'events-202603')).toEqual(before);
    },
  );

  test('is kept by an import, which alters no document that was there', async () => {
    const db = freshDatabase();
    const time = utc('2026-03-15');
    await db.collection('events-202603').insertOne({ _id: 1, time, ts: 'mine' });
    const line = (_id) => JSON.stringify({ _id, time, ts: { $timestamp: { t: 0, i: 0 } } });
    await cli(db, [
      'import',
      '--write-concern',
      '0',
      writeScratchFile('a.json', `${line(1)}\n${line(2)}`),
    ]);
    const stored = await db.collection('events-202603').find().sort({ _id: 1 }).toArray();
    expect(stored.map(({ ts }) => ts)).toEqual(['mine', EMPTY]);
  });
});

test('a client with autoEncryption is refused before any command', async () => {
  const db = freshDatabase(undefined, { monitorCommands: true });
  const commands = [];
  db.client.on('commandStarted', ({ commandName }) => commands.push(commandName));
  // Set afterwards, as the driver accepts the option only with a native add-on installed.
  const options = { ...db.client.options, autoEncryption: { keyVaultNamespace: 'keys.vault' } };
  Object.defineProperty(db.client, 'options', { value: options });
  const rotator = rotatorAt(db, NOW, { exportTo: { directory: scratchFolder() } });
  const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining('autoEncryption') };
  for (const method of ['runOnce', 'rotate', 'prune', 'refile'])
    await expect(rotator[method]()).rejects.toMatchObject(refusal);
  for (const method of ['export', 'restore', 'hold'])
    await expect(rotator[method]('2026-03')).rejects.toMatchObject(refusal);
  expect(commands).toEqual([]);
});

test('a configured index keeps its key order, from a file or from a Map', async () => {
  const [fromFile, fromMap] = [freshDatabase(), freshDatabase()];
  const text = 'collections: {events: {indexes: [{key: {host: 1, "404": 1}}]}}';
  await cli(fromFile, ['run', '--once', '--config', writeScratchFile('config.yaml', text)]);
  const key = new Map([
    ['host', 1],
    ['404', 1],
  ]);
  await rotatorAt(fromMap, NOW, { indexes: [{ key }] }).runOnce();
  for (const db of [fromFile, fromMap]) {
    expect(await db.collection('events').indexExists('host_1_404_1')).toBe(true);
    expect((await rawDefinition(db, 'events')).indexes).toContain(asHex([BSON.serialize(key)])[0]);
  }
});
