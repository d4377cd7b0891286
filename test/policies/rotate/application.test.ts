import { expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRelay } from '../../../scripts/relay.js';
import { createRotator } from '../../../src/index.js';
import { besideTransaction, loop } from '../../support/application.js';
import {
  actions,
  afterTest,
  connect,
  counts,
  failCommands,
  freshDatabase,
  insertTimes,
  REPLICA_SET,
  rotatorAt,
  utc,
} from '../../support/database.js';

async function dueForRotation(options = {}) {
  const db = freshDatabase(REPLICA_SET, options);
  await insertTimes(db, 'events', '2026-10-15');
  await rotatorAt(db, '2026-10-20').runOnce();
  return db;
}

const ROTATED = { events: 0, 'events-202610': 1 };

test.each([
  ['the time index', {}, 'mend', () => {}],
  [
    'a change of TTL',
    { policy: 'ttl', expireAfter: '60y' },
    'expire',
    (events) => events.createIndex({ time: 1 }),
  ],
  ['a conversion to capped', { policy: 'capped', size: '1MB' }, 'convert', () => {}],
])(
  '%s waits for a transaction, and inserts do not wait for it',
  async (_name, series, action, prepare) => {
    const db = freshDatabase();
    await insertTimes(db, 'events', '2026-10-15');
    await prepare(db.collection('events'));
    const report = await besideTransaction(db, () => rotatorAt(db, '2026-10-20', series).runOnce());
    expect(actions(report)).toContain(action);
  },
);

test('an index build that has started is not cut short', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events', '2026-10-15');
  const hang = (mode) =>
    db.admin().command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode });
  await hang('alwaysOn');
  const [report] = await Promise.all([
    rotatorAt(db, '2026-10-20').runOnce(),
    sleep(3500).then(() => hang('off')),
  ]);
  expect(actions(report)).toEqual(['mend']);
  expect(await db.collection('events').indexExists('time_1_mongo_rotate_1')).toBe(true);
});

test('transactions that overlap delay a rotation, and one that never ends fails it by name', async () => {
  const [busy, stuck] = [await dueForRotation(), await dueForRotation()];
  const transaction = (db, work) =>
    db.client.withSession((session) =>
      session.withTransaction(async () => {
        await db.collection('events').insertOne({ time: utc('2026-10-31') }, { session });
        await work();
      }),
    );
  const stops = [];
  for (let count = 0; count < 3; count++, await sleep(330))
    stops.push(loop(() => transaction(busy, () => sleep(1000))));

  const [report] = await Promise.all([
    rotatorAt(busy, '2026-11-01').rotate(),
    transaction(stuck, () =>
      expect(rotatorAt(stuck, '2026-11-01').runOnce()).rejects.toMatchObject({
        code: 'BUSY',
        retryable: true,
        message: expect.stringContaining('a transaction'),
      }),
    ),
  ]);
  const results = await Promise.all(stops.map((stop) => stop()));
  expect([actions(report)[0], results.flatMap(({ errors }) => errors)]).toEqual(['rotate', []]);
  expect(Object.values(await counts(busy)).reduce((a, b) => a + b)).toBe(
    results.reduce((sum, { done }) => sum + done, 1),
  );
  await rotatorAt(stuck, '2026-11-01').runOnce();
  expect(await counts(stuck)).toEqual({ events: 0, 'events-202610': 2 });
});

test.each([
  ['120 ms away', 120, {}],
  ['with one connection', 0, { maxPoolSize: 1 }],
  ['with two connections', 0, { maxPoolSize: 2 }],
])('a client %s rotates at its first try', async (_name, roundTripMs, options) => {
  const db = await dueForRotation();
  const relay = await startRelay(roundTripMs);
  afterTest(() => relay.stop());
  const far = connect(db.uri, { ...relay.clientOptions, ...options, monitorCommands: true });
  const renames = [];
  const stop = new AbortController();
  far.client.on(
    'commandStarted',
    ({ command }) => command.renameCollection && renames.push(command.to),
  );
  const logger = { info: () => stop.abort() };
  await rotatorAt(far, '2026-11-01', {}, { logger, signal: stop.signal }).rotate();
  expect(renames).toEqual(['events-202610', 'events'].map((name) => `${db.databaseName}.${name}`));
  expect(await counts(db)).toEqual(ROTATED);
});

test.each([
  [
    'findOneAndUpdate',
    (events) =>
      events.findOneAndUpdate(
        { n: Math.random() },
        { $set: { time: new Date() } },
        { upsert: true },
      ),
  ],
  ['createIndex', (events) => events.createIndex({ time: 1 })],
])('a loop of %s seldom gets between the renames', async (_name, call) => {
  const db = freshDatabase(REPLICA_SET, { w: 1 });
  const rotator = createRotator(db, { collections: { events: {} } });
  await db.collection('events').createIndex({ time: 1 });
  await rotator.runOnce();
  const stop = loop(() => call(db.collection('events')));
  let bare = 0;
  for (let rotations = 0; rotations < 15; rotations++) {
    await db.collection('events').insertOne({ time: new Date() });
    const { steps } = (await rotator.rotate({ force: true })).series[0];
    if (steps[0].outcome?.includes('a writer')) bare++;
  }
  await stop();
  // None on an idle machine. On a busy one, the loop may be set aside at just the wrong moment.
  expect(bare).toBeLessThan(4);
});

test("the pass after a failed swap leaves the application's transactions alone", async () => {
  const db = await dueForRotation();
  const recover = await failCommands(db, 'alwaysOn', {
    failCommands: ['renameCollection'],
    errorCode: 8,
  });
  await expect(rotatorAt(db, '2026-11-01').rotate()).rejects.toThrow();
  await recover();
  await db.createCollection('orders');
  // Enough of them to take every session that the pool has.
  const sessions = Array.from({ length: 20 }, () => db.client.startSession());
  for (const session of sessions) {
    session.startTransaction();
    await db.collection('orders').insertOne({}, { session });
  }
  await sleep(2100);
  await rotatorAt(db, '2026-11-01').rotate();
  await Promise.all(sessions.map((session) => session.commitTransaction()));
  expect(await counts(db)).toEqual({ ...ROTATED, orders: 20 });
});
