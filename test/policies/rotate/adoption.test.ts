import { expect, test } from '@jest/globals';
import {
  actions,
  attention,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  monthsOf,
  rotatorAt,
  utc,
} from '../../support/database.js';
import { cli } from '../../support/processes.js';

const DUE = '2026-11-01';
const WAITS = { kind: 'overdue', message: expect.stringMatching(/index key_1 .*rotate --yes/) };

async function withUnique(key = { key: 1 }, time = utc('2026-10-15')) {
  const db = freshDatabase();
  await db.collection('events').createIndex(key, { unique: true });
  await db.collection('events').insertOne({ key: 1, time });
  return db;
}

test('nothing takes a document out of the live collection until the rotation is confirmed', async () => {
  const db = await withUnique();
  await db.collection('events').insertOne({ key: 2, time: utc('2020-01-15') });
  const rotator = rotatorAt(db, DUE, { ...keep(1), maxSize: '1B' });
  for (const pass of [rotator.plan(), rotator.status()])
    expect(attention(await pass)).toContainEqual(WAITS);
  expect(attention(await rotator.runOnce())).toEqual([WAITS]);
  await rotator.prune({ yes: true });
  await rotator.refile();
  expect(actions(await rotator.rotate({ yes: true, dryRun: true }))).toContain('rotate');
  expect(attention(await rotator.rotate({ force: true }))).toEqual([WAITS]);
  expect((await rotator.check()).series[0].findings).toContainEqual({
    level: 'problem',
    message: WAITS.message,
  });
  await db.dropCollection('mongo_rotate.state');
  expect(attention(await rotator.rotate())).toContainEqual(WAITS);
  expect(await counts(db)).toEqual({ events: 2 });

  expect(actions(await rotator.rotate({ yes: true }))).toEqual(
    expect.arrayContaining(['confirm', 'rotate']),
  );
  expect(await counts(db)).toEqual({ events: 0, 'events-202001': 1, 'events-202610': 1 });
  // Only the first rotation asks.
  await db.collection('events').createIndex({ other: 1 }, { unique: true });
  await insertTimes(db, 'events', '2026-11-15');
  expect(actions(await rotatorAt(db, '2026-12-01').rotate())).toContain('rotate');
});

test.each([
  ['rotate --yes', (db) => rotatorAt(db, '2026-10-20').rotate({ yes: true })],
  [
    'listing the index',
    (db) => rotatorAt(db, '2026-10-20', { indexes: [{ key: { key: 1 }, unique: true }] }).runOnce(),
  ],
])('%s confirms it ahead of time, for the indexes that there are', async (_, confirm) => {
  const db = await withUnique();
  const [before] = (await rotatorAt(db, '2026-10-20').runOnce()).series;
  expect(before).toMatchObject({ attention: [], notes: [WAITS.message] });
  expect((await confirm(db)).series[0]).toMatchObject({ attention: [], notes: [] });
  await db.collection('events').createIndex({ later: 1 }, { unique: true });
  expect(attention(await rotatorAt(db, DUE).runOnce())[0].message).toContain('index later_1 would');
  await db.collection('events').dropIndex('later_1');
  expect(actions(await rotatorAt(db, DUE).runOnce())).toContain('rotate');
});

test('an index with the time field in it needs no confirmation', async () => {
  const db = await withUnique({ key: 1, time: -1 });
  expect(actions(await rotatorAt(db, DUE).runOnce())).toContain('rotate');
});

test('a series that a script has rotated meanwhile carries on', async () => {
  const db = await withUnique();
  await rotatorAt(db, '2026-10-20').runOnce();
  await db.renameCollection('events', 'events-202610');
  await insertTimes(db, 'events', '2026-11-15');
  expect((await rotatorAt(db, '2026-11-15').runOnce()).series[0]).toMatchObject({
    attention: [],
    notes: [],
  });
  expect(actions(await rotatorAt(db, '2026-12-01').runOnce())).toContain('rotate');
});

test('rotate --yes confirms no deletion', async () => {
  const db = await withUnique();
  await makeMonths(db, ...monthsOf(2026, 8, 9));
  await rotatorAt(db, '2026-10-20', keep(6)).runOnce();
  const shorter = rotatorAt(db, DUE, keep(2));
  await shorter.rotate({ yes: true });
  expect(attention(await shorter.runOnce())).toMatchObject([{ kind: 'paused' }]);
});

test('the commands exit with 3 and give the fix', async () => {
  const db = await withUnique(undefined, new Date(Date.now() - 40 * 86_400_000));
  for (const command of [['run', '--once'], ['plan'], ['status'], ['check']]) {
    const { code, stdout, stderr } = await cli(db, command);
    expect([code, stdout + stderr]).toEqual([3, expect.stringContaining('rotate --yes')]);
  }
  expect(await cli(db, ['rotate', '--yes'])).toMatchObject({ code: 0 });
  expect((await counts(db)).events).toBe(0);
});
