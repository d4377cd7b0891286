import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { actions, connect, freshDatabase, REPLICA_SET, rotatorAt } from '../support/database.js';

const HOUR = 3_600_000;
const EACH = 300;
const NAMES = ['202605', '202606', '202606-p2', '202607'].map((key) => `events-${key}`);
const range = (length) => Array.from({ length }, (_, n) => n);
const timesOf = (documents) => documents.map(({ time }) => time);

/** Three fenced months, one in two parts, with ties of three; and strays where there is no fence. */
async function makeSeries() {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  const month = (number) =>
    range(EACH).map((n) => ({
      time: new Date(Date.UTC(2026, number) + Math.floor(n / 3) * 7 * HOUR),
      k: n % 2,
    }));
  const fill = (name, documents) =>
    Promise.all([name, 'plain'].map((into) => db.collection(into).insertMany(documents)));
  for (const [position, name] of [...NAMES, 'events'].entries())
    await fill(name, month([4, 5, 5, 6, 7][position]));
  await rotatorAt(db, '2026-08-31').runOnce();
  await fill('events', [...month(4).slice(0, 5), ...month(6).slice(-5)]);
  await fill('events-unfiled', [{ time: null, k: 1 }, { k: 0 }, ...month(5).slice(40, 44)]);
  return { db, plain: db.collection('plain'), events: rotatingCollection(db, 'events') };
}

async function expectSameWindow(events, plain, filter, options) {
  const found = await events.find(filter, { batchSize: 40, ...options }).toArray();
  expect(timesOf(found)).toEqual(timesOf(await plain.find(filter, options).toArray()));
}

test('a deep skip gives the right window, and the server does nearly all of it', async () => {
  const { db, events, plain } = await makeSeries();
  let received;
  db.client.on('commandSucceeded', ({ reply: { cursor } }) => {
    const batch = cursor?.ns.includes('.events') ? (cursor.firstBatch ?? cursor.nextBatch) : [];
    received += batch.filter((document) => 'k' in document).length;
  });
  for (const time of [1, -1]) {
    for (const filter of [{}, { k: 1 }, { time: { $gte: new Date('2026-05-10') } }]) {
      for (const skip of [305, 306, 307, 620, 745, 1200, 1510, 5000]) {
        received = 0;
        await expectSameWindow(events, plain, filter, { sort: { time }, skip, limit: 4 });
        expect([time, filter, skip, received < 200]).toEqual([time, filter, skip, true]);
      }
    }
  }
});

test('sizes that are out of date, and times that are no dates, change no answer', async () => {
  const { db, events, plain } = await makeSeries();
  const check = async () => {
    for (const time of [1, -1])
      for (const skip of [250, 700, 1250])
        await expectSameWindow(events, plain, {}, { sort: { time }, skip, limit: 4 });
  };
  await check();
  const more = range(500).map((n) => ({ time: new Date(Date.UTC(2026, 4) + n * HOUR) }));
  const gone = { time: { $gte: new Date('2026-07-03'), $lt: new Date('2026-07-20') } };
  for (const name of [NAMES[0], 'plain']) await db.collection(name).insertMany(more);
  for (const name of [NAMES[3], 'plain']) await db.collection(name).deleteMany(gone);
  await check();
  const odd = ['a', 5, true, [], [new Date(0), new Date('2026-06-10')]].map((time) => ({ time }));
  for (const name of ['events', 'plain']) await db.collection(name).insertMany(odd);
  await check();
});

test('a deep skip holds in a transaction, at a snapshot, under the Stable API and on any member', async () => {
  const { db, events, plain } = await makeSeries();
  const window = { sort: { time: -1 }, skip: 1000, limit: 4 };
  const strict = connect(db.uri, { serverApi: { version: '1', strict: true } });
  await expectSameWindow(rotatingCollection(strict, 'events'), plain, {}, window);
  await expectSameWindow(events, plain, {}, { ...window, readPreference: 'nearest' });
  await db.client.withSession({ snapshot: true }, (session) =>
    expectSameWindow(events, plain, {}, { ...window, session }),
  );
  await db.client.withSession((session) =>
    session.withTransaction(async () => {
      const gone = { time: { $gte: new Date('2026-08-10') } };
      for (const name of ['events', 'plain'])
        await db.collection(name).deleteMany(gone, { session });
      await expectSameWindow(events, plain, {}, { ...window, session });
    }),
  );
});

test('a cursor that began with a deep skip carries on after a rotation and a refile', async () => {
  const { db, events, plain } = await makeSeries();
  const window = { sort: { time: 1 }, skip: 604 };
  const cursor = events.find({}, { ...window, batchSize: 2 });
  const first = await cursor.next();
  expect(actions(await rotatorAt(db, '2026-09-20').runOnce())).toContain('refile');
  const found = [first, ...(await cursor.toArray())];
  expect(timesOf(found)).toEqual(timesOf(await plain.find({}, window).toArray()));
  expect(new Set(found.map(({ _id }) => String(_id))).size).toBe(found.length);
});

test('explain lists each kind of command that a deep skip sends', async () => {
  const { db, events } = await makeSeries();
  // Times and numbers are known only to the run, as is the condition that the finds gain.
  const shapeOf = ({ count, find, aggregate, projection, pipeline }) =>
    JSON.stringify({ count, find, aggregate, projection, pipeline }, (_, value) =>
      typeof value === 'number' || /^\d{4}-/.test(value) ? 0 : value,
    );
  const cursor = events.find({}, { sort: { time: 1 }, skip: 1100, limit: 4 });
  const listed = (await cursor.explain()).commands.map(({ command }) => shapeOf(command));
  const sent = [];
  db.client.on('commandStarted', ({ command, commandName }) => {
    if (String(command[commandName]).startsWith('events')) sent.push(command);
  });
  await cursor.toArray();
  for (const field of ['count', 'pipeline', 'skip'])
    expect(sent.some((command) => field in command)).toBe(true);
  expect(listed).toEqual(expect.arrayContaining(sent.map(shapeOf)));
});
