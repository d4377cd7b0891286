import { expect, test } from '@jest/globals';
import { DateTime } from 'luxon';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { counts, freshDatabase, insertTimes, names, scratchFolder } from '../support/database.js';
import { cli, configFile } from '../support/processes.js';

const monthsAgo = (months) => DateTime.utc().startOf('month').minus({ months });
const key = (months) => monthsAgo(months).toFormat('yyyyMM');

async function oldEvents(...ages) {
  const db = freshDatabase();
  await insertTimes(db, 'events', ...ages.map((age) => monthsAgo(age).toISODate()));
  return db;
}

test('an operator plans, rotates, holds, prunes and looks back', async () => {
  const db = await oldEvents(1, 5, 6);
  const run = (...args) => cli(db, [...args, '--retain', '3']);
  expect((await run('plan')).stdout).toContain(`would rotate events: to events-${key(1)}`);
  expect((await run('rotate', '--dry-run')).code).toBe(0);
  expect(await db.listCollections().toArray()).toHaveLength(1);
  expect(await run('status')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('was due to rotate'),
  });

  expect((await run('rotate')).code).toBe(0);
  expect((await run('rotate')).stdout).toContain(
    `nothing to do; next rotation on ${monthsAgo(-1).toISODate()}`,
  );
  await run('hold', monthsAgo(5).toFormat('yyyy-MM'), '--reason', 'audit \u001b[2J');
  expect(JSON.parse((await run('prune', '--json')).stdout).series[0].steps).toMatchObject([
    { action: 'drop', collection: `events-${key(6)}` },
  ]);

  const status = await run('status');
  expect(status).toMatchObject({ code: 0, stderr: '' });
  expect(status.stdout).toMatch(
    new RegExp(`events-${key(5)} +1 +\\d+ B +█+ .* held\\n[^]*audit \\\\x1b`),
  );
  expect((await run('plan', '--at', monthsAgo(-3).toISODate())).stdout).toContain(
    `would drop events-${key(1)}`,
  );
  expect((await run('check')).code).toBe(0);
  await run('release', key(5));
  expect(
    JSON.parse((await run('history', '--json', '--limit', '3')).stdout).map(({ action }) => action),
  ).toEqual(['hold', 'drop', 'release']);
});

test('a paused retention exits with 3 until it is confirmed', async () => {
  const db = await oldEvents(1, 5, 6, 7, 8);
  expect(await cli(db, ['run', '--once', '--retain', '3'])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('prune --yes'),
  });
  expect((await cli(db, ['prune', '--yes', '--retain', '3'])).code).toBe(0);
  expect(await names(db)).toEqual(['events', `events-${key(1)}`]);
});

test("the machine's zone makes no difference", async () => {
  const outputs = [];
  for (const TZ of ['UTC', 'America/Chicago', 'Pacific/Kiritimati']) {
    const { stdout } = await cli(await oldEvents(1, 4), ['run', '--once', '--retain', '3'], {
      env: { TZ },
    });
    outputs.push(stdout);
  }
  expect(outputs[0]).toContain(`drop events-${key(4)}`);
  expect(new Set(outputs).size).toBe(1);
});

test('with no file, a command goes by what the daemon recorded, and so exports first', async () => {
  const db = await oldEvents(1, 5);
  const directory = scratchFolder();
  const config = configFile({
    timezone: 'Asia/Tokyo',
    collections: { events: { exportTo: { directory }, view: 'all' } },
  });
  await cli(db, ['rotate', '--config', config]);
  expect((await cli(db, ['prune', '--retain', '3'])).code).toBe(0);
  expect(readdirSync(join(directory, db.databaseName))).toContain(`events-${key(5)}.bson.gz`);
  expect((await cli(db, ['restore', key(5)])).code).toBe(0);
  expect(await counts(db)).toMatchObject({ all: 2 });
  expect(await cli(db, ['rotate', '--timezone', 'UTC'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--change-calendar'),
  });
});
