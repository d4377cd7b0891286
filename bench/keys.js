import { mapConcurrently } from '../dist/query/run/concurrently.js';
import { collectionsIn, links, ordersOf, raceCalls, within } from './orders.js';

const AT_ONCE = 200;
const UNRELATED = 5000;

const keyOf = async (finding) => (await finding)?.key;
const finding = (filterFor) => (collection, n) => keyOf(collection.findOne(filterFor(n)));

export async function* keys(context) {
  const { db, sample, members } = await ordersOf(context);
  const byId = finding((n) => ({ _id: sample(n)._id }));
  const byKey = members.length <= 12 ? within(3) : undefined;
  for await (const [suffix, linked] of links(context, db)) {
    const collections = collectionsIn(linked);
    for (const [work, read, atOnce, target] of [
      ['findOne by ObjectId', byId, 1, within(1.5)],
      [`${AT_ONCE} findOne by ObjectId at once`, byId, AT_ONCE, within(2)],
      ['findOne by unique key', finding((n) => ({ key: sample(n).key })), 1, byKey],
      ['findOne by unique key, no match', finding((n) => ({ key: `none-${n}` })), 1, byKey],
    ]) {
      const rounds = { seconds: 1.5, warmUp: suffix || atOnce > 1 ? 10 : 500 };
      const figures = await raceCalls(collections, read, atOnce, rounds);
      yield { work: work + suffix, unit: 'ms', figures, target };
    }
  }
}

/** Listing a database's collections takes as long as it has them. Making these takes minutes. */
export async function* crowded(context) {
  const { db, sample } = await ordersOf(context);
  const names = Array.from({ length: UNRELATED }, (_, n) => `unrelated${n}`);
  await mapConcurrently(names, (create) => db.command({ create, writeConcern: { w: 1 } }));
  await db.admin().command({ fsync: 1 });
  for (const [work, filterFor] of [
    ['by ObjectId', (n) => ({ _id: sample(n)._id })],
    ['by tenant and time', (n) => ({ tenant: sample(n).tenant, time: sample(n).time })],
  ])
    yield {
      work: `${AT_ONCE} findOne ${work} at once, beside ${UNRELATED.toLocaleString('en-US')} collections`,
      unit: 'ms',
      figures: await raceCalls(collectionsIn(db), finding(filterFor), AT_ONCE),
      target: within(2),
    };
}
