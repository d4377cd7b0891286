import { describe, expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRelay } from '../../scripts/relay.js';
import { rotatingCollection } from '../../src/index.js';
import { loop } from '../support/application.js';
import {
  afterTest,
  allDocuments,
  connect,
  failCommands,
  freshDatabase,
  REPLICA_SET,
  rotatorAt,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { repetitions } from '../support/repetitions.js';
import { range, sorted } from '../support/values.js';

const NOW = '2026-10-20';
const MONTHS = ['07', '08', '09', '10'];
const timeOf = (n) => utc(`2026-${MONTHS[n % 4]}-15`);
const each = (count, work) => Promise.all(range(count).map(work));

/** Whether a write succeeded. It may only fail as a duplicate. */
const wins = (write) =>
  write.then(
    () => true,
    (error) => {
      if (error.code !== 11000) throw error;
      return false;
    },
  );

/** How the application reaches the server. Each widens the gaps between a write's commands. */
const LINKS = {
  direct: async () => ({}),
  async slow() {
    const relay = await startRelay(10);
    afterTest(() => relay.stop());
    return relay.clientOptions;
  },
  // Longer than the notice that a mover gives.
  async blocked(db) {
    await failCommands(
      db,
      { activationProbability: 0.15 },
      {
        appName: 'blocked',
        failCommands: ['insert', 'update', 'delete', 'findAndModify', 'find', 'aggregate'],
        blockConnection: true,
        blockTimeMS: 60,
      },
    );
    return { appName: 'blocked' };
  },
};

/**
 * A series that has been rotated once. `helper(n)` is one of two, each with a client of its own.
 * September's archive rejects the documents that have `rejected`, so a refile takes them elsewhere.
 */
async function startSeries(server, link, indexes = []) {
  const db = freshDatabase(server);
  const live = db.collection('events');
  await live.createIndexes([{ key: { time: 1 } }, ...indexes]);
  const september = await db.createCollection('events-202609', {
    validator: { rejected: { $ne: true } },
  });
  await september.createIndexes([{ key: { time: 1 } }, ...indexes]);
  await live.insertMany(range(4).map((n) => ({ time: timeOf(n), filler: true })));
  const rotator = rotatorAt(connect(db.uri), NOW);
  await rotator.rotate({ force: true, yes: true });
  const options = await LINKS[link](db);
  const helpers = range(2).map(() =>
    rotatingCollection(connect(db.uri, { maxPoolSize: 12, ...options }), 'events'),
  );
  const helper = (n) => helpers[n % 2];
  const stored = async () => (await allDocuments(db)).filter(({ filler }) => !filler);

  /** Calls `round` with 0, 1, 2... until rotations and refiles have come and gone beside it. Returns how often. */
  async function duringMaintenance(round) {
    let passes = 0;
    const stop = loop(async () => {
      // An empty collection is not rotated.
      await helper(0).insertOne({ time: timeOf(passes), filler: true });
      await rotator.rotate({ force: true });
      await rotator.refile();
      passes++;
      await sleep(50);
    });
    let rounds = 0;
    for (const deadline = Date.now() + 60_000; passes < repetitions(1, 4) && Date.now() < deadline;)
      await round(rounds++);
    expect((await stop()).errors).toEqual([]);
    expect(passes).toBeGreaterThanOrEqual(repetitions(1, 4));
    return rounds;
  }

  /** Documents of every month, in the live collection, so that the next pass moves them. */
  const add = (count, fields = () => ({}), from = 0) =>
    helper(0).insertMany(
      range(count).map((n) => ({
        _id: from + n,
        time: timeOf(n),
        rejected: n % 8 === 2,
        ...fields(n),
      })),
    );
  return { db, rotator, helper, stored, duringMaintenance, add };
}

const UNIQUE_KEY = { key: { key: 1 }, unique: true, sparse: true };
const CASES = TOPOLOGIES.flatMap(([name, server]) =>
  Object.keys(LINKS).map((link) => [name, link, server]),
);

describe.each(repetitions(CASES.slice(0, 1), CASES))(
  'on %s, over a %s link',
  (_name, link, server) => {
    test('400 updates at once all succeed, and each counts once', async () => {
      const { helper, stored, duringMaintenance, add } = await startSeries(server, link);
      await add(40);
      const rounds = await duringMaintenance(async () => {
        const results = await each(400, (n) =>
          helper(n).updateOne({ _id: n % 40 }, { $inc: { count: 1 } }),
        );
        expect(results.filter(({ modifiedCount }) => modifiedCount !== 1)).toEqual([]);
      });
      expect((await stored()).map(({ count }) => count)).toEqual(Array(40).fill(rounds * 10));
    });

    test('updateMany calls at once all succeed, and each counts once', async () => {
      const { helper, stored, duringMaintenance, add } = await startSeries(server, link);
      await add(40, (n) => ({ group: n % 5 }));
      const calls = link === 'direct' ? repetitions(100, 400) : 40;
      const rounds = await duringMaintenance(async () => {
        const results = await each(calls, (n) =>
          helper(n).updateMany({ group: n % 5 }, { $inc: { count: 1 } }),
        );
        expect(results.filter(({ modifiedCount }) => modifiedCount !== 8)).toEqual([]);
      });
      expect((await stored()).map(({ count }) => count)).toEqual(
        Array(40).fill((rounds * calls) / 5),
      );
    });

    test('bulk writes by _id at once all succeed, and each counts once', async () => {
      const { helper, stored, duringMaintenance, add } = await startSeries(server, link);
      await add(40);
      const operations = range(40).map((_id) => ({
        updateOne: { filter: { _id }, update: { $inc: { count: 1 } } },
      }));
      const rounds = await duringMaintenance(async () => {
        const results = await each(4, (n) => helper(n).bulkWrite(operations, { ordered: n === 0 }));
        expect(results.map(({ modifiedCount }) => modifiedCount)).toEqual(Array(4).fill(40));
      });
      expect((await stored()).map(({ count }) => count)).toEqual(Array(40).fill(rounds * 4));
    });

    test('racing upserts make one document a key, and a counter gives each number once', async () => {
      const { helper, stored, duringMaintenance } = await startSeries(server, link, [UNIQUE_KEY]);
      const numbers = new Map();
      const rounds = await duringMaintenance((round) =>
        // Each round races for new keys, and for those of the round before.
        each(24, async (n) => {
          const id = 2 * Math.max(0, round - (n % 2)) + (n % 4 < 2 ? 0 : 1);
          const filter = id % 2 ? { key: id } : { _id: id };
          const update = { $inc: { count: 1 }, $setOnInsert: { id, time: timeOf(n) } };
          const options = { upsert: true, returnDocument: 'after' };
          const { count } = await helper(n >> 2).findOneAndUpdate(filter, update, options);
          numbers.set(id, [...(numbers.get(id) ?? []), count]);
          await helper(n >> 2).updateOne(
            { _id: `other ${id}` },
            { $inc: { count: 1 }, $setOnInsert: update.$setOnInsert },
            { upsert: true },
          );
        }),
      );
      const documents = await stored();
      expect(documents).toHaveLength(rounds * 4);
      for (const { id, count } of documents) {
        expect(sorted(numbers.get(id))).toEqual(range(count).map((n) => n + 1));
      }
    });

    test('of racing inserts and updates in any period, one gets a unique key', async () => {
      const { helper, stored, duringMaintenance, add, rotator } = await startSeries(server, link, [
        UNIQUE_KEY,
      ]);
      await add(8);
      await rotator.rotate({ force: true });
      await rotator.refile();
      await add(8, undefined, 8);
      const RACES = {
        inserts: (n, key) => helper(n).insertOne({ key, time: timeOf(n) }),
        ids: (n, key) => helper(n).insertMany([{ _id: key, time: timeOf(n) }]),
        updates: (n, key) => helper(n >> 2).updateOne({ _id: n }, { $set: { key } }),
        both: (n, key) => RACES[n % 3 ? 'updates' : 'inserts'](n, key),
      };
      const keys = [];
      await duringMaintenance(async (round) => {
        for (const [kind, race] of Object.entries(RACES)) {
          const key = `${kind} ${round}`;
          const winners = (await each(16, (n) => wins(race(n, key)))).filter(Boolean);
          const holders = await helper(0).countDocuments({ $or: [{ key }, { _id: key }] });
          expect([key, winners.length, holders]).toEqual([key, 1, 1]);
        }
        keys.push(`inserts ${round}`, `ids ${round}`);
        // By now an earlier key may be anywhere, or on its way.
        expect(await wins(RACES.inserts(round, keys[0]))).toBe(false);
        expect(await wins(RACES.ids(round, keys[1]))).toBe(false);
      });
      const held = (await stored()).map(({ _id, key }) => key ?? String(_id));
      expect(new Set(held).size).toBe(held.length);
      expect(held).toEqual(expect.arrayContaining(keys));
    });

    test('a key has one holder, though updateMany races for it', async () => {
      const { helper, duringMaintenance, add, rotator } = await startSeries(server, link, [
        UNIQUE_KEY,
      ]);
      await add(4);
      await rotator.refile();
      await duringMaintenance(async (key) => {
        const write = (_id) => helper(_id).updateMany({ _id }, { $set: { key } });
        const winners = (await each(4, (_id) => wins(write(_id)))).filter(Boolean);
        expect([winners.length, await helper(0).countDocuments({ key })]).toEqual([1, 1]);
      });
    });

    test('an update that loses a race for a key takes no other write with it', async () => {
      const { helper, stored, duringMaintenance, add, rotator } = await startSeries(server, link, [
        UNIQUE_KEY,
      ]);
      await add(4, () => ({ count: 0 }));
      await rotator.refile();
      const counts = [0, 0, 0, 0];
      const stop = loop(() =>
        each(4, async (_id) => {
          await helper(_id).updateOne({ _id }, { $inc: { count: 1 } });
          counts[_id]++;
        }),
      );
      await duringMaintenance((key) =>
        each(4, async (_id) => {
          const update = _id % 2 ? [{ $set: { key } }] : { $set: { key }, $inc: { count: 1 } };
          if ((await wins(helper(_id).updateOne({ _id }, update))) && _id % 2 === 0) counts[_id]++;
        }),
      );
      expect((await stop()).errors).toEqual([]);
      expect((await stored()).toSorted((a, b) => a._id - b._id).map(({ count }) => count)).toEqual(
        counts,
      );
    });

    test('a queue gives each job to one worker, in order, and is empty only when it is', async () => {
      const { helper, stored, duringMaintenance, add } = await startSeries(server, link);
      const claims = [];
      const rounds = await duringMaintenance(async (round) => {
        await add(24, (n) => ({ state: 'new', priority: (n * 7) % 24 }), round * 24);
        const sort = round % 2 ? { time: 1, priority: 1 } : { priority: 1 };
        await each(4, async (worker) => {
          const claim = () =>
            helper(worker).findOneAndUpdate(
              { state: 'new' },
              { $set: { state: 'taken' }, $push: { workers: worker } },
              { sort },
            );
          const places = [];
          for (let job; (job = await claim());) {
            claims.push([job._id, [worker]]);
            places.push((sort.time ? job.time.getTime() : 0) + job.priority);
          }
          expect(places).toEqual(sorted(places));
          expect(await helper(worker).countDocuments({ state: 'new' })).toBe(0);
        });
      });
      expect(claims).toHaveLength(rounds * 24);
      expect(new Map((await stored()).map(({ _id, workers }) => [_id, workers]))).toEqual(
        new Map(claims),
      );
    });

    test('a compare-and-set succeeds once', async () => {
      const { helper, stored, duringMaintenance, add } = await startSeries(server, link);
      await add(8, () => ({ version: 0 }));
      const rounds = await duringMaintenance((version) =>
        each(8, async (_id) => {
          const filter = { _id, version };
          const next = { time: timeOf(_id), rejected: _id === 2, version: version + 1 };
          const matched = await Promise.all([
            helper(0)
              .updateOne(filter, { $inc: { version: 1 } })
              .then(({ matchedCount }) => matchedCount),
            helper(1)
              .replaceOne(filter, next)
              .then(({ matchedCount }) => matchedCount),
            helper(1)
              .findOneAndUpdate(filter, { $inc: { version: 1 } })
              .then((found) => (found ? 1 : 0)),
          ]);
          expect(sorted(matched)).toEqual([0, 0, 1]);
        }),
      );
      expect((await stored()).map(({ version }) => version)).toEqual(Array(8).fill(rounds));
    });

    test('a document is deleted once, and never comes back', async () => {
      const { helper, stored, duringMaintenance, add, rotator } = await startSeries(server, link);
      await add(2000);
      const rounds = await duringMaintenance((round) =>
        each(8, async (n) => {
          const filter = { _id: round * 8 + n };
          const deleted = await Promise.all([
            helper(0)
              .deleteOne(filter)
              .then(({ deletedCount }) => deletedCount),
            helper(1)
              .findOneAndDelete(filter)
              .then((found) => (found ? 1 : 0)),
          ]);
          expect(sorted(deleted)).toEqual([0, filter._id < 2000 ? 1 : 0]);
          expect(await helper(n).findOne(filter)).toBeNull();
        }),
      );
      await rotator.refile();
      expect(sorted((await stored()).map(({ _id }) => _id))).toEqual(range(2000).slice(rounds * 8));
    });
  },
);

describe('a write whose reply is lost', () => {
  const update = { $inc: { count: 1 } };
  const time = timeOf(0);
  // Each raises the total of `count` by one, and would do so again if it were repeated.
  const WRITES = [
    ['insertOne', [{ _id: 'new', key: 1, time, count: 1 }], { insertedId: 'new' }],
    ['updateOne', [{ count: 0 }, update], { modifiedCount: 1 }],
    ['updateOne', [{ _id: 8 }, { ...update, $set: { key: 1 } }], { modifiedCount: 1 }],
    ['updateOne', [{ key: 1 }, update, { upsert: true }], { upsertedCount: 1 }],
    [
      'replaceOne',
      [
        { count: 0, time },
        { time, count: 1 },
      ],
      { modifiedCount: 1 },
    ],
    ['bulkWrite', [[{ updateOne: { filter: { _id: 8 }, update } }]], { modifiedCount: 1 }],
    ['findOneAndUpdate', [{ count: 0 }, update, { sort: { _id: -1 } }], { _id: 11, count: 0 }],
    ['findOneAndDelete', [{ count: -1 }], { count: -1 }],
    ['deleteOne', [{ count: -1 }], { deletedCount: 1 }],
  ];

  test.each(repetitions(WRITES.slice(0, 3), WRITES))(
    'is applied once, though a rotation and a refile come before its retry: %s %j',
    async (method, args, result) => {
      const { db, stored, add, rotator } = await startSeries(REPLICA_SET, 'direct', [UNIQUE_KEY]);
      await add(16, (n) => ({ count: n % 8 < 4 ? 0 : -1 }));
      const relay = await startRelay();
      afterTest(() => relay.stop());
      const unlucky = connect(db.uri, {
        ...relay.clientOptions,
        monitorCommands: true,
        minHeartbeatFrequencyMS: 10,
      });
      // The server closes the connection as soon as it has stored a retryable write.
      const loseReplies = (mode) =>
        db.admin().command({ configureFailPoint: 'onPrimaryTransactionalWrite', mode });
      afterTest(() => loseReplies('off'));
      let maintenance;
      const names = new Map();
      unlucky.client.on('commandStarted', ({ requestId, command, commandName }) =>
        names.set(requestId, command[commandName]),
      );
      unlucky.client.on('commandFailed', ({ requestId, failure }) => {
        if (
          maintenance ||
          failure.name !== 'MongoNetworkError' ||
          /^mongo_rotate/.test(names.get(requestId))
        )
          return;
        relay.roundTripMs = 600;
        maintenance = loseReplies('off')
          .then(() => rotator.rotate({ force: true }))
          .then(() => rotator.refile())
          .finally(() => (relay.roundTripMs = 0));
      });
      await loseReplies('alwaysOn');
      expect(await rotatingCollection(unlucky, 'events')[method](...args)).toMatchObject(result);
      expect(await maintenance).toBeDefined();
      expect((await stored()).reduce((sum, { count }) => sum + count, 0)).toBe(-7);
    },
  );
});
