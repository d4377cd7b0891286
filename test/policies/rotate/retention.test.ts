import { describe, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../../src/index.js';
import {
  actions,
  allDocuments,
  attention,
  counts as countsAsStored,
  freshDatabase,
  keep,
  monthsOf,
  names as namesAsStored,
  rotatorAt as anyRotatorAt,
  utc,
} from '../../support/database.js';
import { NAME_FORMATS, named, unnamed } from '../../support/name-formats.js';
import { repetitions } from '../../support/repetitions.js';
import { stored, TIME_FORMATS } from '../../support/time-formats.js';

const SETTINGS = [
  ...TIME_FORMATS.map((timeFormat) => ({ timeFormat })),
  ...NAME_FORMATS.slice(0, repetitions(2, 4)).map((nameFormat) => ({ nameFormat })),
];

// The tests write default names, which stand for those of the format.
describe.each(SETTINGS)('with %j', (settings) => {
  const { timeFormat = 'date', nameFormat } = settings;
  const own = (name) => named(nameFormat, name);
  const names = async (db) =>
    (await namesAsStored(db)).map((name) => unnamed(nameFormat, name)).sort();
  const counts = async (db) =>
    Object.fromEntries(
      Object.entries(await countsAsStored(db)).map(([name, n]) => [unnamed(nameFormat, name), n]),
    );
  const at = (text) => stored(timeFormat, utc(text));
  const rotatorAt = (db, now, series) => anyRotatorAt(db, now, { ...settings, ...series });
  const insertTimes = (db, name, ...times) =>
    db.collection(own(name)).insertMany(times.map((time) => ({ time: at(time) })));
  const makeMonths = (db, ...months) =>
    Promise.all(
      months.map((month) => insertTimes(db, `events-${month.replace('-', '')}`, `${month}-15`)),
    );

  test('months are not thirty days', async () => {
    const db = freshDatabase();
    await makeMonths(db, ...monthsOf(2026, 8, 11));
    await rotatorAt(db, '2026-12-30', keep(3)).prune();
    expect(await names(db)).toEqual(['events-202609', 'events-202610', 'events-202611']);
  });

  test('look-alike collections are neither touched nor read', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2024-01', '2024-12');
    for (const name of ['events-202413', 'events-202401-bak', 'events-2024', 'events2-202401'])
      await insertTimes(db, name, '2024-01-15');
    await rotatorAt(db, '2025-01-10', keep(3)).runOnce();
    expect(await names(db)).toEqual([
      'events',
      'events-2024',
      'events-202401-bak',
      'events-202412',
      'events-202413',
      'events2-202401',
    ]);
    expect(await rotatingCollection(db, 'events', { nameFormat }).countDocuments()).toBe(1);
  });

  test('events from the 1970s and 2050 are read, and retention gets past them', async () => {
    const db = freshDatabase();
    await insertTimes(
      db,
      'events',
      timeFormat === 'date' ? '1970-01-01' : '1975-01-01',
      '2026-10-15',
      '2050-01-01',
    );
    await rotatorAt(db, '2026-11-01', keep(1)).rotate();
    expect(await rotatingCollection(db, 'events', { nameFormat }).countDocuments()).toBe(3);
    for (const now of ['2026-11-01', '2026-12-01'])
      expect(attention(await rotatorAt(db, now, keep(1)).runOnce())).toEqual([]);
    expect(await allDocuments(db)).toMatchObject([{ time: at('2050-01-01') }]);
  });

  test('what is in the window, held or undated is moved out before a drop', async () => {
    const db = freshDatabase();
    await insertTimes(
      db,
      'events-202601',
      '2026-01-15',
      '2026-01-16',
      '2026-03-15',
      '2026-10-15',
      '2026-11-10',
    );
    await db
      .collection(own('events-202601'))
      .insertMany([{}, { time: 'soon' }, { time: [at('2026-01-15')] }]);
    const rotator = rotatorAt(db, '2026-11-20', keep(3));
    await rotator.hold('2026-03');
    await rotator.prune();
    expect(await counts(db)).toEqual({
      'events-202603': 1,
      'events-202610': 1,
      'events-unfiled': 4,
    });
    expect((await rotator.status()).series[0]).toMatchObject({ undated: 3, pastRetention: 0 });

    await rotatorAt(db, '2026-12-01', keep(3)).runOnce();
    expect(await counts(db)).toMatchObject({ 'events-202611': 1, 'events-unfiled': 3 });
  });

  test('a document that got past a fence is still saved', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-01');
    await rotatorAt(db, '2026-11-20').runOnce();
    await db
      .collection(own('events-202601'))
      .insertOne({ time: at('2026-10-15') }, { bypassDocumentValidation: true });
    await rotatorAt(db, '2026-11-20', keep(3)).prune();
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1 });
  });

  test('too much to move pauses that drop before the rename', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-02');
    await insertTimes(db, 'events-202601', '2026-01-15', '2026-10-15', '2026-10-16');
    const rotator = rotatorAt(db, '2026-11-20', { ...keep(3), refileLimit: 1 });
    expect(attention(await rotator.runOnce())).toMatchObject([
      { kind: 'paused', message: expect.stringContaining('2 documents in it must be kept') },
    ]);
    expect(await names(db)).toEqual(['events', 'events-202601']);
    await rotator.refile();
    await rotator.prune();
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 2 });
  });

  test('adopting three years drops nothing from the last twelve months', async () => {
    const db = freshDatabase();
    const months = [2024, 2025, 2026].flatMap((year) => monthsOf(year, 1, 12));
    await insertTimes(db, 'events', ...months.map((month) => `${month}-15`));
    const rotator = rotatorAt(db, '2027-01-02', keep(12));
    expect(attention(await rotator.runOnce())).toMatchObject([{ kind: 'paused' }]);
    expect(await allDocuments(db)).toHaveLength(36);
    await rotator.prune({ yes: true });
    expect((await allDocuments(db)).map(({ time }) => time)).toEqual(
      months.slice(24).map((month) => at(`${month}-15`)),
    );
  });

  test('a pause lasts, through restarts and rotations, until it is confirmed', async () => {
    const db = freshDatabase();
    await makeMonths(db, ...monthsOf(2026, 1, 9));
    await insertTimes(db, 'events', '2026-10-15');
    expect(attention(await rotatorAt(db, '2026-10-20', keep(2)).runOnce())[0].message).toMatch(
      `It would drop ${monthsOf(2026, 1, 7)
        .map((month) => own(`events-${month.replace('-', '')}`))
        .join(', ')}.`,
    );
    const corrected = rotatorAt(db, '2026-11-01', keep(9));
    expect(attention(await corrected.runOnce())).toMatchObject([{ kind: 'paused' }]);
    expect(await names(db)).toHaveLength(11);
    expect(actions(await corrected.prune({ yes: true }))).toEqual(['drop']);
    expect(actions(await rotatorAt(db, '2026-12-01', keep(9)).prune())).toEqual(['drop']);
  });

  test('a clock that jumps ahead pauses retention, and rotation recovers when it comes back', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events', '2026-10-15');
    await rotatorAt(db, '2026-10-20', keep(12)).runOnce();
    expect(attention(await rotatorAt(db, '2050-01-01', keep(12)).runOnce())[0].message).toContain(
      'clock',
    );
    await insertTimes(db, 'events', '2026-10-21');
    await rotatorAt(db, '2026-11-01', keep(12)).runOnce();
    expect(await counts(db)).toEqual({ events: 0, 'events-202610': 1, 'events-202610-p2': 1 });
  });

  test('maxSize takes the oldest unheld archives, and asks before the newest', async () => {
    const db = freshDatabase();
    for (const month of monthsOf(2026, 7, 10)) {
      await db
        .collection(own(`events-${month.replace('-', '')}`))
        .insertOne({ time: at(`${month}-15`), padding: 'x'.repeat(10_000) });
    }
    const rotator = (maxSize) => rotatorAt(db, '2026-11-10', { retention: { maxSize } });
    await rotator('35KB').hold('202607');
    await rotator('35KB').prune();
    expect(await names(db)).toEqual(['events-202607', 'events-202609', 'events-202610']);
    expect(attention(await rotator('1KB').prune())[0].message).toContain('newest archive');
    await rotator('1KB').prune({ yes: true });
    expect(await names(db)).toEqual(['events-202607']);
  });

  test('a hold ends at its date, or when it is released', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-01', '2026-02');
    const rotator = rotatorAt(db, '2026-10-10', keep(3));
    await rotator.hold('2026-01', { until: utc('2026-10-20') });
    await rotator.hold('202602', { reason: '$audit' });
    expect(actions(await rotator.prune())).toEqual([]);
    const later = rotatorAt(db, '2026-10-20', keep(3));
    await later.prune();
    expect((await later.status()).series[0]).toMatchObject({
      holds: [{ period: '202602', reason: '$audit' }],
      collections: [{ held: true }],
    });
    await later.release('2026-02');
    await later.prune();
    expect(await names(db)).toEqual([]);
  });

  test('an archive that was about to go gets its name back when it is held', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events-202601-expiring', '2026-01-15');
    expect(await rotatingCollection(db, 'events', { nameFormat }).countDocuments()).toBe(1);
    await rotatorAt(db, '2026-10-10', keep(3)).hold('2026-01');
    await rotatorAt(db, '2026-10-10', keep(3)).prune();
    expect(await names(db)).toEqual(['events-202601']);
  });

  test('dated unfiled documents expire by the same window', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events-unfiled', '2026-01-15', '2026-02-15', '2026-09-15');
    await db.collection('events-unfiled').insertOne({});
    await rotatorAt(db, '2026-10-10', keep(3)).hold('2026-02');
    await rotatorAt(db, '2026-10-10', keep(3)).prune();
    expect(await counts(db)).toEqual({ 'events-unfiled': 3 });
  });

  test('check warns of a TTL index that would eat archives, and of a coming pause', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-07');
    await db.collection('events').createIndex({ time: 1 }, { expireAfterSeconds: 86_400 });
    const { findings } = (await rotatorAt(db, '2026-10-10', keep(3, { pauseAbove: 0 })).check())
      .series[0];
    expect(findings.filter(({ level }) => level !== 'ok')).toEqual([
      { level: 'problem', message: expect.stringContaining('TTL index time_1') },
      { level: 'note', message: expect.stringMatching(/^On 2026-11-01: .* paused/) },
    ]);
  });

  test('a month that was held before the series had a record holds its days', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events-20260115', '2026-01-15');
    await rotatorAt(db, '2026-10-10').hold('2026-01');
    const daily = rotatorAt(db, '2026-10-10', { period: 'day', nameFormat: undefined, ...keep(3) });
    expect(actions(await daily.prune())).toEqual([]);
    await daily.release('2026-01');
    expect(actions(await daily.prune())).toEqual(['drop']);
  });
});
