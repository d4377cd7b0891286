import { describe, expect, test } from '@jest/globals';
import { createRotator, rotatingCollection } from '../../../src/index.js';
import { maintainerFor } from '../../../src/rotator.js';
import { parseConfig } from '../../../src/config/schema.js';
import {
  actions,
  afterTest,
  attention,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  names,
  rotatorAt,
  utc,
} from '../../support/database.js';
import { STORES } from '../../support/stores.js';

const NOW = '2026-04-10';
const UNDERSCORES = { nameFormat: '{name}_{yyyy}_{MM}' };
const DOTS = { nameFormat: '{name}.{yyyy}.{MM}' };
const ON_PURPOSE = { changeCalendar: true };

const total = (db, options = {}) => rotatingCollection(db, 'events', options).countDocuments();

test.each([
  ['day', '{dd}.{MM}.{yyyy}_{name}', '29.12.2025_events', '28.12.2025_events'],
  ['week', '{name}_{yyyy}_w{ww}', 'events_2026_w01', 'events_2025_w52'],
  ['month', '{name}-{yyyy}-{MM}', 'events-2025-12', 'events-2025-11'],
  ['year', '{name}{yyyy}', 'events2025', 'events2024'],
])(
  'by %s, %s names rotations, parts and refiled periods',
  async (period, nameFormat, own, last) => {
    const db = freshDatabase();
    const series = { period, nameFormat, view: 'everything' };
    const late = { day: '2025-12-28', week: '2025-12-28', month: '2025-11-30', year: '2024-12-31' };
    await rotatorAt(db, '2025-12-29T09:00', series).runOnce();
    await insertTimes(db, 'events', '2025-12-29T10:00', late[period]);
    await db.collection('events').insertOne({});
    await rotatorAt(db, '2025-12-29T11:00', series).rotate({ force: true });
    await insertTimes(db, 'events', '2025-12-29T11:30');
    await rotatorAt(db, '2025-12-29T12:00', series).rotate({ force: true });
    await rotatorAt(db, '2026-01-05', series).runOnce();
    const found = await counts(db);
    expect(found).toMatchObject({ [own]: 1, [last]: 1, 'events-unfiled': 1, everything: 4 });
    expect(Object.keys(found)).toContain(`${own}-p2`);
    expect(await total(db)).toBe(4);
    await expect(
      rotatingCollection(db, 'events')
        .aggregate([{ $out: own }])
        .toArray(),
    ).rejects.toThrow('a collection of the series');
  },
);

test('a helper that was opened before the format was recorded follows it', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events_2026_02', '2026-02-15');
  await db.collection('events_2026_03').insertOne({ _id: 1, time: utc('2026-03-15') });
  await insertTimes(db, 'events', NOW);
  const [reader, writer] = [0, 1].map(() => rotatingCollection(db, 'events'));
  const touch = async () => (await writer.updateOne({ _id: 1 }, { $inc: { n: 1 } })).matchedCount;
  expect([await reader.countDocuments(), await touch()]).toEqual([1, 0]);
  expect(await total(db, UNDERSCORES)).toBe(3);
  await rotatorAt(db, NOW, UNDERSCORES).prune();
  expect([await reader.countDocuments(), await touch()]).toEqual([3, 1]);
  expect(await total(db, DOTS)).toBe(3);
});

test('only the collections that fit the format are read or touched', async () => {
  const db = freshDatabase();
  const others = [
    'events-202401',
    'eventsX2024X01',
    'events.2024.13',
    'events.2024.01.bak',
    'my.events.2024.01',
  ];
  for (const name of [...others, 'events.2024.01']) await insertTimes(db, name, '2024-01-15');
  expect(await total(db, DOTS)).toBe(1);
  await rotatorAt(db, NOW, { ...DOTS, ...keep(3) }).runOnce();
  expect(await names(db)).toEqual(['events', ...others].sort());
  expect(await total(db)).toBe(0);
});

describe('a changed format', () => {
  test('is refused, and on purpose leaves every archive read and under retention', async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-03');
    const at = (now, format) => rotatorAt(db, now, { ...format, ...keep(3), view: 'all' });
    await at(NOW).runOnce();
    await insertTimes(db, 'events', NOW);
    await expect(at('2026-05-01', DOTS).runOnce()).rejects.toThrow(
      /has nameFormat '\{name\}-\{yyyy\}\{MM\}'.*rotate --change-calendar/,
    );
    await at('2026-05-01', DOTS).rotate(ON_PURPOSE);
    await insertTimes(db, 'events', '2026-05-15', '2026-03-16');
    await expect(at('2026-06-01', UNDERSCORES).runOnce()).rejects.toThrow('--change-calendar');
    await at('2026-06-01', UNDERSCORES).rotate(ON_PURPOSE);
    const archives = { 'events-202603': 2, 'events.2026.04': 1, events_2026_05: 1 };
    expect(await counts(db)).toEqual({ events: 0, all: 4, ...archives });
    expect(await total(db)).toBe(4);
    // A file may leave the format to the record.
    for (const now of ['2026-07-01', '2026-08-01', '2026-09-01'])
      expect(actions(await at(now).runOnce())).toContain('drop');
    expect(await counts(db)).toEqual({ events: 0, all: 0 });
  });

  test('may come with another period, and may not be ambiguous beside the old one', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events_2026_03', '2026-03-15');
    await rotatorAt(db, NOW, UNDERSCORES).runOnce();
    const weekly = (nameFormat) => rotatorAt(db, NOW, { period: 'week', nameFormat });
    await expect(weekly('{name}_{yyyy}_{ww}').rotate(ON_PURPOSE)).rejects.toThrow('ambiguous');
    await insertTimes(db, 'events', NOW);
    await weekly().rotate({ force: true, ...ON_PURPOSE });
    expect(await counts(db)).toEqual({ events: 0, 'events-2026W15': 1, events_2026_03: 1 });
    expect(await total(db)).toBe(2);
  });

  test('deletes nothing that it brings in, until that is confirmed', async () => {
    const db = freshDatabase();
    await insertTimes(db, 'events_2025_01', '2025-01-15');
    await rotatorAt(db, NOW, keep(3)).runOnce();
    // Nothing has a default name yet, so the change itself needs no confirmation.
    const rotator = rotatorAt(db, NOW, { ...UNDERSCORES, ...keep(3) });
    for (const pass of ['prune', 'runOnce'])
      expect(attention(await rotator[pass]())[0].message).toMatch(/nameFormat.*events_2025_01/);
    expect(actions(await rotator.prune({ yes: true }))).toEqual(['drop']);
    expect(await rotator.runOnce()).toMatchObject({ series: [{ attention: [], notes: [] }] });
  });

  test("does not take in somebody else's collection", async () => {
    const db = freshDatabase();
    await makeMonths(db, '2026-03');
    await insertTimes(db, 'events_2001_05', NOW, '2026-03-15');
    await rotatorAt(db, NOW).runOnce();
    expect(attention(await rotatorAt(db, NOW, UNDERSCORES).rotate(ON_PURPOSE))).toHaveLength(1);
    expect(await counts(db)).toMatchObject({ events_2001_05: 2 });
  });

  test('is not undone by a pass that began before it', async () => {
    const db = freshDatabase();
    await rotatorAt(db, NOW).runOnce();
    const [config] = parseConfig({ collections: { events: {} } }).series;
    const { policy, series, settings } = await maintainerFor(db, config).open({ writes: true });
    await rotatorAt(db, NOW, DOTS).runOnce();
    const [job] = policy.jobs(series, settings, { prune: true });
    await expect(job.plan({ prune: true })).rejects.toThrow('has just been changed');
  });
});

describe.each([
  ...STORES,
  [
    'a database for each period',
    async () => ({ database: `${freshDatabase().databaseName}-{period}` }),
  ],
])('with exports to %s', (kind, freshStore) => {
  test('a new database finds, erases and restores those of every format', async () => {
    const [db, recovered] = [freshDatabase(), freshDatabase()];
    const exportTo = await freshStore();
    if (kind.includes('each period'))
      for (const key of ['202601', '202602', '202603'])
        afterTest(() => db.client.db(exportTo.database.replace('{period}', key)).dropDatabase());
    const old = { nameFormat: 'old_{name}_{MM}{yyyy}' };
    await insertTimes(db, 'old_events_012026', '2026-01-15', '2026-01-16');
    await insertTimes(db, 'events.2026.02', '2026-02-15');
    await insertTimes(db, 'events_audit-202603', '2026-03-15');
    await rotatorAt(db, NOW, { ...old, exportTo }).runOnce();
    await rotatorAt(db, NOW, { ...DOTS, exportTo }).rotate(ON_PURPOSE);
    await rotatorAt(db, NOW, { ...keep(1), exportTo }).prune();
    await createRotator(db, { collections: { events_audit: { exportTo } } }).export('2026-03');
    expect(await names(db)).toEqual(['events', 'events_audit-202603']);
    expect(await total(db, { includeExports: true })).toBe(3);

    const from = { exportTo: { ...exportTo, sourceDatabase: db.databaseName } };
    expect(await total(recovered, { includeExports: true, ...from })).toBe(3);
    const rotator = rotatorAt(recovered, NOW, { ...DOTS, ...from });
    await rotator.erase({ time: utc('2026-01-16') }, { yes: true });
    expect((await rotator.verify()).series[0].exports).toMatchObject([
      { name: 'old_events_012026', documents: 1 },
      { name: 'events.2026.02', documents: 1 },
    ]);
    await rotator.restore('2026-01..2026-02');
    expect(await counts(recovered)).toEqual({ 'events.2026.01': 1, 'events.2026.02': 1 });
    expect(await total(recovered, { includeExports: true, ...from })).toBe(2);
  });
});

test('a series that another process serves keeps its collections', async () => {
  const db = freshDatabase();
  const serve = (collections) => createRotator(db, { collections }).runOnce();
  await serve({ logs_a: { nameFormat: '{name}_{yyyy}{MM}' } });
  await expect(serve({ logs: { nameFormat: '{name}_a_{yyyy}{MM}' } })).rejects.toThrow('"logs_a"');
  await expect(serve({ logs_a_202601: {} })).rejects.toThrow('"logs_a"');
  await serve({ logs: { nameFormat: '{name}_{yyyy}{MM}' } });
  expect(await names(db)).toEqual(['logs', 'logs_a']);
});

test('check and status give the line that adopts months under another format', async () => {
  const db = freshDatabase();
  for (const name of ['events_2026_01', 'events_2026_02', 'events_audit_2026_01', 'events_2026_13'])
    await insertTimes(db, name, '2026-01-31');
  async function notes(series) {
    const rotator = rotatorAt(db, NOW, series);
    const { findings } = (await rotator.check()).series[0];
    const found = findings.filter(({ level }) => level === 'note').map(({ message }) => message);
    expect((await rotator.status()).series[0].notes).toEqual(found);
    return found;
  }
  const advice =
    "events_2026_01 and events_2026_02. To adopt them, add nameFormat: '{name}_{yyyy}_{MM}'";
  expect(await notes()).toEqual([expect.stringContaining(advice)]);
  expect(await notes(UNDERSCORES)).toEqual([]);
  await makeMonths(db, '2026-03');
  await rotatorAt(db, NOW).runOnce();
  expect(await notes()).toEqual([expect.stringContaining('rotate --change-calendar')]);
});
