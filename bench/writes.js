import { rotatingPlugin } from 'mongo-rotate/mongoose';
import mongoose from 'mongoose9';
import { OURS } from './measure.js';
import {
  collectionsIn,
  KEYED_INDEXES,
  links,
  loadOrders,
  ONE,
  raceCalls,
  shareForWrites,
  TIMED_INDEXES,
  within,
} from './orders.js';

const AT_ONCE = 50;

function viaMongoose(connection) {
  const schema = new mongoose.Schema({ time: Date, key: String, changes: Number });
  return {
    [OURS]: connection.model('Event', schema.clone().plugin(rotatingPlugin), 'events'),
    [ONE]: connection.model('One', schema, 'one'),
  };
}

export async function* writes(context) {
  const share = shareForWrites(context);
  const bare = await loadOrders(context, 'writes', TIMED_INDEXES, share);
  const keyed = await loadOrders(context, 'keyedWrites', KEYED_INDEXES, share);
  const byId = (n) => [{ _id: bare.sample(n)._id }, { $inc: { changes: 1 } }];
  const updates = {
    updateOne: async (collection, n) => (await collection.updateOne(...byId(n))).modifiedCount,
    findOneAndUpdate: async (collection, n) => (await collection.findOneAndUpdate(...byId(n))).key,
  };

  async function* rows(suffix, unchecked, checked, warmUp) {
    const insert = async (collection, n) =>
      void (await collection.insertOne({ time: new Date(), key: `${n}${suffix}`, changes: 0 }));
    const withKey = keyed.members.length <= 12 ? within(3) : undefined;
    for (const [work, collections, write, atOnce, target] of [
      ['insertOne', unchecked, insert, 1, within(1.5)],
      ['insertOne with a unique key', checked, insert, 1, withKey],
      ...Object.entries(updates).flatMap(([method, write]) => [
        [`${method} by ObjectId`, unchecked, write, 1, within(2)],
        [`${AT_ONCE} ${method} at once`, unchecked, write, AT_ONCE, within(2)],
      ]),
    ]) {
      const rounds = { seconds: 1.5, warmUp: atOnce > 1 ? 5 : warmUp };
      const figures = await raceCalls(collections, write, atOnce, rounds);
      yield { work: work + suffix, unit: 'ms', figures, target };
    }
  }

  const connections = [bare, keyed].map(({ db }) => mongoose.createConnection(context.uriOf(db)));
  try {
    for await (const [suffix, db] of links(context, bare.db)) {
      const both = [db, db.client.db(keyed.db.databaseName)].map((one) => collectionsIn(one));
      yield* rows(suffix, ...both, suffix ? 5 : 200);
    }
    yield* rows(', Mongoose', ...connections.map(viaMongoose), 200);
  } finally {
    await Promise.all(connections.map((connection) => connection.close()));
    await Promise.all([bare, keyed].map(({ db }) => db.dropDatabase()));
  }
}
