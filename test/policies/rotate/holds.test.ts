import { expect, test } from '@jest/globals';
import { DateTime } from 'luxon';
import { ObjectId } from 'mongodb';
import { createRotator, rotatingCollection } from '../../../src/index.js';
import {
  actions,
  attention,
  controlTtlMonitor,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  names,
  rotatorAt,
  scratchFolder,
  utc,
} from '../../support/database.js';
import { cli } from '../../support/processes.js';

const NOW = '2026-10-20';
const states = (db) => db.collection('mongo_rotate.state');

test('a later hold neither shortens nor replaces an earlier one', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01');
  const rotator = rotatorAt(db, NOW, keep(3));
  const until = utc('2026-10-25');
  await rotator.hold('2026-01');
  await rotator.hold('2026-01');
  await rotator.hold('2026-01', { until });
  await rotator.hold('2026-01', { name: 'audit', reason: 'first', until: utc('2026-10-22') });
  await rotator.hold('2026-01', { name: 'audit', until: utc('2026-10-28') });
  await rotator.hold('2026-01', { name: 'audit', until });
  expect((await rotator.status()).series[0].holds).toEqual([
    { period: '202601', name: expect.stringMatching(/^hold-/) },
    { period: '202601', name: expect.stringMatching(/^hold-/), until },
    { period: '202601', name: 'audit', reason: 'first', until: utc('2026-10-28') },
  ]);
  const later = rotatorAt(db, '2026-10-30', keep(3));
  expect(actions(await later.prune())).toEqual([]);
  await later.release('2026-01');
  expect(actions(await later.prune())).toEqual(['drop']);
});

test('release ends the named hold, and lists them if it is not told which', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2020-01');
  for (const name of ['tax', '$case 7']) await cli(db, ['hold', '2020-01', '--name', name]);
  for (const flags of [[], ['--name', 'other']]) {
    expect(await cli(db, ['release', '2020-01', ...flags])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"tax", "$case 7"'),
    });
  }
  expect((await cli(db, ['release', '2020-01', '--name', '$case 7'])).stdout).toContain(
    'still held under "tax"',
  );
  await cli(db, ['prune', '--retain', '1']);
  expect(await names(db)).toEqual(['events-202001']);
});

test('a delete that would reach a hold deletes nothing, unless it overrides the hold', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01', '2026-02');
  await insertTimes(db, 'events', '2026-01-20', '2026-10-15');
  const rotator = rotatorAt(db, NOW);
  await rotator.hold('2026-01', { name: 'audit' });
  const events = rotatingCollection(db, 'events');
  for (const filter of [{}, { time: utc('2026-01-20') }]) {
    await expect(events.deleteMany(filter)).rejects.toMatchObject({
      code: 'HELD',
      retryable: false,
      message: expect.stringContaining('202601 ("audit")'),
    });
  }
  await states(db).drop();
  await expect(events.deleteMany({})).rejects.toMatchObject({ code: 'HELD' });
  expect((await events.deleteMany({ time: { $gte: utc('2026-02-01') } })).deletedCount).toBe(2);
  expect((await events.deleteMany({}, { overrideHolds: true })).deletedCount).toBe(2);
  expect((await rotator.history()).at(-1)).toMatchObject({
    action: 'override',
    detail: expect.stringContaining('202601'),
  });
});

test('the hold that a restore places does not block a delete, nor replace one that does', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202601', '2026-01-15', '2026-01-16');
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: scratchFolder() } });
  await rotator.prune();
  await rotator.hold('2026-01', { reason: 'restored' });
  await rotator.restore('2026-01');
  const erase = () => rotatingCollection(db, 'events').deleteMany({ time: utc('2026-01-15') });
  await expect(erase()).rejects.toMatchObject({ code: 'HELD' });
  await rotator.release('2026-01', { name: 'hold-restored' });
  expect((await erase()).deletedCount).toBe(1);
  expect(actions(await rotator.prune())).toEqual([]);
});

test('a hold suspends a TTL, live or archived, wherever its documents go', async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  await db.collection('events').createIndex({ time: 1 }, { expireAfterSeconds: 60 });
  await insertTimes(db, 'events', '2026-08-15', '2026-10-15');
  await rotatorAt(db, NOW).runOnce();
  await rotatorAt(db, NOW).hold('2026-08');
  await rotatorAt(db, NOW).hold('2026-10');
  await expire();
  expect(await counts(db)).toEqual({ events: 2 });

  const later = rotatorAt(db, '2026-11-20');
  await later.runOnce();
  await insertTimes(db, 'events', '2026-11-02');
  await expire();
  expect(await counts(db)).toEqual({ events: 0, 'events-202608': 1, 'events-202610': 1 });
  expect((await db.collection('events-202608').indexes())[1].expireAfterSeconds).toBeUndefined();
  expect(actions(await later.release('2026-10'))).toEqual(['release', 'resume-ttl']);
  await expire();
  expect(await counts(db)).toEqual({ events: 0, 'events-202608': 1, 'events-202610': 0 });
});

test("a hold suspends a clustered collection's expiry until it runs out", async () => {
  const db = freshDatabase();
  const clusteredIndex = { key: { _id: 1 }, unique: true };
  await controlTtlMonitor(db);
  const archive = await db.createCollection('events-202601', {
    clusteredIndex,
    expireAfterSeconds: 60,
  });
  await archive.insertOne({ _id: ObjectId.createFromTime(utc('2026-01-15') / 1000) });
  const series = { timeField: '_id' };
  await rotatorAt(db, NOW, series).hold('2026-01', { until: utc('2026-10-25') });
  expect((await archive.options()).expireAfterSeconds).toBeGreaterThan(1.7e9);
  await rotatorAt(db, '2026-10-26', series).prune();
  expect((await archive.options()).expireAfterSeconds).toBe(60);
  expect((await states(db).findOne()).suspendedTtl).toBeUndefined();
});

test('a configured TTL is not made while the live period is held', async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  await insertTimes(db, 'events', '2026-10-02');
  const rotator = rotatorAt(db, NOW, { indexes: [{ key: { time: 1 }, expireAfterSeconds: 60 }] });
  await rotator.hold('2026-10');
  expect(actions(await rotator.prune({ yes: true }))).not.toContain('suspend-ttl');
  await expire();
  expect(await counts(db)).toEqual({ events: 1 });
});

test('a held series cannot be given a policy that knows no holds', async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW).hold('2026-10');
  await expect(
    rotatorAt(db, NOW, { policy: 'ttl', expireAfter: '1d' }).prune({ yes: true }),
  ).rejects.toThrow('has a hold on 202610');
});

test.each([
  ['dropped', (db) => states(db).drop()],
  ['put back from before the hold', (db, old) => states(db).replaceOne({}, old)],
])('a state that is %s pauses retention, and gets its holds back', async (_name, lose) => {
  const db = freshDatabase();
  await makeMonths(db, '2026-06', '2026-07');
  await rotatorAt(db, '2026-09-20', keep(3)).runOnce();
  const old = await states(db).findOne();
  await rotatorAt(db, '2026-09-20', keep(3)).hold('2026-06');
  await rotatorAt(db, '2026-10-01', keep(3)).runOnce();
  await insertTimes(db, 'events', '2026-10-15');
  await lose(db, old);

  const rotator = rotatorAt(db, NOW, keep(3));
  for (const report of [await rotator.plan(), await rotator.runOnce(), await rotator.status()]) {
    expect(attention(report)).toEqual([
      { kind: 'paused', message: expect.stringContaining('state was dropped, or replaced') },
    ]);
  }
  expect(await counts(db)).toEqual({ events: 1, 'events-202606': 1, 'events-202607': 1 });
  await rotator.prune({ yes: true });
  await rotatorAt(db, '2026-11-01', keep(3)).runOnce();
  expect(await names(db)).toEqual(['events', 'events-202606', 'events-202610']);
});

test.each([
  ['the history', { _id: 'events' }],
  ['the fences', {}],
])('with no copy of the state, %s show that it was lost', async (_name, erased) => {
  const db = freshDatabase();
  await makeMonths(db, DateTime.utc().minus({ months: 5 }).toFormat('yyyy-MM'));
  await createRotator(db, { collections: { events: {} } }).runOnce();
  await Promise.all([states(db).drop(), db.collection('mongo_rotate.history').deleteMany(erased)]);
  for (let pass = 0; pass < 2; pass++) {
    expect(await cli(db, ['run', '--once', '--retain', '3'])).toMatchObject({
      code: 3,
      stdout: expect.stringContaining('holds may be missing'),
    });
  }
  expect(await names(db)).toHaveLength(2);
});
