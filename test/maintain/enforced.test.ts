import { expect, test } from '@jest/globals';
import { ObjectId } from 'mongodb';
import { createRotator } from '../../src/index.js';
import {
  actions,
  attention,
  controlTtlMonitor,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  rotatorAt,
  utc,
} from '../support/database.js';
import { cli, configFile } from '../support/processes.js';
import { daysAgo } from '../support/values.js';

const NOW = '2026-10-10';
const kinds = (report) => attention(report).map(({ kind }) => kind);
const fill = (db, count, time) =>
  db.collection('events').insertMany(
    Array.from({ length: count }, (_, n) => ({
      time: typeof time === 'function' ? time(n) : time,
    })),
  );

async function exitCodes(db, series) {
  const config = ['--config', configFile({ collections: { events: series } })];
  const codes = [];
  for (const command of [['run', '--once'], ['status'], ['check']])
    codes.push((await cli(db, [...command, ...config])).code);
  return codes;
}

test.each([
  ['behind refileLimit', 40, { refileLimit: 1000 }],
  ['in the live collection', 0, {}],
])('adopted documents that are past retention %s give exit code 3', async (_name, age, more) => {
  const db = freshDatabase();
  await fill(db, 1600, daysAgo(700));
  await fill(db, 800, daysAgo(age));
  const series = { ...keep(12), ...more };
  expect(await exitCodes(db, series)).toEqual([3, 3, 3]);
  const rotator = createRotator(db, { collections: { events: series } });
  await rotator.rotate({ force: true });
  await rotator.refile();
  await rotator.prune();
  expect(kinds(await rotator.status())).toEqual([]);
  expect((await rotator.status()).series[0].pastRetention).toBe(0);
});

test('a few late documents, and held ones, may wait in the live collection', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, NOW, keep(3));
  await rotator.runOnce();
  await fill(db, 50, utc('2026-01-15'));
  await fill(db, 1500, utc('2026-02-15'));
  expect(kinds(await rotator.runOnce())).toEqual(['unexpired']);
  await rotator.hold('2026-02');
  expect(kinds(await rotator.runOnce())).toEqual([]);
});

test('a drop is overdue an hour after it fell due', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-06');
  expect(kinds(await rotatorAt(db, '2026-10-01T00:59', keep(3)).status())).toEqual([]);
  const later = rotatorAt(db, '2026-10-01T01:01', keep(3));
  expect(kinds(await later.status())).toEqual(['unexpired']);
  expect(kinds(await later.runOnce())).toEqual([]);
});

test('a writer that turns to string times gives exit code 3, until it is put right', async () => {
  const db = freshDatabase();
  const rotator = createRotator(db, { collections: { events: keep(3) } });
  await fill(db, 200, new Date());
  await fill(db, 3, null);
  expect(kinds(await rotator.runOnce())).toEqual([]);
  await fill(db, 200, new Date());
  await fill(db, 300, new Date().toISOString());
  expect(await exitCodes(db, keep(3))).toEqual([3, 3, 3]);
  await fill(db, 5, new Date());
  expect(kinds(await rotator.runOnce())).toEqual([]);
});

test('one bad writer among many is noticed, and undated documents of long ago are not', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, NOW, keep(3));
  await fill(db, 200, utc(NOW));
  const old = (n) => ({ _id: ObjectId.createFromTime(1_600_000_000 + n) });
  await db.collection('events').insertMany(Array.from({ length: 50 }, (_, n) => old(n)));
  expect(kinds(await rotator.runOnce())).toEqual([]);
  await fill(db, 2000, (n) => (n % 100 === 0 ? 1_790_000_000 : utc(NOW)));
  expect(kinds(await rotator.runOnce())).toEqual(['undated']);
});

test('an idle pass reads a bounded part of the live collection, even with an array among the times', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, NOW, keep(3));
  await fill(db, 20_000, utc(NOW));
  await rotator.runOnce();
  await rotator.hold('2026-01');
  await fill(db, 8000, utc('2026-01-15'));
  await fill(db, 1, [utc(NOW), utc(NOW)]);
  await rotator.runOnce();
  await db.command({ profile: 2 });
  expect(kinds(await rotator.runOnce())).toEqual([]);
  await db.command({ profile: 0 });
  const reads = await db
    .collection('system.profile')
    .find({ ns: `${db.databaseName}.events` })
    .toArray();
  expect(reads.length).toBeGreaterThan(0);
  expect(
    reads.filter(({ docsExamined, keysExamined }) => Math.max(docsExamined, keysExamined) > 5100),
  ).toEqual([]);
});

test('a TTL monitor that is far behind is reported, but not the backlog of a new expiry', async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  const series = { policy: 'ttl', expireAfter: '1d' };
  const at = (days) => rotatorAt(db, daysAgo(days).toISOString().slice(0, -1), series);
  await fill(db, 200, daysAgo(9));
  await at(1).prune({ yes: true });
  expect(kinds(await at(1).runOnce())).toEqual([]);
  expect(kinds(await at(0).runOnce())).toEqual(['unexpired']);
  await expire();
  await fill(db, 20, null);
  expect(kinds(await at(0).runOnce())).toEqual([]);
  await fill(db, 20, 'today');
  expect(kinds(await at(0).runOnce())).toEqual(['undated']);
});

test.each(['events', 'events-unfiled'])(
  'an archive that is renamed to %s loses its fence, and nothing else',
  async (name) => {
    const db = freshDatabase();
    await db.createCollection('events', { validator: { bad: { $exists: false } } });
    await db.collection('events').createIndex({ time: 1 });
    await insertTimes(db, 'events', '2026-09-15');
    const rotator = rotatorAt(db, NOW);
    await rotator.runOnce();
    await db.renameCollection('events-202609', name, { dropTarget: true });
    await expect(insertTimes(db, name, NOW)).rejects.toMatchObject({ code: 121 });
    expect(kinds(await rotator.status())).toEqual(['drift']);
    const report = await rotator.runOnce();
    expect([actions(report)[0], kinds(report)]).toEqual(['unfence', []]);
    await insertTimes(db, name, NOW);
    await expect(db.collection(name).insertOne({ bad: true })).rejects.toMatchObject({ code: 121 });
    expect(Object.values(await counts(db)).reduce((sum, count) => sum + count)).toBe(2);
  },
);
