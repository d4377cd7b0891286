// A second data set, unlike the access log: orders, with skewed tenants, a unique key and amounts.
import { createRotator, rotatingCollection } from 'mongo-rotate';
import { Decimal128, MongoClient, ObjectId } from 'mongodb';
import { Calendar } from '../dist/model/period.js';
import { seededRandom } from '../scripts/access-events.js';
import { startRelay } from '../scripts/relay.js';
import { OURS, race, timed } from './measure.js';

export const ONE = 'one collection';
export const TENANTS = 200;
export const TIMED_INDEXES = [{ key: { time: 1 } }, { key: { tenant: 1, time: 1 } }];
export const KEYED_INDEXES = [...TIMED_INDEXES, { key: { key: 1 }, unique: true }];
/** Orders for each event of the access log. */
const SHARE = 0.4;
const BATCH = 10_000;
const STATES = ['paid', 'paid', 'paid', 'shipped', 'shipped', 'refunded', 'cancelled'];
const RELAY_MS = 20;

export const tenantName = (number) => `tenant-${number % TENANTS}`;

export function order(random, time) {
  const below = (limit) => Math.floor(random() * limit);
  const cents = Math.round(100 * Math.exp(2 + 6 * random()));
  return {
    _id: new ObjectId(ObjectId.generate(Math.floor(time / 1000))),
    time,
    tenant: tenantName(Math.floor(TENANTS * random() ** 2)),
    key: [0, 1].map(() => below(2 ** 32).toString(36)).join('-'),
    state: STATES[below(STATES.length)],
    amount: cents / 100,
    price: new Decimal128((cents / 100).toFixed(2)),
    items: Array.from({ length: 1 + below(3) }, () => ({ sku: below(5000), count: 1 + below(4) })),
    changes: 0,
  };
}

/** The series `events`, which ends now, as new ids must, and the same documents in the collection `one`. */
export async function loadOrders({ client, size, seed }, name, indexes, share = SHARE) {
  const { period, periods } = size;
  const each = Math.round(size.each * share);
  const db = client.db(name);
  const calendar = new Calendar(period, 'UTC');
  const random = seededRandom(seed);
  const now = Date.now();
  const members = Array.from({ length: periods }, (_, position) => {
    const range = calendar.shift(calendar.at(now), position + 1 - periods);
    return { ...range, name: position === periods - 1 ? 'events' : `events-${range.key}` };
  });
  const samples = [];
  for (const { name, start, end } of members) {
    const step = (Math.min(end, now) - start) / each;
    for (let first = 0; first < each; first += BATCH) {
      const batch = Array.from({ length: Math.min(BATCH, each - first) }, (_, n) =>
        order(random, new Date(start + step * (first + n))),
      );
      await Promise.all([name, 'one'].map((into) => db.collection(into).insertMany(batch)));
      samples.push(...batch.filter((_, n) => n % 20 === 0));
    }
    await db.collection(name).createIndexes(indexes);
  }
  await db.collection('one').createIndexes(indexes);
  await createRotator(db, { collections: { events: { period, indexes } } }).runOnce();
  await db.admin().command({ fsync: 1 });
  // A prime stride spreads the samples over the periods.
  return { db, members, each, sample: (n) => samples[(n * 104_729) % samples.length] };
}

/** A write to one document does not slow with the size of its series, so 10,000 a period are enough. */
export const shareForWrites = ({ size }) => Math.min(1, 10_000 / size.each);

/** Loaded once a run, for the parts that only read it. */
export function ordersOf(context) {
  return (context.orders ??= loadOrders(context, 'orders', KEYED_INDEXES));
}

export function collectionsIn(db, options) {
  return { [OURS]: rotatingCollection(db, 'events', options), [ONE]: db.collection('one') };
}

/** Gives the database on loopback and then across a relay, each with a suffix for its rows' names. */
export async function* links({ uriOf }, db) {
  yield ['', db];
  const relay = await startRelay(RELAY_MS);
  const client = new MongoClient(uriOf(db), relay.clientOptions);
  try {
    yield [`, ${RELAY_MS} ms away`, client.db()];
  } finally {
    await client.close();
    relay.stop();
  }
}

/** Each round makes `atOnce` calls of `work` on each collection. Every call gets a number of its own. */
export function raceCalls(collections, work, atOnce = 1, rounds = { seconds: 1.5, warmUp: 10 }) {
  const contender = (collection) => (round) =>
    timed(() =>
      Promise.all(Array.from({ length: atOnce }, (_, n) => work(collection, round * atOnce + n))),
    );
  const entries = Object.entries(collections).map(([name, one]) => [name, contender(one)]);
  return race(Object.fromEntries(entries), rounds);
}

/** The target of at most `times` the time of one collection. */
export const within = (times) => ({ against: [ONE], atLeast: 1 / times });
