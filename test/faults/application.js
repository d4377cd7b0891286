import { rotatingCollection } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { DAY } from './clock.js';
import { startEdits } from './edits.js';

const INSERTERS = 5;

/** Majority writers, and readers that hold each answer against what was acknowledged before it. */
export function startApplication({ uri, members, clock, windowDays, pick }) {
  const client = new MongoClient(uri, { w: 'majority' });
  const events = rotatingCollection(client.db(), 'events');
  const tally = {
    attempted: [],
    acknowledged: [],
    writeErrors: [],
    writes: {},
    reads: 0,
    readErrors: [],
    wrong: [],
    edits: [],
    wrongWrites: [],
  };
  let isRunning = true;

  const live = client.db().collection('events');
  const upsert = ({ n, time }) => [{ n }, { $set: { time } }, { upsert: true }];
  const WRITES = {
    insert: (document) => live.insertOne(document),
    upsert: (document) => live.updateOne(...upsert(document)),
    findOneAndUpdate: (document) => live.findOneAndUpdate(...upsert(document)),
    transaction: (document) =>
      client.withSession((session) =>
        session.withTransaction(async () => {
          await live.insertOne(document, { session });
          await sleep(10);
        }),
      ),
  };
  const failed = (kind) => (error) => tally.writeErrors.push(Object.assign(error, { kind }));

  async function ensureIndex() {
    for (; isRunning; await sleep(20))
      await live.createIndex({ time: 1 }).catch(failed('createIndex'));
  }

  function newDocument() {
    // One event in twenty is a day or two late, which gives the refile work.
    const time = new Date(clock() - pick([...Array(38).fill(0), 1, 2]) * DAY);
    tally.attempted.push({ n: tally.attempted.length, time });
    return tally.attempted.at(-1);
  }

  async function write(kind) {
    for (; isRunning; await sleep(60)) {
      const document = newDocument();
      await WRITES[kind](document).then(() => {
        tally.acknowledged.push(document);
        tally.writes[kind] = (tally.writes[kind] ?? 0) + 1;
      }, failed(kind));
    }
  }

  const numbers = async (cursor) => {
    const found = [];
    for await (const { n } of cursor) found.push(n);
    return found;
  };
  const READS = {
    unsorted: (filter, options) => numbers(events.find(filter, options)),
    'in time order': (filter, options) =>
      numbers(events.find(filter, options).sort({ time: pick([1, -1]) })),
    'in another order': (filter, options) => numbers(events.find(filter, options).sort({ n: 1 })),
    grouped: async (filter, options) =>
      (
        await events
          .aggregate([{ $match: filter }, { $group: { _id: '$n', copies: { $sum: 1 } } }], options)
          .toArray()
      ).flatMap(({ _id, copies }) => Array(copies).fill(_id)),
  };

  /** Whether every member has all that was acknowledged so far. Through mongos, a read waits for that. */
  async function isReplicated() {
    if (!members) return true;
    const writeConcern = { w: members, wtimeoutMS: 300 };
    const marks = client.db('marks').collection('marks');
    return marks.insertOne({}, { writeConcern }).then(
      () => true,
      () => false,
    );
  }

  async function read() {
    for (; isRunning; await sleep(150)) {
      const from = new Date(clock() - 5 * DAY);
      const expected = tally.acknowledged.slice(-3000).filter(({ time }) => time >= from);
      const [kind, ask] = pick(Object.entries(READS));
      const readPreference = pick(['primary', 'primary', 'secondaryPreferred']);
      // A secondary that lags may rightly miss documents, as it would in one collection.
      const mustBeWhole = readPreference === 'primary' || (await isReplicated());
      const found = await ask({ time: { $gte: from } }, { batchSize: 50, readPreference }).catch(
        (error) => void tally.readErrors.push(error),
      );
      // A read that outlasted the window may rightly have lost its oldest documents.
      if (!found || clock() - from > (windowDays - 1) * DAY) continue;
      tally.reads++;
      const distinct = new Set(found);
      const missing = mustBeWhole ? expected.filter(({ n }) => !distinct.has(n)).length : 0;
      if (missing > 0 || distinct.size < found.length)
        tally.wrong.push({ kind, readPreference, missing, doubled: found.length - distinct.size });
    }
  }

  const loops = [
    read(),
    ensureIndex(),
    ...startEdits({
      events,
      tally,
      newDocument,
      isRecent: ({ time }) => clock() - time < (windowDays - 1) * DAY,
      isRunning: () => isRunning,
      pick,
      failed,
    }),
    ...[...Array(INSERTERS - 1).fill('insert'), ...Object.keys(WRITES)].map(write),
  ];
  return async function stop() {
    isRunning = false;
    await Promise.all(loops);
    await client.close();
    return tally;
  };
}
