import { expect, test } from '@jest/globals';
import { ObjectId, UUID } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { actions, freshDatabase, REPLICA_SET, rotatorAt, utc } from '../support/database.js';

const NAMES = ['events-202607', 'events-202608', 'events'];
const range = (length) => Array.from({ length }, (_, n) => n);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

/** Three collections with the ids 1 to 4 in each. `fields` adds to the documents of a collection. */
async function recurring(fields, client = {}) {
  const db = freshDatabase(REPLICA_SET, client);
  for (const [month, name] of NAMES.entries()) {
    await db
      .collection(name)
      .insertMany(range(4).map((id) => ({ _id: id + 1, n: 4 * month + id, ...fields(month, id) })));
  }
  return { db, events: rotatingCollection(db, 'events') };
}

async function allPages(events, options, between = undefined) {
  const all = [];
  let after;
  do {
    const { documents, next } = await events.page({}, { ...options, after });
    if (next) expect(documents).toHaveLength(options.limit);
    all.push(...documents);
    expect(all.length).toBeLessThan(50);
    await between?.(documents);
    after = next;
  } while (after);
  return all;
}

const ownMonth = (month) => ({ time: utc(`2026-0${7 + month}-15`), k: 1 });
const sameTime = () => ({ time: utc('2026-07-15'), k: 1 });

test.each(
  [
    ['ids recur in three months', ownMonth, {}],
    ['ids and times recur', sameTime, {}],
    [
      'ids recur, on a client that reads from any member',
      sameTime,
      {},
      { readPreference: 'nearest' },
    ],
    [
      'ids tie under a collation',
      (month, id) => ({ ...sameTime(), _id: ['a', 'A', 'á'][month] + id }),
      { collation: { locale: 'en', strength: 1 } },
    ],
    ['the projection hides the keys', sameTime, { projection: { _id: 0, n: 1 } }],
  ].map(([name, fields, options, client = {}]) => [name, fields, options, client]),
)('pages have every document once where %s', async (_, fields, options, client) => {
  const { events } = await recurring(fields, client);
  for (const sort of [{ _id: 1 }, { time: -1 }, { k: 1, _id: -1 }]) {
    for (const limit of [1, 2, 5]) {
      const found = await allPages(events, { ...options, sort, limit });
      expect(sorted(found.map(({ n }) => n))).toEqual(range(12));
    }
  }
});

test('documents that are the same in every byte are each returned', async () => {
  const { events } = await recurring(() => ({ ...sameTime(), n: 0 }));
  const found = await allPages(events, { sort: { _id: 1 }, limit: 2 });
  expect(found.map(({ _id }) => _id)).toEqual([1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]);
});

test.each([
  [
    'refiled and rotated',
    async (db) => {
      const report = await rotatorAt(db, '2026-10-20').runOnce();
      return actions(report).includes('refile');
    },
  ],
  [
    'updated',
    async (db) =>
      (await rotatingCollection(db, 'events').updateMany({}, { $inc: { k: 1 } })).modifiedCount > 0,
  ],
  [
    'deleted once read',
    async (db, [{ n }]) =>
      (await rotatingCollection(db, 'events').deleteMany({ n })).deletedCount > 0,
  ],
])('pages stay right when tied documents are %s between them', async (_, change) => {
  const { db, events } = await recurring(sameTime);
  const changed = [];
  const found = await allPages(events, { sort: { _id: 1 }, limit: 2 }, async (documents) => {
    changed.push(await change(db, documents));
  });
  expect(changed[0]).toBe(true);
  expect(sorted(found.map(({ n }) => n))).toEqual(range(12));
});

test.each([
  [
    'UUIDs on a client that reads buffers',
    (n) => new UUID(`00000000-0000-4000-8000-${String(n).padStart(12, '0')}`),
  ],
  [
    'documents whose field names are numbers',
    (n) =>
      new Map([
        ['2', n],
        ['1', 0],
      ]),
  ],
])('a token keeps sort values exactly: %s', async (_, idOf) => {
  const { events } = await recurring((month, id) => ({ _id: idOf(4 * month + id) }), {
    promoteBuffers: true,
  });
  const found = await allPages(events, { sort: { _id: 1 }, limit: 5 });
  expect(found.map(({ n }) => n)).toEqual(range(12));
});

test('a token from 0.1.0 carries on', async () => {
  const { events } = await recurring(ownMonth);
  const after =
    '4krgsSfbj6kQX3x6OgAAABBmb3JtYXQAAQAAAAR2YWx1ZXMAIQAAAAMwABIAAAAJa2V5AADgtwKgAQAAABAxAAQAAAAAAA';
  const { documents } = await events.page({}, { limit: 3, after });
  expect(documents.map(({ n }) => n)).toEqual([6, 5, 4]);
});

const shuffled = (n) => (n * 7) % 40;
test.each([
  ['ObjectIds', (n) => new ObjectId(n.toString(16).padStart(24, '0')), 3, false],
  ['numbers', (n) => 5 * n - 50, 3, false],
  ['strings', (n) => `${'aBé'[n % 3]}${n}`, 3, false],
  [
    'UUIDs',
    (n) => new UUID(`${n.toString(16).padStart(8, 'f')}-0000-4000-8000-${'0'.repeat(12)}`),
    3,
    false,
  ],
  ['ids of two types', (n) => (n % 2 ? n : `${n}`), 5, true],
  ['strings that JavaScript sorts otherwise', (n) => `${['\uff5e', '😀'][n % 2]}${n}`, 5, true],
  ['a long run of numbers', (n) => n, 20, true],
])('a page in time order sorts tied %s as the server does', async (_, idOf, run, needsServer) => {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  const documents = range(40).map((n) => ({
    _id: idOf(shuffled(n)),
    time: new Date(Math.floor(n / run)),
  }));
  await db.collection('plain').insertMany(documents);
  await db.collection(NAMES[0]).insertMany(documents.filter((_, n) => n % 3 === 0));
  await db.collection('events').insertMany(documents.filter((_, n) => n % 3 > 0));
  const sent = new Set();
  db.client.on('commandStarted', ({ commandName }) => sent.add(commandName));
  for (const sort of [
    { time: -1, _id: -1 },
    { time: 1, _id: 1 },
    { time: -1, _id: 1 },
  ]) {
    expect(await allPages(rotatingCollection(db, 'events'), { sort, limit: 7 })).toEqual(
      await db.collection('plain').find({}, { sort }).toArray(),
    );
  }
  expect(sent.has('aggregate')).toBe(needsServer);
});
