// Reports on the closed periods of the orders: the first time, and repeated with `appendOnly`.
import { rotatingCollection } from 'mongo-rotate';
import { union } from '../dist/mongo/union.js';
import { OURS, race, timed } from './measure.js';
import { ONE, ordersOf } from './orders.js';

const UNION = '$unionWith';
const byId = { $sort: { _id: 1 } };
const dearest = { amount: -1, key: 1 };
const top10 = [{ $sort: dearest }, { $limit: 10 }];
const group = (_id, fields) => [{ $group: { _id, ...fields } }, byId];
const byTenant = (value) => group('$tenant', { value });
const revenue = { orders: { $sum: 1 }, revenue: { $sum: '$amount' } };

/** `inEach` is what a careful user repeats in each branch of a union. */
export const REPORTS = [
  {
    work: 'Top 10 by amount, as a find',
    ask: (collection, filter) => collection.find(filter).sort(dearest).limit(10),
    stages: top10,
    inEach: top10,
  },
  {
    work: 'Top 10 by amount, as a pipeline',
    stages: [...top10, { $set: { lines: { $size: '$items' } } }],
    inEach: top10,
  },
  { work: 'Sum of doubles by tenant', stages: byTenant({ $sum: '$amount' }) },
  { work: 'Sum of decimals by tenant', stages: byTenant({ $sum: '$price' }) },
  {
    work: '$addToSet by tenant',
    stages: [
      ...byTenant({ $addToSet: '$state' }),
      { $set: { value: { $sortArray: { input: '$value', sortBy: 1 } } } },
    ],
  },
  { work: '$top by tenant', stages: byTenant({ $top: { sortBy: dearest, output: '$key' } }) },
  {
    work: '$bottom by tenant',
    stages: byTenant({ $bottom: { sortBy: { time: 1 }, output: '$state' } }),
  },
  {
    work: '$topN by state',
    stages: group('$state', { keys: { $topN: { n: 5, sortBy: dearest, output: '$key' } } }),
  },
  {
    work: '$first by tenant, after a sort',
    stages: [{ $sort: dearest }, ...byTenant({ $first: '$key' })],
  },
  {
    work: '$bucket by amount',
    stages: [{ $bucket: { groupBy: '$amount', boundaries: [0, 10, 50, 100, 500, 1000, 5000] } }],
  },
  {
    work: '$facet of a count, a grouping and a top 10',
    stages: [
      { $facet: { total: [{ $count: 'n' }], states: group('$state', revenue), dearest: top10 } },
    ],
  },
  {
    work: 'Orders and revenue per day',
    stages: group({ $dateTrunc: { date: '$time', unit: 'day' } }, revenue),
  },
];

/** A sum of doubles may differ in its last bits. The amounts are whole cents. */
function digest(answer) {
  return JSON.stringify(answer, (_, value) =>
    typeof value === 'number' ? value.toFixed(4) : value,
  );
}

function run(open) {
  return async () => {
    const { ms, answer } = await timed(() => open().toArray());
    return { ms, answer: digest(answer) };
  };
}

export async function* reports(context, chosen = REPORTS) {
  const { db, members } = await ordersOf(context);
  const events = rotatingCollection(db, 'events');
  const stored = rotatingCollection(db, 'events', { appendOnly: true });
  const closed = { time: { $lt: new Date(members.at(-1).start) } };
  const against = [ONE, UNION];

  for (const { work, stages, inEach = [], ...report } of chosen) {
    const { ask = (collection, $match) => collection.aggregate([{ $match }, ...stages]) } = report;
    // A careful user names the closed periods, and so needs no filter.
    const all = union(members.slice(0, -1).map(({ name }) => ({ name, stages: inEach })));
    const contenders = {
      [OURS]: run(() => ask(events, closed)),
      [ONE]: run(() => ask(db.collection('one'), closed)),
      [UNION]: run(() => db.collection(all.name).aggregate([...all.stages, ...stages])),
      repeated: run(() => ask(stored, closed)),
    };
    await contenders.repeated();
    const { repeated, ...figures } = await race(contenders, { rounds: 3 });
    yield { work, unit: 'ms', figures, target: { against, atLeast: 1.7 } };
    yield {
      work: `${work}, repeated`,
      unit: 'ms',
      figures: { ...figures, [OURS]: repeated },
      target: { against, atLeast: 10 },
    };
  }
}
