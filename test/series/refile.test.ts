import { describe, expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '../../scripts/access-events.js';
import { rotatingCollection } from '../../src/index.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  actions,
  connect,
  counts,
  definitionOf,
  expireLeases,
  failCommands,
  freshDatabase,
  insertTimes,
  rotatorAt,
  STANDALONE,
  TOPOLOGIES,
  until,
  utc,
} from '../support/database.js';
import { asHex, everyType, insertRaw, rawContents } from '../support/every-type.js';
import { startScript } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';

const NOW = '2027-01-02';
const version = async (db) => (await db.collection('mongo_rotate.state').findOne()).version ?? 0;

async function threeYears(db, count, random) {
  const times = Array.from(
    { length: count },
    () => new Date(Date.UTC(2024, 0) + Math.floor(random() * 1096 * 86_400_000)),
  );
  await db.collection('events').insertMany(times.map((time, n) => ({ n, time })));
  const expected = { events: 0 };
  for (const time of times) {
    const name = `events-${time.toISOString().slice(0, 7).replace('-', '')}`;
    expected[name] = (expected[name] ?? 0) + 1;
  }
  return expected;
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test('three shuffled years end up in their own months, however often the refile is killed', async () => {
    const db = freshDatabase(server);
    const random = seededRandom(SEEDED.seed);
    const documents = repetitions(10_000, 30_000);
    const expected = await threeYears(db, documents, random);
    const { series } = await rotatorAt(db, NOW, { refileLimit: 1000 }).runOnce();
    expect(series[0].notes).toEqual([
      expect.stringMatching(
        `has ${documents / 1000 - 1},\\d+ misplaced documents.*mongo-rotate refile`,
      ),
    ]);

    for (let kills = 0; kills < repetitions(2, 6); kills++) {
      const before = await version(db);
      const { child, exited } = await startScript('maintainer', {
        uri: db.uri,
        now: NOW,
        method: 'refile',
      });
      await until(async () => (await version(db)) > before + 1);
      await sleep(random() * 120);
      child.kill('SIGKILL');
      await exited;
      await expireLeases(db);
    }
    expect(actions(await rotatorAt(db, NOW).refile())).toContain('refile');
    expect(await counts(db)).toEqual(expected);
    expect(await rotatingCollection(db, 'events').distinct('n')).toHaveLength(documents);
    const { collections } = (await rotatorAt(db, NOW).status()).series[0];
    for (const { period, oldest, newest, fenced } of collections.slice(0, -1)) {
      expect(
        [oldest, newest]
          .map((time) => time.toISOString().slice(0, 7).replace('-', ''))
          .concat(fenced),
      ).toEqual([period, period, true]);
    }
  });

  test('every type survives byte for byte, in an archive with the right indexes', async () => {
    const db = freshDatabase(server);
    const documents = [
      everyType(1, utc('2026-03-15')),
      everyType(
        new Map([
          ['1', 1],
          ['0', 0],
        ]),
        utc('2026-03-16'),
      ),
    ];
    await insertRaw(db, 'events', documents);
    await insertTimes(db, 'events', '2026-12-15');
    await rotatorAt(db, NOW, { indexes: [{ key: { int: 1, time: 1 }, unique: true }] }).runOnce();
    expect(await rawContents(db, 'events-202603')).toEqual(asHex(documents));
    expect((await definitionOf(db, 'events-202603')).indexes).toEqual(
      (await definitionOf(db, 'events')).indexes,
    );
  });

  test('whatever collides or fails the validator is kept', async () => {
    const db = freshDatabase(server);
    const time = utc('2026-03-15');
    const march = await db.createCollection('events-202603', {
      validator: { bad: { $exists: false } },
    });
    await march.createIndex({ key: 1 }, { unique: true });
    await march.insertOne({ _id: 1, key: 1, time });
    await db.collection('events-202604').insertMany([
      { _id: 1, key: 1, time },
      { _id: 2, key: 1, time },
      { _id: 3, key: 3, bad: true, time },
      { _id: 4, key: 4, time },
    ]);
    await db.collection('events-202605').insertOne({ _id: 1, key: 'third', time });
    await rotatorAt(db, NOW).refile();
    expect(await counts(db)).toEqual({
      'events-202603': 2,
      'events-202604': 0,
      'events-202605': 0,
      'events-unfiled': 3,
      'events-unfiled-p2': 1,
    });
    expect(actions(await rotatorAt(db, NOW).rotate())).toEqual(['create']);
  });

  test('documents near the size limit are moved', async () => {
    const db = freshDatabase(server);
    await db
      .collection('events-202604')
      .insertMany(
        [3, 15.9, 3].map((size) => ({ time: utc('2026-03-15'), text: 'x'.repeat(size * 2 ** 20) })),
      );
    await rotatorAt(db, NOW).refile();
    expect(await counts(db)).toEqual({ 'events-202603': 3, 'events-202604': 0 });
  });
});

test('a slow refile does not hold up a rotation', async () => {
  const db = freshDatabase();
  await threeYears(db, 2000, seededRandom(1));
  await rotatorAt(db, NOW, { refileLimit: 0 }).runOnce();
  const stop = new AbortController();
  const progress = [];
  const refile = rotatorAt(
    db,
    NOW,
    {},
    { signal: stop.signal, onProgress: (step) => progress.push(step) },
  ).refile({ rate: 20 });
  await until(() => progress.length > 0);
  await insertTimes(db, 'events', '2027-01-15');
  const rotation = rotatorAt(db, '2027-02-01').runOnce();
  await until(async () => 'events-202701' in (await counts(db)));
  expect(progress.at(-1).done).toBeLessThan(progress.at(-1).total);
  stop.abort();
  await Promise.all([refile, rotation]);
});

test('the transaction of a refile that died at its commit is ended by the next run', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202604', '2026-03-15');
  const doomed = connect(db.uri, { appName: 'doomed' });
  const failing = ['commitTransaction', 'abortTransaction', 'endSessions'];
  await failCommands(db, 'alwaysOn', { appName: 'doomed', failCommands: failing, errorCode: 8 });
  const aborted = async () =>
    (await db.admin().serverStatus()).metrics.abortExpiredTransactions?.successfulKills;
  const before = await aborted();
  await Promise.allSettled([rotatorAt(doomed, NOW).refile()]);
  await rotatorAt(db, NOW).refile();
  expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 0 });
  expect(await aborted()).toEqual(before);
}, 50_000);

test('while a move on a standalone server is half done, reads fail rather than double', async () => {
  const db = freshDatabase(STANDALONE);
  await insertTimes(db, 'events-202604', '2026-03-15');
  await failCommands(db, { times: 1 }, { failCommands: ['delete'], errorCode: 8 });
  const stop = new AbortController();
  const client = connect(db.uri, { monitorCommands: true });
  client.client.on('commandFailed', ({ commandName }) => commandName === 'delete' && stop.abort());
  await rotatorAt(client, NOW, {}, { signal: stop.signal }).refile();
  expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 1 });
  const events = rotatingCollection(db, 'events');
  await expect(events.countDocuments()).rejects.toMatchObject({
    code: 'LAYOUT_CHANGED',
    retryable: true,
  });
  await expect(events.deleteMany({})).rejects.toMatchObject({ retryable: true });
  await rotatorAt(db, NOW).refile();
  expect(await events.countDocuments()).toBe(1);
});
