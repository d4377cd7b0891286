import { describe, expect, test } from '@jest/globals';
import { BSON, Long } from 'mongodb';
import { execFile } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { findTool, withDatabase } from '../../scripts/mongodb.js';
import { rotatingCollection } from '../../src/index.js';
import { splitDocuments } from '../../src/mongo/raw.js';
import { Matcher } from '../../src/policies/erase/matcher.js';
import {
  actions,
  allDocuments,
  connect,
  definitionOf,
  expireLeases,
  failCommands,
  freshDatabase,
  names,
  rotatorAt,
  rotatorOf,
  scratchFolder,
  STANDALONE,
  until,
  utc,
} from '../support/database.js';
import { everyType, insertRaw, rawContents } from '../support/every-type.js';
import { cli, lines } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { freshBucket, s3Server, testWithS3 } from '../support/s3.js';
import { STORES } from '../support/stores.js';

const NOW = '2026-10-10';
const ANN = { user: 'ann@example.org' };
const YES = { yes: true };
const testWithTools = findTool('mongorestore') ? test : test.skip;

/** All that a store holds, by name: its documents if it has any, and a mark that a rewrite changes. */
async function storedIn(exportTo, db) {
  const entry = (name, bytes, mark) => {
    const isData = name.endsWith('.bson.gz');
    const raw = isData ? splitDocuments(gunzipSync(bytes)).documents : [];
    return [name, { documents: raw.map((one) => BSON.deserialize(one)), mark }];
  };
  if (exportTo.directory) {
    const folder = join(exportTo.directory, db.databaseName);
    return Object.fromEntries(
      readdirSync(folder).map((name) =>
        entry(name, readFileSync(join(folder, name)), statSync(join(folder, name)).mtimeMs),
      ),
    );
  }
  const entries = [];
  if (exportTo.database) {
    const cold = db.client.db(exportTo.database);
    for (const { name, info } of await cold.listCollections().toArray()) {
      const documents = name.endsWith('manifests')
        ? []
        : await cold.collection(name).find().toArray();
      entries.push([name, { documents, mark: String(info.uuid) }]);
    }
    return Object.fromEntries(entries);
  }
  const { admin } = await s3Server();
  const Bucket = exportTo.s3.bucket;
  for (const { Key, LastModified } of (await admin.listObjectsV2({ Bucket })).Contents ?? []) {
    const bytes = await (await admin.getObject({ Bucket, Key })).Body.transformToByteArray();
    entries.push(entry(Key.split('/').at(-1), bytes, +LastModified));
  }
  for (const { Key } of (await admin.listMultipartUploads({ Bucket })).Uploads ?? [])
    entries.push([`upload of ${Key}`, { documents: [] }]);
  return Object.fromEntries(entries);
}

/** January to March are exported, and February has nothing of Ann's. September is in the database. */
async function partlyExported(exportTo = { directory: scratchFolder() }, db = freshDatabase()) {
  const collation = { locale: 'en', strength: 2 };
  const users = {
    '2026-01': [ANN.user, 'bob', ANN.user.toUpperCase(), 'cy'],
    '2026-02': ['bob', 'cy'],
    '2026-03': ['bob', ['cy', ANN.user]],
    '2026-09': [ANN.user, 'bob'],
    '2026-10': [ANN.user, 'cy'],
  };
  for (const [month, list] of Object.entries(users)) {
    const name = month === '2026-10' ? 'events' : `events-${month.replace('-', '')}`;
    const collection = await db.createCollection(name, { collation });
    await collection.createIndex({ user: 1 });
    await collection.insertMany(
      list.map((user, n) => ({ _id: `${month}/${n}`, user, time: utc(`${month}-0${n + 1}`) })),
    );
  }
  const series = { retention: { periods: 3, pauseAbove: false }, exportTo };
  const rotator = (options = {}, on = db) => rotatorAt(on, NOW, series, options);
  await rotator().runOnce();
  const stored = () => storedIn(exportTo, db);
  const ids = async () => {
    const cold = Object.values(await stored()).flatMap(({ documents }) => documents);
    return [...cold, ...(await allDocuments(db))].map(({ _id }) => _id).sort();
  };
  const path = (name) => join(exportTo.directory, db.databaseName, name);
  return { db, series, rotator, stored, ids, path };
}

const OTHERS = ['01/1', '01/3', '02/0', '02/1', '03/0', '09/1', '10/1'].map((id) => `2026-${id}`);
const countsOf = ({ series: [{ erased }] }) => ({
  database: erased.database,
  ...Object.fromEntries(erased.exports.map(({ period, documents }) => [period, documents])),
});
const MATCHES = { database: 2, 202601: 2, 202603: 1 };

describe.each(STORES)('erasing from a %s store', (kind, fresh) => {
  test('counts first, then rewrites only the exports that match, under their own names', async () => {
    const { db, rotator, stored, ids } = await partlyExported(await fresh());
    const before = await stored();
    const preview = await rotator().erase(ANN);
    expect(countsOf(preview)).toEqual(MATCHES);
    expect(preview.series[0].attention).toHaveLength(1);
    expect(await stored()).toEqual(before);
    expect(await ids()).toHaveLength(12);

    const logged = [];
    const log = (...entry) => logged.push(entry);
    const logger = { info: log, warn: log, error: log };
    const report = await rotator({ logger }).erase(ANN, { yes: true, reason: 'ticket 7' });
    expect(countsOf(report)).toEqual(MATCHES);
    expect(report.series[0]).toMatchObject({ attention: [], notes: [] });
    expect(await ids()).toEqual(OTHERS);
    const after = await stored();
    expect(Object.keys(after).sort()).toEqual(Object.keys(before).sort());
    for (const name of Object.keys(before).filter((name) => name.startsWith('events-202602')))
      expect(after[name]).toEqual(before[name]);

    const history = await rotator().history();
    expect(history.at(-1)).toMatchObject({
      action: 'erase',
      detail: 'erase events: 2 documents in the database, and 3 in 2 of 3 exports (ticket 7)',
    });
    const state = await db.collection('mongo_rotate.state').find().toArray();
    expect(JSON.stringify([preview, report, logged, history, state])).not.toMatch(/ann@/i);
    const [{ exports }] = (await rotator().status()).series;
    expect(exports.map(({ documents }) => documents)).toEqual([2, 2, 1]);
    await rotator().verify();
    expect(countsOf(await rotator().erase(ANN, YES))).toEqual({ database: 0 });
    expect(await stored()).toEqual(after);
  });

  test('leaves a restored period equal to its export, which may end up empty', async () => {
    const { db, rotator, ids } = await partlyExported(await fresh());
    await rotator().restore('2026-01..2026-02');
    const report = await rotator().erase({ user: { $in: ['bob', 'cy'] } }, YES);
    expect(countsOf(report)).toEqual({ database: 6, 202601: 2, 202602: 2, 202603: 2 });
    await rotator().release('2026-01..2026-02');
    await rotator().prune(YES);
    expect(await names(db)).toEqual(['events', 'events-202609']);
    expect(await ids()).toEqual(['2026-01/0', '2026-01/2', '2026-09/0', '2026-10/0']);
    await rotator().verify();
  });

  test('cut off at any point, it leaves one whole generation, and a second run finishes', async () => {
    const stride = repetitions(kind === 'database' ? 23 : 19, 3);
    let cuts = 0;
    for (let skip = 6; ; skip += stride, cuts++) {
      const { db, rotator, stored, ids } = await partlyExported(await fresh());
      const files = Object.keys(await stored()).sort();
      // From then on it cannot renew its lease, and so cannot clear up either.
      const failing = { appName: 'cut', failCommands: ['findAndModify', 'update'], errorCode: 50 };
      const mend = await failCommands(db, { skip }, failing);
      const isDone = await rotator({}, connect(db.uri, { appName: 'cut' }))
        .erase({ _id: '2026-01/0' }, YES)
        .then(
          () => true,
          () => false,
        );
      await mend();
      if (isDone) break;
      await expireLeases(db);

      const [{ exports }] = (await rotator().verify()).series;
      expect(exports.map(({ documents }) => documents).join()).toMatch(/^[34],2,2$/);
      const events = rotatingCollection(db, 'events', { includeExports: true });
      expect(await events.countDocuments()).toBe(exports[0].documents + 8);
      expect((await rotator().plan()).series[0].attention).toEqual([]);
      if (cuts % 2) {
        await rotator().prune();
        expect(Object.keys(await stored()).sort()).toEqual(files);
      }
      await rotator().erase(ANN, YES);
      expect(await ids()).toEqual(OTHERS);
      expect(Object.keys(await stored()).sort()).toEqual(files);
    }
    expect(cuts).toBeGreaterThan(0);
  }, 300_000);

  test('a reader sees the old generation or the new, never both or neither', async () => {
    const { db, rotator } = await partlyExported(await fresh());
    const events = rotatingCollection(db, 'events', { includeExports: true });
    const january = { time: { $lt: utc('2026-02-01') } };
    let isErasing = true;
    const erasing = rotator()
      .erase(ANN, YES)
      .finally(() => (isErasing = false));
    const read = async () => {
      do {
        const [{ exports }] = (await rotator().verify()).series;
        expect(exports.map(({ documents }) => documents).join()).toMatch(/^(4,2,2|2,2,[12])$/);
      } while (isErasing);
    };
    const query = async () => {
      do {
        const found = await events.find(january).toArray();
        expect(
          found
            .map(({ _id }) => _id.at(-1))
            .sort()
            .join(''),
        ).toMatch(/^(0123|13)$/);
        expect([4, 2]).toContain(await events.countDocuments(january));
      } while (isErasing);
    };
    await Promise.all([erasing, read(), query(), query()]);
    expect(await events.countDocuments()).toBe(OTHERS.length);
  });
});

testWithTools('what is left is unchanged to the byte, and restores with mongorestore', async () => {
  const db = freshDatabase(STANDALONE);
  const directory = scratchFolder();
  const archive = await db.createCollection('events-202601');
  await archive.createIndex({ text: 1, _id: 1 }, { unique: true });
  const hourly = (n) => everyType(n, new Date(Date.UTC(2026, 0, 1, n)));
  await insertRaw(
    db,
    'events-202601',
    Array.from({ length: 50 }, (_, n) => hourly(n + 1)),
  );
  const kept = await rawContents(db, 'events-202601');
  const definition = await definitionOf(db, 'events-202601');
  await archive.insertMany([
    { _id: 'first', time: utc('2026-01-01'), account: Long.fromInt(7) },
    { _id: 'large', time: utc('2026-01-20'), account: 7, body: 'x'.repeat(16 * 2 ** 20 - 100) },
  ]);
  const rotator = rotatorAt(db, NOW, { retention: { periods: 3 }, exportTo: { directory } });
  await rotator.prune(YES);
  await rotator.erase({ account: 7 }, YES);

  const manifest = readFileSync(join(directory, db.databaseName, 'events-202601.manifest.json'));
  expect(JSON.parse(String(manifest))).toMatchObject({
    collection: 'events-202601',
    count: 50,
    generation: 2,
    oldest: '2026-01-01T01:00:00.000Z',
    newest: '2026-01-03T02:00:00.000Z',
  });
  const uri = withDatabase(STANDALONE, '');
  await promisify(execFile)(findTool('mongorestore'), ['--uri', uri, '--gzip', directory]);
  expect(await names(db)).toEqual(['events-202601']);
  expect(await rawContents(db, 'events-202601')).toEqual(kept);
  expect(await definitionOf(db, 'events-202601')).toEqual(definition);
});

test('of two documents with one _id, as shards may have, only the match is taken', async () => {
  const documents = [{ _id: 1, a: 1 }, { _id: 1, a: 2 }, { _id: 2, a: 2 }, { a: 2 }, { a: 3 }].map(
    (one) => Buffer.from(BSON.serialize(one)),
  );
  const series = { db: freshDatabase(), server: { topology: 'replica set' } };
  const matcher = new Matcher(series, { a: 2 }, { locale: 'simple' });
  expect(await matcher.matches(documents)).toEqual(documents.slice(1, 4));
});

test('a hold stops the whole erase, unless it is overridden or has no match', async () => {
  const { rotator, ids } = await partlyExported();
  await rotator().hold('2026-02..2026-03', { name: 'audit' });
  expect((await rotator().erase(ANN)).series[0].attention[0].message).toMatch(/202603 \("audit"\)/);
  await expect(rotator().erase(ANN, YES)).rejects.toMatchObject({ code: 'HELD' });
  await rotator().release('2026-03');
  await rotator().hold('2026-09', { name: 'case' });
  await expect(rotator().erase(ANN, YES)).rejects.toMatchObject({ code: 'HELD' });
  expect(await ids()).toHaveLength(12);

  await rotator().erase({ _id: '2026-01/0' }, YES);
  expect(await ids()).toHaveLength(11);
  await rotator().erase(ANN, { yes: true, overrideHolds: true });
  expect(await ids()).toEqual(OTHERS);
  const receipt = (await rotator().history()).findLast(({ action }) => action === 'erase');
  expect(receipt.detail).toMatch(/overrode the holds on 202609/);
});

test('a hold that is placed while an export is being rewritten keeps the old generation', async () => {
  const { db, rotator, stored } = await partlyExported();
  const before = await stored();
  const slow = {
    appName: 'slow',
    failCommands: ['aggregate'],
    blockConnection: true,
    blockTimeMS: 150,
  };
  await failCommands(db, 'alwaysOn', slow);
  const erasing = rotator({}, connect(db.uri, { appName: 'slow' })).erase(
    { _id: '2026-01/0' },
    YES,
  );
  erasing.catch(() => {});
  const states = db.collection('mongo_rotate.state');
  await until(() => states.findOne({ rewriting: 'events-202601' }));
  await states.updateOne({}, { $set: { holds: [{ period: '202601', name: 'late' }] } });
  await expect(erasing).rejects.toMatchObject({ code: 'HELD' });
  expect(await stored()).toEqual(before);
});

test.each([
  ['missing', (path) => rmSync(path('events-202601.bson.gz'))],
  ['damaged', (path) => writeFileSync(path('events-202601.bson.gz'), 'x', { flag: 'r+' })],
  ['without a manifest', (path) => rmSync(path('events-202601.manifest.json'))],
])('an export that is %s fails the erase, after the others are done', async (_, harm) => {
  const { rotator, path } = await partlyExported();
  harm(path);
  await expect(rotator().erase(ANN)).rejects.toMatchObject({ code: 'EXPORT' });
  const error = await rotator()
    .erase(ANN, YES)
    .catch((thrown) => thrown);
  expect(error).toMatchObject({
    code: 'EXPORT',
    message: expect.stringContaining('events-202601'),
  });
  // The command would print a line break as an escape.
  expect(error.message).not.toContain('\n');
  expect(countsOf(error.report)).toEqual({ database: 2, 202603: 1 });
  expect(String(gunzipSync(readFileSync(path('events-202603.bson.gz'))))).not.toContain(ANN.user);
  expect((await rotator().history()).at(-1).detail).toMatch(/INCOMPLETE/);
});

test('no copy stays in unfiled or expiring collections, helpers, drafts or stored results', async () => {
  const { db, rotator, stored, ids, path } = await partlyExported();
  const files = Object.keys(await stored());
  const LOADING = 'mongo_rotate.loading.0123456789abcdef';
  for (const name of ['events-unfiled', 'events-202604-expiring', LOADING])
    await db.collection(name).insertOne({ ...ANN, time: utc('2026-04-04') });
  await db.collection(`mongo_rotate.staging.${'f'.repeat(24)}`).insertOne({ document: ANN });
  const loading = [{ database: db.databaseName, name: LOADING }];
  await db.collection('mongo_rotate.state').updateOne({}, { $set: { loading } });
  // What an export leaves when its process dies.
  const [{ info }] = await db.listCollections({ name: 'events-202604-expiring' }).toArray();
  await db.collection('mongo_rotate.exports').insertOne({
    _id: 'events-202604',
    series: 'events',
    period: '202604',
    location: path('events-202604.bson.gz'),
    source: info.uuid,
    provisional: true,
    format: 1,
  });
  cpSync(path('events-202601.bson.gz'), path('events-202604.bson.gz.partial'));
  const byUser = [{ $group: { _id: '$user', n: { $sum: 1 } } }];
  await rotatingCollection(db, 'events', { appendOnly: true }).aggregate(byUser).toArray();
  expect(await db.collection('mongo_rotate.partials').countDocuments()).toBeGreaterThan(0);

  await rotator().erase(ANN, YES);
  expect(await ids()).toEqual(OTHERS);
  expect(Object.keys(await stored())).toEqual(files);
  expect(await db.collection('mongo_rotate.partials').countDocuments()).toBe(0);
});

test('beside a pass that exports and drops, and a restore, nothing comes back', async () => {
  const { db, series, rotator, ids } = await partlyExported();
  await Promise.all([
    rotatorAt(db, '2027-01-10', series).runOnce(),
    rotator().restore('2026-01'),
    rotator().erase(ANN, YES),
    rotator().erase(ANN, YES),
  ]);
  expect([...new Set(await ids())]).toEqual(OTHERS);
  await rotator().verify();
});

test('exports that only the store knows of, or only the records, are erased from too', async () => {
  const { db, rotator, ids } = await partlyExported();
  await db.collection('mongo_rotate.exports').deleteOne({ _id: 'events-202601' });
  await rotator().erase({ _id: { $in: ['2026-01/0', '2026-01/2'] } }, YES);
  await rotatorAt(db, NOW, { exportTo: { directory: scratchFolder() } }).erase(ANN, YES);
  expect(await ids()).toEqual(OTHERS);
});

test('a collection with another policy is erased from', async () => {
  const db = freshDatabase();
  await db.collection('c').insertMany([{ ...ANN, time: new Date() }, { time: new Date() }]);
  const report = await rotatorOf(db, { policy: 'ttl', expireAfter: '30d' }).erase(ANN, YES);
  expect(actions(report)).toEqual(['delete', 'erase']);
  expect(await db.collection('c').countDocuments()).toBe(1);
});

testWithS3(
  'it says when the bucket keeps old versions, and ends an unfinished upload',
  async () => {
    const { s3, admin, uploads } = await freshBucket({ versioned: true });
    const { db, rotator } = await partlyExported({ s3 });
    const Key = `${s3.prefix}${db.databaseName}/events-202601.next.bson.gz`;
    await admin.createMultipartUpload({ Bucket: s3.bucket, Key });
    expect(await uploads()).toHaveLength(1);
    const { series } = await rotator().erase(ANN, YES);
    expect(series[0].notes).toEqual([expect.stringMatching(/^The bucket has versioning/)]);
    expect(await uploads()).toEqual([]);
  },
);

test('the command counts and exits 3, erases with --yes, and never quotes the filter', async () => {
  const { db, ids, path } = await partlyExported();
  const erase = (...args) => cli(db, ['erase', ...args]);
  const filter = `{user: "${ANN.user}"}`;
  const preview = await erase(filter);
  expect(preview.code).toBe(3);
  expect(lines(preview)).toEqual([
    'would delete 2 documents of events from the database',
    `would rewrite the export ${path('events-202601.bson.gz')} without 2 documents`,
    `would rewrite the export ${path('events-202603.bson.gz')} without 1 document`,
    'would erase events: 2 documents in the database, and 3 in 2 of 3 exports',
    'Nothing has been erased from "events". Confirm with --yes.',
  ]);
  const refused = await Promise.all([
    erase('{}', '--yes'),
    erase('{user:', `"${ANN.user}"}`, '--yes'),
    erase(`{_id: ObjectId("${ANN.user}")}`, '--yes'),
    erase(`{user: {"$${ANN.user}": 1}}`, '--yes'),
    erase('{$expr: {$toInt: "$user"}}', '--yes'),
  ]);
  expect(refused.map(({ code }) => code)).toEqual([2, 2, 2, 2, 1]);
  expect(JSON.stringify(refused)).not.toMatch(/ann@/i);
  expect(await ids()).toHaveLength(12);

  const done = await erase(filter, '--yes', '--json');
  expect([done.code, countsOf(JSON.parse(done.stdout))]).toEqual([0, MATCHES]);
  expect(await ids()).toEqual(OTHERS);
});
