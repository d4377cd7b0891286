import { createRotator, rotatingCollection } from 'mongo-rotate';
import { rotatingPlugin } from 'mongo-rotate/mongoose';
import { ObjectId } from 'mongodb';
import mongoose from 'mongoose9';
import { OURS, race, timed } from './measure.js';

const ONE = 'one collection';
const PERIODS = 12;
const AT_ONCE = 50;
const MOST_EACH = 20_000;

/** A series that ends in this month, as new ids must, and the same documents in one collection. */
async function load(db, each, indexes) {
  const now = new Date();
  const ids = [];
  for (let age = PERIODS - 1; age >= 0; age--) {
    const [start, next] = [0, 1].map((n) =>
      Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - age + n),
    );
    const month = new Date(start).toISOString().slice(0, 7).replace('-', '');
    const documents = Array.from({ length: each }, (_, position) => {
      const time = new Date(start + ((Math.min(next, now) - start) * position) / each);
      return {
        _id: new ObjectId(ObjectId.generate(Math.floor(time / 1000))),
        time,
        key: `${month}-${position}`,
        n: 0,
      };
    });
    for (const name of [age === 0 ? 'events' : `events-${month}`, 'one']) {
      await db.collection(name).createIndexes(indexes);
      await db.collection(name).insertMany(documents);
    }
    for (const { _id } of documents) ids.push(_id);
  }
  await createRotator(db, { collections: { events: { indexes } } }).runOnce();
  return ids;
}

function viaDriver(db) {
  return { [OURS]: rotatingCollection(db, 'events'), [ONE]: db.collection('one') };
}

function viaMongoose(connection) {
  const schema = new mongoose.Schema({ time: Date, key: String, n: Number });
  return {
    [OURS]: connection.model('Event', schema.clone().plugin(rotatingPlugin), 'events'),
    [ONE]: connection.model('One', schema, 'one'),
  };
}

/** Each round makes `atOnce` calls of `write`, which gets a number that no other call has had. */
async function raceWrites(collections, write, atOnce) {
  const contender = (collection) => (round) =>
    timed(() =>
      Promise.all(Array.from({ length: atOnce }, (_, n) => write(collection, round * atOnce + n))),
    );
  return race(
    { [OURS]: contender(collections[OURS]), [ONE]: contender(collections[ONE]) },
    { seconds: 2, warmUp: atOnce > 1 ? 5 : 200 },
  );
}

export async function* writes({ db: { client }, each, uriOf }) {
  const size = Math.min(each, MOST_EACH);
  const [bare, keyed] = [client.db('writes'), client.db('keyedWrites')];
  const ids = await load(bare, size, [{ key: { time: 1 } }]);
  await load(keyed, size, [{ key: { time: 1 } }, { key: { key: 1 }, unique: true }]);
  const connections = [bare, keyed].map((db) => mongoose.createConnection(uriOf(db)));

  // A prime stride spreads the updates over the periods.
  const byId = (n) => [{ _id: ids[(n * 104_729) % ids.length] }, { $inc: { n: 1 } }];
  const updates = {
    updateOne: async (collection, n) => (await collection.updateOne(...byId(n))).modifiedCount,
    findOneAndUpdate: async (collection, n) => (await collection.findOneAndUpdate(...byId(n))).n,
  };
  try {
    for (const [suffix, [unchecked, checked]] of [
      ['', [bare, keyed].map(viaDriver)],
      [', Mongoose', connections.map(viaMongoose)],
    ]) {
      const insert = async (collection, n) =>
        void (await collection.insertOne({ time: new Date(), key: `${n}${suffix}`, n: 0 }));
      const workloads = [
        ['insertOne', unchecked, insert, 1],
        ['insertOne with a unique key', checked, insert, 1],
        ...Object.entries(updates).flatMap(([method, write]) => [
          [`${method} by ObjectId`, unchecked, write, 1],
          [`${AT_ONCE} ${method} at once`, unchecked, write, AT_ONCE],
        ]),
      ];
      for (const [work, ...workload] of workloads)
        yield { work: work + suffix, unit: 'ms', figures: await raceWrites(...workload) };
    }
  } finally {
    await Promise.all(connections.map((connection) => connection.close()));
    await Promise.all([bare, keyed].map((db) => db.dropDatabase()));
  }
}
