import { expect, test } from '@jest/globals';
import { DateTime } from 'luxon';
import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createRotator, rotatingCollection } from '../../src/index.js';
import {
  actions,
  afterTest,
  allDocuments,
  attention,
  controlTtlMonitor,
  counts,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  monthsOf,
  names,
  rotatorAt,
  scratchFolder,
  until,
  utc,
} from '../support/database.js';
import { cli, configFile, startCli } from '../support/processes.js';

const NOW = '2026-10-20';
const monthsAgo = (months) => DateTime.utc().minus({ months }).toFormat('yyyy-MM');
const paused = (text) => [{ kind: 'paused', message: expect.stringMatching(text) }];
const drops = (report) =>
  report.series[0].steps.filter(({ action }) => action === 'drop').map((step) => step.collection);

test('a daemon started without its file still exports first', async () => {
  const db = freshDatabase();
  const directory = scratchFolder();
  await makeMonths(db, monthsAgo(13));
  const config = configFile({ collections: { events: { exportTo: { directory } } } });
  await cli(db, ['run', '--once', '--config', config]);
  startCli(['run', '--retain', '12', '--uri', db.uri]);
  await until(async () => (await names(db)).join() === 'events');
  expect(readdirSync(join(directory, db.databaseName))).toHaveLength(4);
  const { limits } = JSON.parse((await cli(db, ['status', '--json'])).stdout).series[0];
  expect(limits).toMatchObject({ exportTo: { directory }, retention: { periods: 12 } });
});

test('taking exportTo out of the file makes the next drop wait', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-07');
  await rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: scratchFolder() } }).runOnce();
  const early = await rotatorAt(db, NOW, keep(3)).runOnce();
  expect([attention(early), early.series[0].notes]).toEqual([
    [],
    [expect.stringContaining('exportTo')],
  ]);
  const due = rotatorAt(db, '2026-11-01', keep(3));
  expect(attention(await due.runOnce())).toEqual(paused('no copy would be kept'));
  expect(drops(await due.prune({ yes: true }))).toEqual(['events-202607']);
  await makeMonths(db, '2026-08');
  expect(drops(await rotatorAt(db, '2026-12-01', keep(3)).runOnce())).toEqual(['events-202608']);
});

test('a retention that is left out is remembered, and --retain all ends it', async () => {
  const db = freshDatabase();
  await cli(db, ['run', '--once', '--retain', '12']);
  await cli(db, ['rotate']);
  expect((await cli(db, ['status'])).stdout).toContain('keeps 12 months');
  await makeMonths(db, monthsAgo(13));
  expect((await cli(db, ['prune'])).stdout).toContain('drop events-');

  await cli(db, ['prune', '--retain', 'all']);
  await makeMonths(db, monthsAgo(11), monthsAgo(14));
  expect((await cli(db, ['prune'])).stdout).toContain('nothing to do');
  expect((await cli(db, ['prune', '--retain', '10'])).code).toBe(3);
  expect(await names(db)).toHaveLength(3);
});

test('a bare status shows the series that are recorded, whatever their policy', async () => {
  const db = freshDatabase();
  const collections = { auditlogs: keep(7), sessions: { policy: 'ttl', expireAfter: '30d' } };
  await createRotator(db, { collections }).runOnce();
  const { code, stdout } = await cli(db, ['status']);
  expect([code, stdout.match(/^\w.*/gm)]).toEqual([
    0,
    [
      'auditlogs rotates each month (UTC), keeps 7 months',
      'sessions expires documents 30 days after time',
    ],
  ]);
});

const TTL = { policy: 'ttl', expireAfter: '30d' };

test('a series that has had another policy rotates again with its confirmed keepPeriods', async () => {
  const db = freshDatabase();
  const rotating = { ...keep(3), exportTo: { directory: scratchFolder(), keepPeriods: 12 } };
  await rotatorAt(db, NOW, rotating).runOnce();
  await rotatorAt(db, NOW, TTL).runOnce();
  const report = await rotatorAt(db, NOW, rotating).runOnce();
  expect(report.series[0]).toMatchObject({ policy: 'rotate', attention: [], notes: [] });
});

test('archives of an earlier period stay in the series through another policy', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-20260115', '2026-01-15');
  await rotatorAt(db, NOW, { period: 'day' }).runOnce();
  for (const settings of [TTL, { period: 'month' }]) {
    await rotatorAt(db, NOW, settings).runOnce();
    expect(await rotatingCollection(db, 'events').countDocuments()).toBe(1);
  }
});

test("status does not keep the failure of an earlier policy's job", async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01');
  const directory = join(scratchFolder(), 'unmounted');
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory } });
  await expect(rotator.runOnce()).rejects.toThrow('unmounted');
  expect((await rotator.status()).series[0].failures).toHaveLength(1);
  const ttl = rotatorAt(db, NOW, TTL);
  await ttl.runOnce();
  expect((await ttl.status()).series[0].failures).toEqual([]);
});

test('an erase under another policy names the exports that it leaves, and how to reach them', async () => {
  const db = freshDatabase();
  await db.collection('events-202601').insertOne({ time: utc('2026-01-15'), user: 'ann' });
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: scratchFolder() } });
  await rotator.runOnce();
  const ttl = rotatorAt(db, NOW, TTL);
  await ttl.runOnce();
  const erase = async (one) => (await one.erase({ user: 'ann' }, { yes: true })).series[0];
  expect((await erase(ttl)).notes).toEqual([expect.stringContaining('exports of events-202601')]);
  expect((await erase(rotator)).erased.exports).toMatchObject([{ documents: 1 }]);
});

test('the time field changes only on purpose, and its first drop waits', async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW, keep(3)).runOnce();
  await db
    .collection('events-202609')
    .insertMany(
      ['2020-01-15', '2026-09-15'].map((day) => ({ time: utc('2026-09-15'), signedUp: utc(day) })),
    );
  const changed = rotatorAt(db, NOW, { ...keep(3), timeField: 'signedUp' });
  await expect(changed.runOnce()).rejects.toThrow(/time in "time".*--change-calendar/);
  await changed.rotate({ changeCalendar: true });
  // A file that leaves the time field out goes by the record.
  expect(attention(await rotatorAt(db, NOW, keep(3)).runOnce())).toEqual(
    paused('time field has changed'),
  );
  expect(await allDocuments(db)).toHaveLength(2);
  expect(drops(await changed.prune({ yes: true }))).toEqual(['events-202001']);
});

test('a time field that no document has may simply be corrected', async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW).runOnce();
  await db.collection('events').insertOne({ at: utc(NOW) });
  expect(attention(await rotatorAt(db, NOW, { timeField: 'at' }).runOnce())).toEqual([]);
});

test.each([
  ['fewer periods', keep(1), {}],
  ['a new size limit', keep(4, { maxSize: 100 }), {}],
  ['fewer periods with pauses turned off', keep(1, { pauseAbove: false }), {}],
  ['as many days as there were months', { ...keep(4), period: 'day' }, { changeCalendar: true }],
])(
  '%s waits for as long as it stands, or until it is confirmed',
  async (_name, tighter, options) => {
    const db = freshDatabase();
    await makeMonths(db, ...monthsOf(2026, 6, 9));
    await rotatorAt(db, NOW, keep(4)).runOnce();
    expect(attention(await rotatorAt(db, NOW, tighter).runOnce(options))).toEqual(
      paused('it was to keep 4 months'),
    );
    expect(
      attention(await rotatorAt(db, NOW, { ...keep(4), period: 'month' }).runOnce(options)),
    ).toEqual([]);
    expect(await allDocuments(db)).toHaveLength(4);
    await rotatorAt(db, NOW, tighter).prune({ yes: true, ...options });
    expect(await names(db)).not.toContain('events-202606');
    expect(await rotatorAt(db, NOW).history()).toContainEqual(
      expect.objectContaining({ action: 'policy' }),
    );
  },
);

test('a first retention, a longer one, and drops that the old one would make need no person', async () => {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2026, 5, 9));
  await rotatorAt(db, NOW).runOnce();
  expect(drops(await rotatorAt(db, NOW, keep(4)).runOnce())).toEqual(['events-202605']);
  expect(drops(await rotatorAt(db, '2026-12-01', keep(5)).runOnce())).toEqual(['events-202606']);
  const roomy = keep(5, { maxSize: '1GB' });
  expect(drops(await rotatorAt(db, '2027-01-01', roomy).runOnce())).toEqual(['events-202607']);
});

test('a clock that jumps under a running rotator pauses it, and one that steps does not', async () => {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2026, 4, 9));
  let now = NOW;
  const rotator = rotatorAt(db, now, keep(6), { clock: () => utc(now) });
  await rotator.runOnce();
  now = '2026-11-20';
  expect(drops(await rotator.runOnce())).toEqual(['events-202604']);
  now = '2027-02-20';
  expect(attention(await rotator.runOnce())).toEqual(paused('clock jumped 92 days ahead'));
  expect(attention(await rotatorAt(db, now, keep(6)).runOnce())).toEqual(paused('clock jumped'));
  await rotatorAt(db, now, keep(6)).prune({ yes: true });
  now = '2027-03-01';
  expect(drops(await rotator.runOnce())).toEqual(['events-202608']);
});

test("a server's clock that is ahead of the host's pauses retention", async () => {
  const db = freshDatabase();
  await makeMonths(db, monthsAgo(5));
  const behind = 'const{now}=Date;Date.now=()=>now()-90*864e5';
  const env = { NODE_OPTIONS: `--import data:text/javascript,${behind}` };
  expect(await cli(db, ['prune', '--retain', '3'], { env })).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("90 days ahead of this host's"),
  });
  expect(await names(db)).toHaveLength(1);
});

test('a configured TTL index that would delete at once waits, and is then made', async () => {
  const db = freshDatabase();
  const expire = await controlTtlMonitor(db);
  await insertTimes(db, 'events', '2026-10-02', '2026-10-03', '2026-10-20');
  const rotator = rotatorAt(db, NOW, {
    indexes: [{ key: { time: 1 }, expireAfterSeconds: 86_400 }],
  });
  for (const report of [await rotator.plan(), await rotator.runOnce(), await rotator.status()])
    expect(attention(report)).toEqual(paused('time_1 would delete 2 documents'));
  await expire();
  expect(await counts(db)).toEqual({ events: 3 });
  await rotator.prune({ yes: true });
  expect((await db.collection('events').indexes()).at(-1).expireAfterSeconds).toBe(86_400);
  expect(attention(await rotator.runOnce())).toEqual([]);
});

test('a TTL index among the indexes of another policy waits too', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2020-01-01');
  const indexes = [{ key: { time: 1 }, expireAfterSeconds: 60 }];
  const rotator = rotatorAt(db, NOW, { policy: 'keepLast', by: 'k', keep: 9, indexes });
  expect(attention(await rotator.runOnce())).toEqual(paused('would delete 1 document'));
  expect(await db.collection('events').indexExists('time_1')).toBe(false);
});

test('a copy in an export database never expires, and an old one is repaired', async () => {
  const [db, cold] = [freshDatabase(), freshDatabase()];
  await makeMonths(db, '2026-01');
  await db.collection('events-202601').createIndex({ time: 1 }, { expireAfterSeconds: 2e9 });
  const rotator = rotatorAt(db, NOW, { ...keep(3), exportTo: { database: cold.databaseName } });
  const index = async () => (await cold.collection('events-202601').indexes())[1];
  await rotator.runOnce();
  const plain = await index();
  expect(plain).toEqual({ v: 2, key: { time: 1 }, name: 'time_1' });
  await cold.command({
    collMod: 'events-202601',
    index: { name: 'time_1', expireAfterSeconds: 2e9 },
  });
  expect(attention(await rotator.status())).toMatchObject([{ kind: 'drift' }]);
  expect(actions(await rotator.runOnce())).toEqual(['remove-ttl']);
  expect(await index()).toEqual(plain);
});

test.each(['directory', 'database'])(
  'exports that are gone from their %s stop the drops',
  async (kind) => {
    const [db, cold, directory] = [freshDatabase(), freshDatabase(), scratchFolder()];
    const exportTo = kind === 'directory' ? { directory } : { database: cold.databaseName };
    await makeMonths(db, '2026-06', '2026-07');
    await rotatorAt(db, NOW, { ...keep(3), exportTo }).runOnce();
    rmSync(join(directory, db.databaseName), { recursive: true, force: true });
    await cold.dropDatabase();

    const rotator = rotatorAt(db, '2026-11-01', { ...keep(3), exportTo });
    expect((await rotator.status()).series[0]).toMatchObject({
      attention: paused('exports of events-202606 are missing'),
      exports: [{ period: '202606', missing: true }],
    });
    expect((await rotator.check()).series[0].findings).toContainEqual({
      level: 'problem',
      message: expect.stringContaining('are missing'),
    });
    expect(drops(await rotator.runOnce())).toEqual([]);
    expect(actions(await rotator.prune({ yes: true }))).toEqual([
      'write-off',
      'retire',
      'export',
      'drop',
    ]);
    expect((await rotator.status()).series[0]).toMatchObject({
      attention: [],
      exports: [{ period: '202607' }],
    });
  },
);

test('exports that were moved along with exportTo are not missing', async () => {
  const [db, directory] = [freshDatabase(), scratchFolder()];
  await makeMonths(db, '2026-06');
  await rotatorAt(db, NOW, { ...keep(3), exportTo: { directory } }).runOnce();
  renameSync(directory, `${directory}-moved`);
  afterTest(() => renameSync(`${directory}-moved`, directory));
  const moved = rotatorAt(db, NOW, { ...keep(3), exportTo: { directory: `${directory}-moved` } });
  expect(attention(await moved.runOnce())).toEqual([]);
});

test('a collection that only has the name of an archive waits for a person', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-200105', '2026-09-15', '2026-10-15');
  await makeMonths(db, '2026-01');
  const rotator = rotatorAt(db, NOW, keep(3));
  for (const report of [await rotator.runOnce(), await rotator.rotate(), await rotator.prune()])
    expect(attention(report)).toEqual(paused('events-200105 is named like an archive'));
  expect(await counts(db)).toEqual({ events: 0, 'events-200105': 2 });
  await rotator.refile();
  expect(await counts(db)).toMatchObject({ 'events-200105': 1, 'events-202609': 1 });
});

test("an archive of the tool's own making is never in doubt", async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW).runOnce();
  await insertTimes(db, 'events', '2020-01-15');
  expect(attention(await rotatorAt(db, NOW).rotate({ force: true }))).toEqual([]);
  expect(await counts(db)).toMatchObject({ 'events-202001': 1 });
});

test.each([
  ['periods', keep(3), ['events-202601', 'events-202602', 'events-202603']],
  ['size', { retention: { maxSize: 100 } }, ['events-202601', 'events-202602']],
])(
  'a plan names the drops by %s that follow a refile or a sweep',
  async (_name, series, expected) => {
    const db = freshDatabase();
    await insertTimes(db, 'events', '2026-01-15', '2026-02-15', '2026-08-15', '2026-09-15');
    if (series.retention.periods) await insertTimes(db, 'events-unfiled', '2026-03-15');
    const rotator = rotatorAt(db, NOW, series);
    expect(drops(await rotator.plan())).toEqual(expected);
    expect(drops(await rotator.runOnce())).toEqual(expected);
  },
);

test('a plan names the pause that follows a refile, and what goes with a drop', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', ...monthsOf(2026, 1, 9).map((month) => `${month}-15`));
  expect(attention(await rotatorAt(db, NOW, keep(3)).plan())).toContainEqual(
    paused('6 periods.*drop events-202601, .*events-202606\\.')[0],
  );
  const { steps } = (await rotatorAt(db, '2027-02-01', keep(3)).plan()).series[0];
  expect(steps.at(-1).reason).toMatch(/its documents of 202601, .*202608 go with it/);
});

test.each([
  ['an index', (archive) => archive.createIndex({ time: 1 })],
  ['no index', () => {}],
  [
    'no index and much in it',
    (archive) => archive.updateMany({}, { $set: { x: 'x'.repeat(2 ** 21) } }),
  ],
])(
  'a document that got past the fence of an archive with %s is refiled',
  async (_name, prepare) => {
    const db = freshDatabase();
    await makeMonths(db, '2026-01');
    const archive = db.collection('events-202601');
    await prepare(archive);
    const rotator = rotatorAt(db, NOW);
    await rotator.runOnce();
    await archive.insertOne({ time: utc('2026-09-15') }, { bypassDocumentValidation: true });
    expect(actions(await rotator.runOnce())).toEqual(['unfence', 'refile', 'fence', 'fence']);
    expect(await counts(db)).toEqual({ events: 0, 'events-202601': 1, 'events-202609': 1 });

    await db.command({ profile: 2 });
    await rotatorAt(db, NOW).runOnce();
    await db.command({ profile: 0 });
    const reads = await db
      .collection('system.profile')
      .find({ 'command.aggregate': /^events-/ })
      .toArray();
    expect(Math.max(...reads.map(({ docsExamined }) => docsExamined))).toBe(
      _name === 'no index' ? 1 : 0,
    );
  },
);
