import { describe, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../../src/index.js';
import {
  actions,
  attention,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  monthsOf,
  names,
  rotatorAt,
  scratchFolder,
  utc,
} from '../../support/database.js';

const NOW = '2026-11-01';
const FOUR = ['1970-01-01', '2000-01-01', '2016-05-05', '2019-07-07'];
const days = (first, step) =>
  Array.from({ length: 150 }, (_, n) =>
    new Date(+utc(first) + n * step * 86_400_000).toISOString().slice(0, 10),
  );
const drops = ({ series }) => series[0].steps.filter(({ action }) => action === 'drop');
const dropped = (report) =>
  drops(report)
    .map(({ collection }) => collection)
    .sort();

describe.each(['events', 'events-202609', 'events-unfiled'])('strays in %s', (where) => {
  test.each([1, 2000])(
    'among %i documents trip no pause, and are planned, exported and dropped',
    async (count) => {
      const db = freshDatabase();
      await makeMonths(db, '2026-07', '2026-08', '2026-09');
      await insertTimes(db, 'events', ...Array(count).fill('2026-10-15'));
      await insertTimes(db, where, ...FOUR);
      const rotator = rotatorAt(db, NOW, {
        ...keep(3, { pauseAbove: 1 }),
        exportTo: { directory: scratchFolder() },
      });
      const plan = await rotator.plan();
      expect(
        drops(plan)
          .map(({ reason }) => reason)
          .join(),
      ).toContain('197001, 200001, 201605 go with it');
      const report = await rotator.runOnce();
      expect([attention(plan), attention(report)]).toEqual([[], []]);
      expect([dropped(plan), dropped(report)]).toEqual(
        Array(2).fill(['events-201907', 'events-202607']),
      );
      expect(await rotatingCollection(db, 'events').countDocuments()).toBe(count + 2);
      await rotator.restore('2019-07');
      expect((await counts(db))['events-201907']).toBe(4);
    },
  );
});

test('strays that already have an archive each trip no pause, unless every drop is to be confirmed', async () => {
  const db = freshDatabase();
  await makeMonths(db, ...FOUR.map((day) => day.slice(0, 7)));
  expect(attention(await rotatorAt(db, NOW, keep(3, { pauseAbove: 0 })).plan())).toMatchObject([
    { kind: 'paused' },
  ]);
  expect(attention(await rotatorAt(db, NOW, keep(3)).prune())).toEqual([]);
  expect(await names(db)).toEqual([]);
});

test('a held stray stays, while the others go', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', ...FOUR, '2021-01-01', '2026-10-15');
  const rotator = rotatorAt(db, NOW, keep(3));
  await rotator.hold('2000-01');
  expect(attention(await rotator.runOnce())).toEqual([]);
  expect(await rotatingCollection(db, 'events').distinct('time')).toEqual([
    utc('2000-01-01'),
    utc('2026-10-15'),
  ]);
});

test.each([
  ['scattered', days('2020-01-01', 9), 5],
  ['on consecutive days', days('2020-01-01', 1), 5],
  ['that lead up to a busy day', days('2026-06-03', 1), 1000],
])('150 strays %s share one collection, and expire together', async (_name, strays, count) => {
  const db = freshDatabase();
  await insertTimes(db, 'events', ...strays, ...Array(count).fill('2026-10-31'));
  const rotator = rotatorAt(db, NOW, { period: 'day' });
  await rotator.runOnce();
  await rotator.refile();
  expect(await counts(db)).toEqual({ events: 0, 'events-20261031': count, 'events-unfiled': 150 });
  expect(await rotatingCollection(db, 'events').countDocuments()).toBe(count + 150);
  expect(actions(await rotator.runOnce())).toEqual([]);
  const report = await rotatorAt(db, NOW, { period: 'day', ...keep(1) }).runOnce();
  expect([attention(report), actions(report)]).toEqual([[], ['sweep', 'drop']]);
  expect(await counts(db)).toEqual({ events: 0, 'events-20261031': count, 'events-unfiled': 0 });
});

test('strays that are moved out of a dropped archive share one collection too', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-20200101', '2020-01-01', ...days('2023-01-01', 5));
  await rotatorAt(db, NOW, { period: 'day', ...keep(2000) }).prune();
  expect(await counts(db)).toEqual({ 'events-unfiled': 150 });
});

test('a thin year of long ago is history: it is split into months, and pauses', async () => {
  const db = freshDatabase();
  await insertTimes(
    db,
    'events',
    ...monthsOf(2021, 1, 12).map((month) => `${month}-15`),
    '2026-10-15',
  );
  expect(attention(await rotatorAt(db, NOW, keep(3)).runOnce())).toMatchObject([
    { kind: 'paused' },
  ]);
  expect(await names(db)).toHaveLength(14);
});
