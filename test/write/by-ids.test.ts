import { describe, expect, test } from '@jest/globals';
import { Decimal128, ObjectId, UUID } from 'mongodb';
import { seededRandom } from '../../scripts/access-events.js';
import { rotatingCollection } from '../../src/index.js';
import {
  allDocuments,
  connect,
  freshDatabase,
  REPLICA_SET,
  rotatorAt,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { CASELESS } from '../support/generate-writes.js';
import { exactText, outcomeOf, withSortedFields } from '../support/outcomes.js';
import { repetitions } from '../support/repetitions.js';
import { range } from '../support/values.js';

const NAMES = ['events-202608', 'events-202609', 'events'];
const STORED = 90;
const bump = { $inc: { count: 1 } };
const timeOf = (n) => utc(`2026-${['08', '09', '10'][n % 3]}-15`);
const hex = (n, length) => n.toString(16).padStart(length, '0');
const idOf = (n) => [n, `id${n}`, new ObjectId(hex(n, 24)), new UUID(hex(n, 32))][n % 4];
const updating = (ids, more = {}) =>
  ids.map((_id) => ({ updateOne: { filter: { _id }, update: bump, ...more } }));

/** Two fenced archives and a live collection, and `plain` with the same documents. */
async function twins(server, { options = {}, isKeyed = false, storedId = idOf } = {}) {
  const db = freshDatabase(server);
  const all = range(STORED).map((n) => ({ _id: storedId(n), key: n, time: timeOf(n), count: 0 }));
  for (const [position, name] of [...NAMES, 'plain'].entries()) {
    const validator = { count: { $not: { $lt: 0 } } };
    const collection = await db.createCollection(name, { validator, ...options });
    if (isKeyed) await collection.createIndex({ key: 1 }, { unique: true, sparse: true });
    await collection.insertMany(all.filter((_, n) => name === 'plain' || n % 3 === position));
  }
  const rotator = rotatorAt(db, '2026-10-20');
  await rotator.runOnce();
  const application = connect(db.uri, { monitorCommands: true });
  const written = [];
  application.client.on('commandStarted', ({ command }) => {
    const name = command.update ?? command.delete;
    if (NAMES.includes(name)) written.push([name, (command.updates ?? command.deletes).length]);
  });
  const events = rotatingCollection(application, 'events');

  async function expectAlike(operations, options) {
    const call = { method: 'bulkWrite', args: [operations, options] };
    const [found, expected] = await Promise.all(
      [events, db.collection('plain')].map(async (side) => ({
        outcome: (await outcomeOf(side, call)).seen,
        documents: (await side.find().toArray()).map(withSortedFields).map(exactText).sort(),
      })),
    );
    expect(found).toEqual(expected);
  }
  return { db, rotator, events, written, expectAlike };
}

/** Long runs of one kind, with misses, upserts, new keys and errors among them. */
function randomOperations(random, isKeyed) {
  const below = (limit) => Math.floor(random() * limit);
  const first = below(STORED);
  const isDelete = below(5) === 0;
  const stride = [1, 3][below(2)];
  return range(10 + below(20)).map((position) => {
    const n = (first + (below(40) === 0 ? 0 : position * stride)) % (STORED + 30);
    const filter = { _id: idOf(n), ...(below(6) === 0 && { count: { $lt: 2 } }) };
    const upsert = below(8) === 0;
    if (isDelete) return { deleteOne: { filter } };
    if (below(10) === 0)
      return { replaceOne: { filter, replacement: { time: timeOf(n), count: 1 }, upsert } };
    const odd = [{ $inc: { count: -1000 } }, { $set: { key: isKeyed ? below(STORED) : 0 } }];
    return { updateOne: { filter, update: odd[below(30)] ?? bump, upsert } };
  });
}

describe.each(TOPOLOGIES)('a bulk write by _id on %s', (_name, server) => {
  test.each([false, true])('does as on one collection, with a unique key: %s', async (isKeyed) => {
    const { written, expectAlike } = await twins(server, { isKeyed });
    const random = seededRandom(Number(isKeyed) + 1);
    for (const round of range(repetitions(24, 200)))
      await expectAlike(randomOperations(random, isKeyed), { ordered: round % 2 === 0 });
    expect(written.filter(([, statements]) => statements > 5).length).toBeGreaterThan(5);
  });
});

test('takes few commands, in any order', async () => {
  const { written, expectAlike } = await twins(REPLICA_SET);
  await expectAlike(updating(range(STORED).map(idOf)), { ordered: false });
  expect(written.splice(0)).toEqual(NAMES.map((name) => [name, 30]));
  const stretches = [2, 0, 2].flatMap((from, at) => range(10).map((n) => from + 3 * (n + 10 * at)));
  await expectAlike(updating(stretches.map(idOf)), {});
  expect(written.splice(0)).toEqual([2, 0, 2].map((position) => [NAMES[position], 10]));
  await expectAlike(updating(range(STORED).map(idOf)), {});
  expect(written).toEqual(NAMES.map((name) => [name, 30]));
});

test('an ordered write that goes back and forth stops at its first error', async () => {
  const { events, expectAlike } = await twins(REPLICA_SET);
  const operations = updating(range(STORED).map(idOf));
  operations[40].updateOne.update = { $inc: { count: -1000 } };
  await expectAlike(operations, {});
  expect(await events.countDocuments({ count: 1 })).toBe(40);
});

test.each([
  ['of another type', { storedId: (n) => new Decimal128(`${n}`) }, (n) => n],
  [
    'in another case',
    { options: { collation: CASELESS }, storedId: (n) => `A${n}` },
    (n) => `a${n}`,
  ],
])('finds ids that are stored %s', async (_name, settings, givenId) => {
  const { expectAlike } = await twins(REPLICA_SET, settings);
  await expectAlike(updating(range(20).map(givenId), { upsert: true }), { ordered: false });
});

test('changes one document where two periods have its _id', async () => {
  const { db, events } = await twins(REPLICA_SET, { storedId: (n) => n });
  await db.collection('events').insertOne({ _id: 0, time: timeOf(2), count: 0 });
  const operations = updating(range(20));
  operations[0].updateOne.filter.time = timeOf(2);
  expect(await events.bulkWrite(operations)).toMatchObject({ modifiedCount: 20 });
  const twice = (await allDocuments(db)).filter(({ _id, key }) => _id === 0 && key === undefined);
  expect(twice).toMatchObject([{ count: 1 }]);
});

test('respects holds, and makes stored results stale', async () => {
  const { db, rotator, events } = await twins(REPLICA_SET, { storedId: (n) => n });
  const stored = rotatingCollection(db, 'events', { appendOnly: true });
  expect(await stored.countDocuments({ count: 1 })).toBe(0);
  await events.bulkWrite(updating(range(STORED)), { ordered: false });
  expect(await stored.countDocuments({ count: 1 })).toBe(STORED);

  await rotator.hold('2026-08');
  const deletes = range(STORED).map((_id) => ({ deleteOne: { filter: { _id } } }));
  await expect(events.bulkWrite(deletes, { ordered: false })).rejects.toMatchObject({
    code: 'HELD',
  });
  expect(await db.collection(NAMES[0]).countDocuments()).toBe(30);
});
