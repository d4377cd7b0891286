import { describe, expect, test } from '@jest/globals';
import {
  actions,
  connect,
  failCommands,
  freshDatabase,
  insertTimes,
  makeMonths,
  rotatorAt,
  scratchFolder,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { cli, writeScratchFile } from '../support/processes.js';
import { AGAIN, readViewDuringChanges, suspendedRead } from '../support/view.js';

const NOW = '2026-11-01';
const VIEW = { view: 'all' };
const state = (db) => db.collection('mongo_rotate.state');
const viewed = (db) => db.collection('all').countDocuments();

async function twoMonths(server, series = {}) {
  const db = freshDatabase(server);
  await makeMonths(db, '2026-08', '2026-09');
  await insertTimes(db, 'events', '2026-10-15', '2026-10-16', '2026-10-17', '2026-07-15');
  await rotatorAt(db, '2026-10-20', { ...VIEW, ...series }).runOnce();
  return db;
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test('under continuous rotations and moves, the view is right or says to run it again', async () => {
    const db = freshDatabase(server);
    const { wrong, right, refused } = await readViewDuringChanges(db, db, db);
    expect(wrong).toEqual([]);
    expect(Math.min(right, refused)).toBeGreaterThan(0);
  });

  test('a query that overlaps a rotation, refile, drop, restore or import fails, and the next is right', async () => {
    const series = { ...VIEW, exportTo: { directory: scratchFolder() } };
    const db = await twoMonths(server, series);
    const rotator = (more = {}) => rotatorAt(db, NOW, { ...series, ...more });
    const changes = [
      [() => rotator({ refileLimit: 0 }).rotate(), 6],
      [() => rotator().refile(), 6],
      [() => rotator({ retention: { periods: 3 } }).prune({ yes: true }), 5],
      [() => rotator({ retention: { periods: 3 } }).restore('2026-07'), 6],
      [() => cli(db, ['import', writeScratchFile('a.json', '{"time":"2026-05-15"}')]), 7],
    ] as const;
    for (const [change, count] of changes) {
      const finish = await suspendedRead(db);
      await change();
      await expect(finish()).rejects.toThrow(AGAIN);
      expect(await viewed(db)).toBe(count);
    }
  });

  test('after a death in mid-change, any query fails until the next pass', async () => {
    const db = await twoMonths(server);
    const doomed = connect(db.uri, { appName: 'doomed' });
    const recover = await failCommands(db, 'alwaysOn', {
      appName: 'doomed',
      failCommands: ['collMod'],
      errorCode: 8,
    });
    await expect(rotatorAt(doomed, NOW, VIEW).runOnce()).rejects.toThrow();
    await recover();
    const all = db.collection('all');
    for (const query of [
      () => all.countDocuments({ _id: 'none' }),
      () => all.estimatedDocumentCount(),
      () => all.distinct('time', { time: { $gt: utc(NOW) } }),
      () => all.find({}, { sort: { time: -1 }, limit: 1, projection: { time: 1 } }).toArray(),
    ])
      await expect(query()).rejects.toThrow(AGAIN);

    // The claim of a process that has only just died.
    const claim = { token: 'dead', kind: 'swap', owner: 'dead', until: new Date(Date.now() + 500) };
    await state(db).updateOne({}, { $push: { claims: claim } });
    await rotatorAt(db, NOW, VIEW).runOnce();
    expect(await viewed(db)).toBe(6);
    expect(actions(await rotatorAt(db, NOW, VIEW).runOnce())).toEqual([]);
  });
});

test.each([
  [
    'a view without the guard',
    (db) => db.command({ collMod: 'all', viewOn: 'events', pipeline: [] }),
  ],
  ['a lost state', (db) => state(db).drop()],
  [
    'a change dated in the future',
    (db) => state(db).updateOne({}, { $set: { changedAt: utc('2999-01-01') } }),
  ],
])('the next pass mends %s', async (_name, damage) => {
  const db = await twoMonths(undefined);
  await damage(db);
  expect(actions(await rotatorAt(db, '2026-10-20', VIEW).runOnce())).toContain('view');
  expect(await viewed(db)).toBe(6);
});

test('a change to another series does not fail the view, whatever its collation', async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW, {
    ...VIEW,
    options: { collation: { locale: 'en', strength: 1 } },
  }).runOnce();
  await insertTimes(db, 'events', NOW);
  await state(db).insertMany(['Events', 'events2'].map((_id) => ({ _id, format: 1 })));
  expect(await viewed(db)).toBe(1);
});
