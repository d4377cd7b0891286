// What the list screens of an application ask, against one indexed collection.
import { OURS } from './measure.js';
import { collectionsIn, links, ordersOf, raceCalls, tenantName, within } from './orders.js';

const DAY = 86_400_000;
const PAGE = 50;
const NEWEST = { time: -1 };

// Either order of documents with one time is right.
const times = (documents) => documents.map(({ time }) => time);

/** One collection has no `page`. An application would ask it for one more than a page, from a time. */
function paging(before) {
  return async (collection, n) => {
    const { time, next } = before[n % before.length];
    if (collection.page)
      return times((await collection.page({}, { limit: PAGE, after: next })).documents);
    const options = { sort: NEWEST, limit: PAGE + 1 };
    const found = await collection.find(time ? { time: { $lt: time } } : {}, options).toArray();
    return times(found.slice(0, PAGE));
  };
}

async function pageEnds(events, count) {
  const ends = [];
  while (ends.length < count) {
    const { documents, next } = await events.page({}, { limit: 997, after: ends.at(-1)?.next });
    ends.push({ time: documents.at(-1).time, next });
  }
  return ends;
}

function oneDay(sample) {
  return async (collection, n) => {
    const { tenant, time } = sample(n);
    const start = time - (time % DAY);
    const day = { $gte: new Date(start), $lt: new Date(start + DAY) };
    return times(await collection.find({ tenant, time: day }).toArray());
  };
}

const latest = async (collection, n) =>
  times(await collection.find({ tenant: tenantName(n) }, { sort: NEWEST, limit: 100 }).toArray());
const latestById = (collection) => collection.find({}, { sort: { _id: -1 }, limit: 20 }).toArray();
const tenants = (collection) => collection.distinct('tenant');

function skipping(skip, sort, filter = {}) {
  return async (collection, n) =>
    times(await collection.find(filter, { sort, skip: skip + (n % 100), limit: PAGE }).toArray());
}

export async function* lists(context) {
  const { db, members, sample } = await ordersOf(context);
  const collections = collectionsIn(db);
  const keyed = members.length > 100 ? 2 : 1.5;
  const rows = [
    ['One tenant, one day', oneDay(sample), keyed],
    ["One tenant's latest 100", latest, keyed],
    ['First page of 50', paging([{}]), 2.5],
    ['A later page of 50', paging(await pageEnds(collections[OURS], 100)), 2.5],
    ['Latest 20 by _id', latestById, 2.5],
    ['Distinct tenants', tenants, 2.5],
    ['Skip 100,000, oldest first', skipping(100_000, { time: 1 }), 1],
    ['Skip 100,000, newest first', skipping(100_000, NEWEST), 1],
    ['Skip 400,000, newest first', skipping(400_000, NEWEST), 1],
    ['Skip 50,000 paid orders', skipping(50_000, NEWEST, { state: 'paid' }), 1],
    ['Skip 10,000, newest first', skipping(10_000, NEWEST), 1],
  ];
  for (const [work, call, most] of rows)
    yield { work, unit: 'ms', figures: await raceCalls(collections, call), target: within(most) };

  for (const [work, call] of rows.slice(0, 3)) {
    const figures = await raceCalls(collections, call, 200, { seconds: 1.5, warmUp: 2 });
    yield { work: `${work}, 200 at once`, unit: 'ms', figures };
  }
  for await (const [where, linked] of links(context, db)) {
    if (linked === db) continue;
    const distant = collectionsIn(linked);
    for (const [work, call] of rows.slice(0, 7)) {
      const figures = await raceCalls(distant, call, 1, { rounds: 9, warmUp: 3 });
      yield { work: `${work}${where}`, unit: 'ms', figures };
    }
  }
}
