import { describe, expect, test } from '@jest/globals';
import { BSON } from 'mongodb';
import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findTool, withDatabase } from '../../scripts/mongodb.js';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  connect,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  names,
  REPLICA_SET,
  rotatorAt,
  scratchFolder,
  STANDALONE,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { asHex, insertRaw, rawContents } from '../support/every-type.js';
import { cli, writeScratchFile } from '../support/processes.js';

const NOW = '2026-10-10';
const MB = 2 ** 20;
const unfiledCount = async (db) =>
  Object.entries(await counts(db)).reduce(
    (sum, [name, count]) => sum + (name.includes('unfiled') ? count : 0),
    0,
  );

/** The document as BSON, with each ~~~ turned into bytes that are not UTF-8. */
function notUtf8(document) {
  const bytes = Buffer.from(BSON.serialize(document));
  for (let at; (at = bytes.indexOf('~~~')) >= 0;) bytes.fill(0xff, at, at + 3);
  return bytes;
}

const MISFITS = [
  [
    { a: 1, b: 1 },
    { a: [1, 2], b: [3, 4] },
  ],
  [{ place: '2dsphere' }, { place: { type: 'Point', coordinates: [500, 500] } }, { place: 'here' }],
  [
    { flat: '2d' },
    { flat: [500, 500] },
    { flat: ['a', 'b'] },
    { flat: [1] },
    { flat: [[1, 2], 3] },
    { flat: [[]], a: [1], b: [1] },
    { flat: { x: 1, y: 'b' } },
  ],
  [{ words: 'text' }, { language: 'ja' }, { language: 7 }],
  [{ hashed: 'hashed' }, { hashed: [1] }],
  [{ 'list.0': 1 }, { list: [{ 0: 1 }] }],
];
const ODD = MISFITS.flatMap(([, ...documents]) => documents);

/** An expired archive holds documents of September, which the live collection's indexes refuse. */
async function withMisfits(server) {
  const db = freshDatabase(server);
  await db.collection('events').createIndexes(MISFITS.map(([key]) => ({ key })));
  await insertTimes(db, 'events', NOW);
  await insertTimes(db, 'events-202601', '2026-01-15', '2026-09-15');
  await db
    .collection('events-202601')
    .insertMany(ODD.map((fields) => ({ ...fields, words: 'odd', time: utc('2026-09-15') })));
  return db;
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test('documents that no index can take go to unfiled, are read there, and expire', async () => {
    const db = await withMisfits(server);
    await rotatorAt(db, NOW, keep(3)).prune({ yes: true });
    expect(await names(db)).not.toContain('events-202601');
    expect([(await counts(db))['events-202609'], await unfiledCount(db)]).toEqual([1, ODD.length]);
    const events = rotatingCollection(db, 'events');
    expect(await events.find({ $text: { $search: 'odd' } }).toArray()).toHaveLength(ODD.length);
    expect(await events.find({ words: 'odd' }, { hint: 'a_1_b_1' }).toArray()).toHaveLength(
      ODD.length,
    );

    const byKey = { hint: { a: 1, b: 1 } };
    expect((await counts(db))['events-unfiled']).toBe(ODD.length);
    expect(await events.find({ words: 'odd' }, byKey).toArray()).toHaveLength(ODD.length);
    expect(await events.countDocuments({ words: 'odd' }, byKey)).toBe(ODD.length);
    const { modifiedCount } = await events.updateMany({ words: 'odd' }, { $set: { n: 1 } }, byKey);
    expect(modifiedCount).toBe(ODD.length);

    const later = rotatorAt(db, '2027-02-10', {
      ...keep(3),
      exportTo: { directory: scratchFolder() },
    });
    await later.prune({ yes: true });
    expect(await unfiledCount(db)).toBe(0);
    await later.restore('2026-09');
    expect(await events.countDocuments({ words: 'odd' })).toBe(ODD.length);
  });

  test('many large ids are moved', async () => {
    const db = freshDatabase(server);
    // A replica set's oplog has each _id twice.
    for (const [n, size] of [1.2, 1.2, 1.2, server === STANDALONE ? 13 : 7].entries())
      await db
        .collection('events-202604')
        .insertOne({ _id: `${n}`.repeat(size * MB), time: utc('2026-03-15') });
    await rotatorAt(db, NOW).refile();
    expect(await counts(db)).toEqual({ 'events-202603': 4, 'events-202604': 0 });
  });
});

test('16 MB with a 20 KB _id is moved on a standalone server', async () => {
  const db = freshDatabase(STANDALONE);
  const full = { _id: 'i'.repeat(20_000), time: utc('2026-03-15'), text: '' };
  full.text = 'x'.repeat(16 * MB - BSON.calculateObjectSize(full));
  await db.collection('events-202604').insertOne(full);
  await rotatorAt(db, NOW).refile();
  expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 0 });
  expect(await rotatingCollection(db, 'events').countDocuments()).toBe(1);
});

test('an unfiled collection that has such indexes already passes them to a second part', async () => {
  const db = await withMisfits(REPLICA_SET);
  await db.collection('events-unfiled').createIndexes(MISFITS.map(([key]) => ({ key })));
  await db.collection('events-unfiled').insertOne({});
  await rotatorAt(db, NOW, keep(3)).prune({ yes: true });
  expect(await counts(db)).toEqual({
    events: 1,
    'events-202609': 1,
    'events-unfiled': 1,
    'events-unfiled-p2': ODD.length,
  });
});

test('import reports a line that the server refuses, and stores the others', async () => {
  const db = freshDatabase();
  await db.collection('events').createIndex({ flat: '2d' });
  const lines = [
    {},
    { b: { $binary: { base64: 'BAUG', subType: '07' } } },
    { flat: [500, 500] },
    {},
  ];
  const text = lines.map(
    (fields, n) => `${JSON.stringify({ time: '2026-01-15T00:00:00Z', n, ...fields })}\n`,
  );
  const { stdout, stderr } = await cli(db, ['import', writeScratchFile('a.jsonl', text.join(''))]);
  expect(await db.collection('events-202601').distinct('n')).toEqual([0, 3]);
  expect((stdout + stderr).match(/refused it/g)).toHaveLength(2);
});

test('a string that is not UTF-8 stops no command', async () => {
  const db = freshDatabase();
  const documents = [notUtf8({ _id: '~~~', time: utc('2026-01-15'), text: '~~~', '~~~': 1 })];
  await insertRaw(db, 'events', documents);
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: scratchFolder() } });
  for (const command of ['check', 'status', 'runOnce', 'refile', 'status'])
    expect((await rotator[command]()).series[0].error).toBeUndefined();
  await rotator.prune({ yes: true });
  expect(await names(db)).toEqual(['events']);
  await rotator.restore('2026-01');
  expect(await rawContents(db, 'events-202601')).toEqual(asHex(documents));
});

test('keepLast trims by a key, and with ids, that are not UTF-8', async () => {
  const db = freshDatabase();
  await insertRaw(
    db,
    'c',
    [1, 2, 3].map((n) => notUtf8({ _id: `~~~${n}`, user: '~~~', n })),
  );
  await createRotator(db, {
    collections: { c: { policy: 'keepLast', by: 'user', keep: 1 } },
  }).prune({ yes: true });
  expect(await db.collection('c').distinct('n')).toEqual([3]);
});

test('check fetches no large document, even to suggest another field', async () => {
  const db = freshDatabase();
  for (const n of [1, 2, 3])
    await db
      .collection('events')
      .insertOne({ meta: { at: utc(NOW) }, n, text: 'x'.repeat(10 * MB) });
  const watched = connect(db.uri, { monitorCommands: true });
  let largest = 0;
  watched.client.on(
    'commandSucceeded',
    ({ reply }) => (largest = Math.max(largest, BSON.calculateObjectSize(reply))),
  );
  expect(
    (await rotatorAt(watched, NOW, { timeField: 'meta.at' }).check()).series[0].error,
  ).toBeUndefined();
  expect((await rotatorAt(watched, NOW).check()).series[0].error.message).toContain(
    'to "meta.at" or "_id"',
  );
  expect(largest).toBeLessThan(MB / 10);
});

// Encoded, the last name fits in a file name only without the ending of a staged file.
test.each(['ж'.repeat(48), `a${'ж'.repeat(47)}`, 'ж'.repeat(38)])(
  'the series %s is exported and restored',
  async (name) => {
    const db = freshDatabase();
    const [directory, archive] = [scratchFolder(), `${name}-202601`];
    await insertTimes(db, archive, '2026-01-15');
    const collections = { [name]: { ...keep(3), exportTo: { directory } } };
    const rotator = createRotator(db, { collections }, { clock: () => utc(NOW) });
    await rotator.prune({ yes: true });
    expect([await names(db), readdirSync(join(directory, db.databaseName)).length]).toEqual([
      [],
      4,
    ]);
    const { exports } = (await rotator.status()).series[0];
    expect(exports.map(({ name, missing }) => [name, missing])).toEqual([[archive, undefined]]);

    await db.dropDatabase();
    await rotator.restore('2026-01');
    expect(await counts(db)).toEqual({ [archive]: 1 });

    if (!findTool('mongorestore')) return;
    await db.dropDatabase();
    await promisify(execFile)(findTool('mongorestore'), [
      '--uri',
      withDatabase(REPLICA_SET, ''),
      '--gzip',
      directory,
    ]);
    expect(await counts(db)).toEqual({ [archive]: 1 });
  },
);

test('a collection that is set aside gets every index that its documents allow', async () => {
  const db = freshDatabase();
  const live = await db.createCollection('events', { collation: { locale: 'fr' } });
  await live.createIndexes(MISFITS.map(([key]) => ({ key, collation: { locale: 'simple' } })));
  await insertTimes(db, 'events', '2026-09-15');
  await rotatorAt(db, '2026-09-20').runOnce();
  await live.rename('events-202609');
  await db
    .collection('events')
    .insertMany(ODD.map((fields) => ({ ...fields, words: 'odd', time: utc(NOW) })));
  await rotatorAt(db, NOW).runOnce();
  const found = rotatingCollection(db, 'events').find({ $text: { $search: 'odd' } });
  expect(await found.toArray()).toHaveLength(ODD.length);
});

test('retention goes on while a live document stands in the way of an index', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202601', '2026-01-15');
  await db.collection('events').insertOne({ time: utc(NOW), a: [1], b: [2] });
  const series = { ...keep(3), indexes: [{ key: { a: 1, b: 1 } }] };
  await Promise.allSettled([rotatorAt(db, NOW, series).runOnce()]);
  expect(await names(db)).toEqual(['events']);
});
