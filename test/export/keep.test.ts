import { describe, expect, test } from '@jest/globals';
import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRotator } from '../../src/index.js';
import {
  actions,
  attention,
  failCommands,
  freshDatabase,
  insertTimes,
  keep,
  makeMonths,
  monthsOf,
  names,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { STORES } from '../support/stores.js';

const NOW = '2026-06-10';
const paused = (text) => [{ kind: 'paused', message: expect.stringContaining(text) }];
const deleted = ({ series }) =>
  series[0].steps.filter(({ action }) => action === 'delete-export').map((step) => step.collection);

/** January to April are exported and dropped, under a confirmed `keepPeriods`. */
async function exported(store = { directory: scratchFolder() }, limit = { keepPeriods: 5 }) {
  const db = freshDatabase();
  await makeMonths(db, ...monthsOf(2026, 1, 4));
  const at = (now, exportTo = {}, series = {}, options = {}) =>
    rotatorAt(
      db,
      now,
      { ...keep(1), exportTo: { ...store, ...limit, ...exportTo }, ...series },
      options,
    );
  await at(NOW).prune({ yes: true });
  /** What is in the store, as a database that has no records sees it. */
  async function stored(where = store) {
    const exportTo = { ...where, sourceDatabase: db.databaseName };
    const { exports } = (await rotatorAt(freshDatabase(), NOW, { exportTo }).status()).series[0];
    return exports.map(({ period }) => Number(period.slice(4)));
  }
  const path = (name) => join(store.directory, db.databaseName, name);
  return { db, at, stored, path, store };
}

describe.each(STORES)('in the %s store', (_kind, fresh) => {
  test('an export is deleted when its time comes, as planned, and is then not missed', async () => {
    const { at, stored } = await exported(await fresh());
    expect((await at(NOW).status()).series[0].exports[0]).toMatchObject({
      period: '202601',
      documents: 1,
      bytes: 36,
      inDatabase: false,
      expiresAt: utc('2026-07-01'),
    });
    expect(deleted(await at('2026-06-30T23:59:59').prune())).toEqual([]);
    expect(deleted(await at(NOW).plan({ at: utc('2026-07-01') }))).toEqual(['events-202601']);
    const july = at('2026-07-02');
    expect(deleted(await july.prune({ dryRun: true }))).toEqual(['events-202601']);
    expect(attention(await july.status())).toContainEqual({
      kind: 'unexpired',
      message: expect.stringContaining('exports that are overdue'),
    });
    expect(await stored()).toEqual([1, 2, 3, 4]);

    expect(deleted(await july.runOnce())).toEqual(['events-202601']);
    expect(await stored()).toEqual([2, 3, 4]);
    expect(attention(await july.status())).toEqual([]);
    expect((await july.verify()).series[0].exports).toHaveLength(3);
    expect(await july.history()).toContainEqual(
      expect.objectContaining({
        action: 'delete-export',
        detail: expect.stringContaining('1 document'),
      }),
    );
  });

  test("another series' and another database's exports are left alone", async () => {
    const store = await fresh();
    const { db, at } = await exported(store);
    const neighbours = [
      [db, 'events-eu'],
      [freshDatabase(), 'events'],
    ] as const;
    const rotators = [];
    for (const [database, name] of neighbours) {
      await insertTimes(database, `${name}-202512`, '2025-12-15');
      rotators.push(createRotator(database, { collections: { [name]: { exportTo: store } } }));
      await rotators.at(-1).export('2025-12');
    }
    expect(deleted(await at('2026-07-02').prune({ yes: true }))).toEqual(['events-202601']);
    for (const rotator of rotators)
      expect((await rotator.verify()).series[0].exports).toMatchObject([{ result: 'ok' }]);
  });

  test('a new database lists, restores and adds to the exports, and deletes none unasked', async () => {
    const { db, store, stored } = await exported(await fresh());
    const other = freshDatabase();
    await expect(rotatorAt(other, NOW, { exportTo: store }).restore('2026-02')).rejects.toThrow(
      'exportTo.sourceDatabase',
    );
    const exportTo = { ...store, keepPeriods: 5, sourceDatabase: db.databaseName };
    const at = (now) => rotatorAt(other, now, { ...keep(1), exportTo });
    await at(NOW).restore('2026-02..2026-03');
    expect(await names(other)).toEqual(['events-202602', 'events-202603']);
    expect(actions(await at(NOW).prune())).toEqual(['list-exports']);

    await makeMonths(other, '2026-04');
    await at(NOW).prune();
    expect(await stored()).toEqual([1, 2, 3, 4, 4]);
    expect(attention(await at('2026-07-02').prune())).toEqual(paused('holds are unknown'));
    expect(deleted(await at('2026-07-02').prune({ yes: true }))).toEqual(['events-202601']);
  });
});

test('a hold keeps an export, also one that only has some of its documents', async () => {
  const { db, at, stored } = await exported();
  await insertTimes(db, 'events-202605', '2026-05-15', '2019-03-03');
  await at(NOW).export('2026-05');
  await db.collection('events-202605').drop();
  await at(NOW).hold('2026-02', { name: 'case' });
  await at(NOW).hold('2019-03');
  await at('2027-03-01').prune({ yes: true });
  expect(await stored()).toEqual([2, 5]);
  await at('2027-03-01').release('2019-03..2026-12', { name: 'case' });
  expect(deleted(await at('2027-03-01').prune())).toEqual(['events-202602']);
});

test('a hold that is placed after the plan calls the deletion off', async () => {
  const { db, at, stored } = await exported();
  let hold;
  const info = () =>
    (hold ??= db
      .collection('mongo_rotate.state')
      .updateOne({}, { $set: { holds: [{ period: '202602' }] } }));
  await at('2026-08-02', {}, {}, { logger: { info } }).prune();
  expect(await stored()).toEqual([2, 3, 4]);
});

test('a shorter setting waits, is not confirmed without the file, and may be taken back', async () => {
  const { db, at, stored } = await exported();
  expect(attention(await at(NOW, { keepPeriods: 3 }).prune())).toEqual(
    paused('was 5 months, and is now 3 months'),
  );
  const { settings } = await db.collection('mongo_rotate.state').findOne();
  expect(settings.exportTo.keepPeriods).toBe(5);
  expect(attention(await at(NOW).prune())).toEqual([]);
  expect(await stored()).toEqual([1, 2, 3, 4]);
  await at(NOW, { keepPeriods: 3 }).prune({ yes: true });
  expect(deleted(await at('2026-07-02', { keepPeriods: 3 }).prune())).toEqual(['events-202603']);
});

test('a longer setting counts at once, and leaving it out forgets nothing', async () => {
  const { at } = await exported();
  await at(NOW, { keepPeriods: 9 }).prune();
  expect(deleted(await at('2026-07-02', { keepPeriods: undefined }).prune())).toEqual([]);
  expect(attention(await at('2026-07-02').prune())).toEqual(paused('was 9 months'));
});

test('a first setting waits only if it reaches an export at once', async () => {
  const { at } = await exported(undefined, {});
  expect(attention(await at(NOW, { keepPeriods: 4 }).prune())).toEqual(paused('is new'));
  await at(NOW, { keepPeriods: 5 }).prune();
  expect(deleted(await at('2026-07-02', { keepPeriods: 5 }).prune())).toEqual(['events-202601']);
});

test('a changed store or calendar waits', async () => {
  const { at, store, stored } = await exported();
  const directory = scratchFolder();
  cpSync(store.directory, directory, { recursive: true });
  expect(attention(await at('2026-07-02', { directory }).prune())).toEqual(
    paused('store has changed'),
  );
  const daily = at('2026-07-02', {}, { period: 'day' });
  await daily.rotate({ changeCalendar: true });
  expect(attention(await daily.prune())).toContainEqual(paused('period has changed')[0]);
  expect([await stored(), await stored({ directory })]).toEqual([
    [1, 2, 3, 4],
    [1, 2, 3, 4],
  ]);
});

test.each([
  ['many periods at once', '2026-10-02', 'would drop 4 periods'],
  ['a long silence', '2026-11-02', 'the clock may be wrong'],
])('%s pause the deletions, with no retention too', async (name, now, reason) => {
  const { at, stored } = await exported();
  if (name === 'a long silence') await at(NOW).hold('2026-02..2026-04');
  const report = await at(now, {}, { retention: undefined }).prune();
  expect(attention(report)).toEqual(paused(reason));
  expect(attention(report)[0].message).toContain('delete the exports of events-202601');
  expect(await stored()).toEqual([1, 2, 3, 4]);
});

test('a clock that jumps pauses the deletions', async () => {
  const { at, stored } = await exported();
  let now = NOW;
  const rotator = at(NOW, {}, {}, { clock: () => utc(now) });
  await rotator.prune();
  now = '2026-08-20';
  expect(attention(await rotator.prune())).toEqual(paused('clock jumped'));
  expect(await stored()).toEqual([1, 2, 3, 4]);
});

test.each(['state', 'exports', 'state history', 'state history exports'])(
  'the loss of %s deletes nothing',
  async (lost) => {
    const { db, at, stored } = await exported();
    for (const name of lost.split(' ')) await db.collection(`mongo_rotate.${name}`).drop();
    for (let pass = 0; pass < 2; pass++)
      expect(attention(await at('2026-07-02').prune())).toEqual(paused('prune --yes'));
    expect(await stored()).toEqual([1, 2, 3, 4]);
  },
);

test('an export with newer documents stays until they are due too, and is reported', async () => {
  const { db, at } = await exported();
  await insertTimes(db, 'events-202512', '2025-12-15', '2026-03-15');
  await at(NOW).export('2025-12');
  await db.collection('events-202512').drop();
  const report = await at(NOW).prune({ yes: true });
  expect([deleted(report), attention(report)]).toEqual([
    [],
    [{ kind: 'unexpired', message: expect.stringContaining('events-202512') }],
  ]);
  expect((await at(NOW).status()).series[0].exports[0].expiresAt).toEqual(utc('2026-09-01'));
  expect(deleted(await at('2026-09-01').prune({ yes: true }))).toContain('events-202512');
});

test('an export whose manifest is damaged waits, and one that is gone already does not', async () => {
  const { at, path, stored } = await exported();
  for (const file of readdirSync(path(''))) if (file.includes('202601')) rmSync(path(file));
  expect(attention(await at('2026-07-02').prune())).toEqual([]);
  writeFileSync(path('events-202602.manifest.json'), '{');
  expect(attention(await at('2026-08-02').prune())).toEqual(paused('cannot be read'));
  await at('2026-08-02').prune({ yes: true });
  expect(await stored()).toEqual([3, 4]);
});

test('a deletion that was cut short is finished, or cancelled if nothing is gone yet', async () => {
  const { db, at, path } = await exported();
  const records = db.collection('mongo_rotate.exports');
  await records.updateMany({ period: { $in: ['202601', '202602'] } }, { $set: { deleting: true } });
  rmSync(path('events-202601.manifest.json'));
  expect((await at(NOW).verify()).series[0].exports).toHaveLength(3);
  const report = await at(NOW).prune();
  expect([deleted(report), attention(report)]).toEqual([['events-202601'], []]);
  expect(existsSync(path('events-202601.bson.gz'))).toBe(false);
  expect([
    await records.countDocuments(),
    await records.countDocuments({ deleting: true }),
  ]).toEqual([3, 0]);
});

test('a deletion that fails halfway in a database is finished by the next pass', async () => {
  const cold = freshDatabase();
  const { db, at } = await exported({ database: cold.databaseName });
  const july = at('2026-07-02');
  const off = await failCommands(db, 'alwaysOn', {
    failCommands: ['drop'],
    errorCode: 8,
    namespace: `${cold.databaseName}.events-202601`,
  });
  await expect(july.prune()).rejects.toThrow('could not be deleted');
  await off();
  expect((await july.verify()).series[0].exports).toHaveLength(3);
  expect(attention(await july.prune())).toEqual([]);
  expect(await names(cold)).toEqual(['events-202602', 'events-202603', 'events-202604']);
});

test('a file that only has the name of an export is never deleted', async () => {
  const { at, path } = await exported();
  writeFileSync(path('events-202001.bson.gz'), 'a dump made by hand');
  expect(attention(await at(NOW).prune({ yes: true }))).toMatchObject([{ kind: 'unexpired' }]);
  expect(existsSync(path('events-202001.bson.gz'))).toBe(true);
});

test('late documents that are past keepPeriods leave in one pass, as the dry run says', async () => {
  const { db, at, stored } = await exported();
  await makeMonths(db, '2025-11');
  const planned = actions(await at(NOW).prune({ dryRun: true }));
  expect(planned).toEqual(['retire', 'export', 'drop', 'delete-export']);
  expect(actions(await at(NOW).prune())).toEqual(planned);
  expect(await stored()).toEqual([1, 2, 3, 4]);
});

test('a store that is out of reach is not green', async () => {
  const { at, store } = await exported();
  rmSync(store.directory, { recursive: true });
  expect(attention(await at('2026-07-02').prune())).toContainEqual({
    kind: 'unexpired',
    message: expect.stringContaining('Create or mount it'),
  });
});

test.each([0, 2, 1.5, '84'])('keepPeriods %p is refused beside a retention of 3', (keepPeriods) => {
  const exportTo = { directory: '.', keepPeriods };
  expect(() => rotatorAt(freshDatabase(), NOW, { ...keep(3), exportTo })).toThrow(
    expect.objectContaining({ code: 'CONFIG', message: expect.stringContaining('keepPeriods') }),
  );
});
