import { describe, expect, test } from '@jest/globals';
import { readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  afterTest,
  counts,
  freshDatabase,
  keep,
  makeMonths,
  monthsOf,
  names,
  rotatorAt,
  scratchFolder,
  utc,
} from '../support/database.js';
import { cli } from '../support/processes.js';
import { STORES } from '../support/stores.js';

const NOW = '2026-06-10';
const first = ({ series }) => series[0];
const results = (report) =>
  first(report).exports.map(({ period, result }) => `${period} ${result}`);

test('a range is held and released as a whole, and shortens no hold', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, NOW);
  const holds = async () =>
    first(await rotator.status())
      .holds.map(({ period, name, until }) =>
        [period, name, until?.getUTCFullYear()].join(' ').trim(),
      )
      .sort();
  await rotator.hold('2026-01', { name: 'case' });
  await rotator.hold('2026-02', { name: 'tax' });
  await rotator.hold('2025-12..2026-02', { name: 'case', until: utc('2030-01-01') });
  const all = ['202512 case 2030', '202601 case', '202602 case 2030', '202602 tax'];
  expect(await holds()).toEqual(all);
  await expect(rotator.release('2025-12..2026-02')).rejects.toThrow('--name');
  await expect(rotator.release('2025-12..2026-01', { name: 'tax' })).rejects.toThrow('--name');
  expect(await holds()).toEqual(all);
  await rotator.release('2025-01..2026-12', { name: 'case' });
  expect(await holds()).toEqual(['202602 tax']);
  await rotator.release('202601..202603');
  expect(await holds()).toEqual([]);
});

test('status shows a held range on one line', async () => {
  const db = freshDatabase();
  await rotatorAt(db, NOW).hold('2020-01..2026-12', { name: 'tax' });
  await rotatorAt(db, NOW).release('2024-01');
  const { stdout } = await cli(db, ['status']);
  expect(stdout.match(/(?<=Hold +)\S.*/g)).toEqual([
    '202001..202312 "tax"',
    '202402..202612 "tax"',
  ]);
});

async function databasePerPeriod() {
  const db = freshDatabase();
  for (const month of [1, 2, 4])
    afterTest(() => db.client.db(`${db.databaseName}-20260${month}`).dropDatabase());
  return { database: `${db.databaseName}-{period}` };
}

describe.each([...STORES, ['database-a-period', databasePerPeriod]])(
  'in the %s store',
  (_kind, fresh) => {
    test('a range is exported, and verified and restored after the database is lost', async () => {
      const db = freshDatabase();
      await makeMonths(db, '2026-01', '2026-02', '2026-04', '2026-05');
      const rotator = rotatorAt(db, NOW, { exportTo: await fresh() });
      expect(first(await rotator.export('2026-01..2026-04')).notes).toEqual([
        'There is no archive of 202603.',
      ]);
      await db.dropDatabase();

      expect(results(await rotator.verify())).toEqual(['202601 ok', '202602 ok', '202604 ok']);
      expect(results(await rotator.verify('2026-02..2026-03'))).toEqual(['202602 ok']);
      await expect(rotator.verify('2026-05')).rejects.toMatchObject({ code: 'EXPORT' });
      expect(await db.listCollections().toArray()).toEqual([]);

      await rotator.restore('2026-02');
      await rotator.restore('2026-01..2026-05');
      expect(await counts(db)).toEqual({
        'events-202601': 1,
        'events-202602': 1,
        'events-202604': 1,
      });
      expect(first(await rotator.status()).holds).toHaveLength(3);
    });
  },
);

test('an archive whose export has lost its record is not exported a second time', async () => {
  const db = freshDatabase();
  await makeMonths(db, '2026-01');
  const rotator = rotatorAt(db, NOW, { ...keep(1), exportTo: { directory: scratchFolder() } });
  await rotator.export('2026-01');
  await db.collection('mongo_rotate.exports').drop();
  await rotator.prune();
  expect([await names(db), results(await rotator.verify())]).toEqual([[], ['202601 ok']]);
});

test('verify finds a changed copy in a database', async () => {
  const [db, cold] = [freshDatabase(), freshDatabase()];
  await makeMonths(db, '2026-01', '2026-02');
  const rotator = rotatorAt(db, NOW, { exportTo: { database: cold.databaseName } });
  await rotator.export('2026-01..2026-02');
  await cold.collection('events-202601').updateOne({}, { $set: { time: new Date(0) } });
  await cold.collection('events-202602').drop();
  const error = await rotator.verify().catch((thrown) => thrown);
  expect(results(error.report)).toEqual(['202601 damaged', '202602 missing']);
});

async function configured(exportTo) {
  const db = freshDatabase();
  const folder = scratchFolder();
  const file = join(folder, 'config.json');
  const events = { exportTo: { directory: folder, ...exportTo } };
  writeFileSync(file, JSON.stringify({ collections: { events } }));
  const run = (...args) => cli(db, [...args, '--config', file]);
  return { db, run, path: (name) => join(folder, db.databaseName, name) };
}

test('the verify command reads every export, and exits with 1 for a bad one', async () => {
  const { db, run, path } = await configured({});
  expect(await cli(db, ['verify'])).toMatchObject({ code: 2 });
  await makeMonths(db, ...monthsOf(2020, 1, 3));
  await run('export', '2020-01..2020-03');
  truncateSync(path('events-202001.bson.gz'), 20);
  for (const file of readdirSync(path(''))) if (file.includes('202002')) rmSync(path(file));
  expect(await run('verify')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /^damaged +events-202001.*\nmissing +events-202002.*\nok +events-202003: 1 document/,
    ),
  });
  const { code, stdout } = await run('verify', '2020-03', '--json');
  expect([code, results(JSON.parse(stdout))]).toEqual([0, ['202003 ok']]);
});
