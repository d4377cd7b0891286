// The helper's methods that the other parts leave out, against the driver's on one collection.
import { keepLastCollection } from 'mongo-rotate';
import { ObjectId } from 'mongodb';
import { OURS } from './measure.js';
import {
  collectionsIn,
  links,
  loadOrders,
  ONE,
  raceCalls,
  shareForWrites,
  tenantName,
  TIMED_INDEXES,
} from './orders.js';

const AT_ONCE = 200;
const BULK = 1000;
const bump = { $inc: { changes: 1 } };

const many = (length, make) => Array.from({ length }, (_, n) => make(n));
const fresh = () => ({ time: new Date(), tenant: 'new', changes: 0 });
const modified = async (writing) => (await writing).modifiedCount;
const deleted = async (writing) => (await writing).deletedCount;

function reading(sample) {
  const byState = [{ $group: { _id: '$state', n: { $sum: 1 } } }, { $sort: { _id: 1 } }];
  return {
    'countDocuments, one tenant': (orders, n) => orders.countDocuments({ tenant: tenantName(n) }),
    estimatedDocumentCount: (orders) => orders.estimatedDocumentCount(),
    'find by 50 ids': async (orders, n) =>
      (await orders.find({ _id: { $in: many(50, (k) => sample(n + k)._id) } }).toArray()).length,
    'aggregate, one tenant': (orders, n) =>
      orders.aggregate([{ $match: { tenant: tenantName(n) } }, ...byState]).toArray(),
    indexes: async (orders) => (await orders.indexes()).length,
  };
}

function changing(sample) {
  const replacing = (n) => [{ _id: sample(n)._id }, { ...sample(n), changes: n }];
  return {
    'replaceOne by ObjectId': async (orders, n) =>
      (await orders.replaceOne(...replacing(n))).matchedCount,
    'findOneAndReplace by ObjectId': async (orders, n) =>
      (await orders.findOneAndReplace(...replacing(n))).key,
    'Upsert of a new ObjectId': async (orders) =>
      (await orders.updateOne({ _id: new ObjectId() }, { $set: fresh() }, { upsert: true }))
        .upsertedCount,
    'updateMany, one tenant and time': (orders, n) =>
      modified(orders.updateMany({ tenant: sample(n).tenant, time: sample(n).time }, bump)),
    'Transaction of an update and an insert': (orders, n) =>
      orders.db.client.withSession((session) =>
        session.withTransaction(async () => {
          await orders.insertOne(fresh(), { session });
          return modified(orders.updateOne({ _id: sample(n)._id }, bump, { session }));
        }),
      ),
  };
}

/** Every call takes a document that no other has deleted. */
function deleting(ids) {
  const taken = new Map();
  const next = ({ collectionName: name }) => {
    taken.set(name, (taken.get(name) ?? 0) + 1);
    return { _id: ids[(taken.get(name) * 104_729) % ids.length] };
  };
  return {
    'deleteOne by ObjectId': (orders) => deleted(orders.deleteOne(next(orders))),
    'findOneAndDelete by ObjectId': async (orders) =>
      (await orders.findOneAndDelete(next(orders))).key,
    'deleteMany by 2 ids': (orders) =>
      deleted(orders.deleteMany({ $or: many(2, () => next(orders)) })),
  };
}

/** Work that nobody does hundreds of times at once. `ids` are in the order of their times. */
function inBulk(ids) {
  const updating = (some, options) => (orders) => {
    const operations = some.map((_id) => ({ updateOne: { filter: { _id }, update: bump } }));
    return modified(orders.bulkWrite(operations, options));
  };
  const spread = many(BULK, (n) => ids[(n * 104_729) % ids.length]);
  return {
    'insertMany of 1,000': async (orders) =>
      (await orders.insertMany(many(BULK, fresh))).insertedCount,
    async 'writer, 10,000'(orders) {
      if (!orders.writer) {
        for (let batch = 0; batch < 10; batch++) await orders.insertMany(many(BULK, fresh));
        return;
      }
      const writer = orders.writer();
      for (let n = 0; n < 10 * BULK; n++) await writer.write(fresh());
      await writer.close();
    },
    'bulkWrite of 1,000 recent updates': updating(ids.slice(-BULK)),
    'bulkWrite of 1,000 spread updates, unordered': updating(spread, { ordered: false }),
    'bulkWrite of 100 spread updates, ordered': updating(spread.slice(0, 100)),
    'updateMany, one tenant': (orders, n) =>
      modified(orders.updateMany({ tenant: tenantName(100 + n) }, bump)),
    async 'createIndex and dropIndex'(orders) {
      await orders.dropIndex(await orders.createIndex({ state: 1 }));
    },
    async 'watch, until an insert shows'(orders) {
      const stream = orders.watch([], { maxAwaitTimeMS: 1 });
      await stream.tryNext();
      await orders.insertOne(fresh());
      const { operationType } = await stream.next();
      await stream.close();
      return operationType;
    },
  };
}

/** One collection has the same index, and keeps everything. */
async function* keepingLast(db) {
  const plain = db.collection('everything');
  await plain.createIndex({ tenant: 1, time: -1, _id: -1 });
  const latest = (tenant) => plain.find({ tenant }, { sort: { time: -1 }, limit: 100 }).toArray();
  const collections = {
    [OURS]: keepLastCollection(db, 'recent', { by: 'tenant', keep: 100 }),
    [ONE]: { insertOne: (document) => plain.insertOne(document), latest },
  };
  const figures = await raceCalls(collections, async (recent) => {
    await recent.insertOne(fresh());
    return (await recent.latest('new')).length;
  });
  yield { work: 'keepLast: insertOne and latest', unit: 'ms', figures };
}

export async function* methods(context) {
  const { db, sample } = await loadOrders(
    context,
    'methods',
    TIMED_INDEXES,
    shareForWrites(context),
  );
  const ids = await db
    .collection('one')
    .find({}, { sort: { time: 1 }, projection: { _id: 1 } })
    .map(({ _id }) => _id)
    .toArray();
  const few = { rounds: 5, warmUp: 1 };
  // The deletes come last, as the others need their samples.
  const groups = [
    [{ ...reading(sample), ...changing(sample) }, { seconds: 0.7, warmUp: 30 }, AT_ONCE],
    [inBulk(ids), few],
    [deleting(ids), { rounds: 200, warmUp: 30 }, AT_ONCE],
  ];
  for (const [calls, rounds, atOnce] of groups) {
    for await (const [suffix, linked] of links(context, db)) {
      const collections = collectionsIn(linked);
      for (const [work, call] of Object.entries(calls)) {
        const figures = await raceCalls(collections, call, 1, suffix ? few : rounds);
        yield { work: work + suffix, unit: 'ms', figures };
        if (suffix || !atOnce) continue;
        const together = await raceCalls(collections, call, atOnce, { rounds: 3, warmUp: 1 });
        yield { work: `${work}, ${atOnce} at once`, unit: 'ms', figures: together };
      }
    }
  }
  yield* keepingLast(db);
  await db.dropDatabase();
}
