import { rotatingCollection } from 'mongo-rotate';
import { union } from '../dist/mongo/union.js';
import { hostName, HOSTS } from '../scripts/access-events.js';
import { compression } from './compression.js';
import { OURS, race, timed } from './measure.js';

const DAY = 86_400_000;
const ONE = 'one collection';
const UNION = '$unionWith';
const SERIES = 'time series';

/** What a careful user writes: only the periods in range, with the filter and any limit in each branch. */
function handWritten({ db, members }, filter, inEach, after) {
  const { $gte = -Infinity, $lt = Infinity } = filter.time ?? {};
  const needed = members.filter(({ start, end }) => start < $lt && end > $gte);
  const { name, stages } = union(
    needed.map((member) => ({ name: member.name, stages: [{ $match: filter }, ...inEach] })),
  );
  return db.collection(name).aggregate([...stages, ...after]);
}

/** `ask` takes anything with the driver's methods; `digest` makes the answers comparable. */
function contenders(data, events, { ask, viaUnion, digest = (answer) => answer }) {
  const run = (work) => (round) =>
    timed(() => work(round)).then(({ ms, answer }) => ({ ms, answer: digest(answer) }));
  return {
    [OURS]: run((round) => ask(events, round)),
    [ONE]: run((round) => ask(data.one, round)),
    [UNION]: run(viaUnion),
    [SERIES]: run((round) => ask(data.timeSeries, round)),
  };
}

const ids = (documents) => documents.map(({ _id }) => String(_id)).sort();

function finding(data, filterFor, window = {}) {
  const stages = window.sort ? [{ $sort: window.sort }, { $limit: window.limit }] : [];
  return {
    ask: (collection, round) => collection.find(filterFor(round), window).toArray(),
    viaUnion: (round) => handWritten(data, filterFor(round), stages, stages).toArray(),
    digest: ids,
  };
}

function counting(data, filter) {
  const total = [{ $group: { _id: null, n: { $sum: '$n' } } }];
  return {
    ask: (collection) => collection.countDocuments(filter),
    viaUnion: async () => (await handWritten(data, filter, [{ $count: 'n' }], total).next()).n,
  };
}

function reporting(data, filter, stages) {
  return {
    ask: (collection) => collection.aggregate([{ $match: filter }, ...stages]).toArray(),
    viaUnion: () => handWritten(data, filter, [], stages).toArray(),
  };
}

async function checksum(cursor) {
  let sum = 0;
  for await (const { response_size } of cursor) sum = (sum * 31 + response_size) % 1_000_003;
  return sum;
}

export async function* reads(data) {
  const { db, members, each } = data;
  const events = rotatingCollection(db, 'events');
  const cached = rotatingCollection(db, 'events', { appendOnly: true });
  const first = members[0].start;
  const days = Math.floor((members.at(-1).end - first) / DAY);
  const host = (round) => hostName((round * 37) % HOSTS);
  const span = (from, to) => ({
    time: {
      $gte: new Date(first + Math.floor(from * days) * DAY),
      $lt: new Date(first + Math.floor(to * days) * DAY),
    },
  });
  const dayOf = (round) => ({
    time: {
      $gte: new Date(first + ((round * 53) % days) * DAY),
      $lt: new Date(first + (((round * 53) % days) + 1) * DAY),
    },
  });
  const closed = { time: { $lt: new Date(members.at(-1).start) } };
  const topPaths = [
    { $group: { _id: '$path', n: { $sum: 1 } } },
    { $sort: { n: -1, _id: 1 } },
    { $limit: 10 },
  ];
  const byStatus = [
    { $group: { _id: '$status', n: { $sum: 1 }, mean: { $avg: '$response_size' } } },
    { $sort: { _id: 1 } },
  ];
  const streamed = span(0.3, 0.3 + 400_000 / (each * members.length));

  const quick = { seconds: 3, warmUp: 100 };
  const slow = each > 100_000 ? { rounds: 3 } : { rounds: 3, seconds: 4, warmUp: 1 };
  const nearOne = { against: [ONE], atLeast: 1 / 1.5 };
  const parallel = { against: [ONE, UNION], atLeast: 1.7 };
  const workloads = [
    [
      'One host, one day',
      finding(data, (round) => ({ host: host(round), ...dayOf(round) })),
      quick,
      nearOne,
    ],
    [
      "One host's latest 100",
      finding(data, (round) => ({ host: host(round) }), { sort: { time: -1 }, limit: 100 }),
      members.length > 12 ? { ...quick, warmUp: 20 } : quick,
      nearOne,
    ],
    [
      'Unindexed filter',
      finding(data, () => ({ response_size: { $gt: 199_900 } })),
      slow,
      parallel,
    ],
    [
      'Count over three quarters of the time',
      counting(data, span(0.12, 0.87)),
      slow,
      parallel,
      'Repeated count, closed periods',
      20,
    ],
    [
      'Top 10 paths',
      reporting(data, {}, topPaths),
      slow,
      parallel,
      'Repeated top 10 paths, live period included',
      2,
    ],
    [
      'Count and mean size by status',
      reporting(data, closed, byStatus),
      slow,
      parallel,
      'Repeated report by status, closed periods',
      20,
    ],
    [
      '400,000 in time order',
      {
        ask: (collection) => checksum(collection.find(streamed).sort({ time: 1 })),
        viaUnion: () => checksum(handWritten(data, streamed, [{ $sort: { time: 1 } }], [])),
      },
      slow,
      { against: [ONE], atLeast: 1 },
    ],
  ];
  for (const [work, workload, rounds, target, repeatedWork, repeatedTarget] of workloads) {
    const racing = contenders(data, events, workload);
    if (repeatedWork) {
      await workload.ask(cached);
      racing.repeated = contenders(data, cached, workload)[OURS];
    }
    const { repeated, ...figures } = await race(racing, rounds);
    yield { work, unit: 'ms', figures, target };
    if (repeatedWork)
      yield {
        work: repeatedWork,
        unit: 'ms',
        figures: { ...figures, [OURS]: repeated },
        target: { atLeast: repeatedTarget },
      };
  }
}

export async function* disk({ db, members, client, seed }) {
  const megabytes = async (name) =>
    (
      await db
        .collection(name)
        .aggregate([{ $collStats: { storageStats: {} } }])
        .next()
    ).storageStats.totalSize /
    2 ** 20;
  const ours = (await Promise.all(members.map(({ name }) => megabytes(name)))).reduce(
    (sum, size) => sum + size,
  );
  yield {
    work: 'Disk, with indexes',
    unit: 'MB',
    figures: {
      [OURS]: ours,
      [ONE]: await megabytes('one'),
      [SERIES]: await megabytes('timeSeries'),
    },
  };
  yield* compression({ client, seed });
}
