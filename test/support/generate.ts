import { Binary, Decimal128, Double, Long, MaxKey, MinKey, ObjectId, Timestamp } from 'mongodb';
import { seededRandom } from '../../scripts/access-events.js';
import { summaries } from './generate-summaries.js';

const DAY = 86_400_000;
const START = Date.UTC(2026, 0);
const SELF = 'events';
const WORDS = ['a', 'A', 'b', 'B', 'é', 'z', '10', '9', ''];

/** Documents and queries that are meant to find the corners, the same for the same seed. */
export function generator(
  seed,
  { timeField = 'time', timeFormat = 'date', oddTimes = true, recurringIds = false } = {},
) {
  const random = seededRandom(seed);
  const below = (limit) => Math.floor(random() * limit);
  const pick = (...items) => items[below(items.length)];
  const oneOf = (...makers) => pick(...makers)();
  const some = (most, make) => Array.from({ length: 1 + below(most) }, make);

  // Coarse, so that there are ties; and often on, or a millisecond from, a month's boundary.
  const date = () =>
    new Date(
      pick(
        START + below(45) * 5 * DAY,
        START + below(45) * 5 * DAY,
        Date.UTC(2026, below(9)) + pick(-1, 0, 1),
      ),
    );
  const asNumber = (ms, unit) => {
    const text = (fraction) =>
      new Decimal128(`${ms}${fraction}E-${fraction.length + (unit === 1 ? 0 : 3)}`);
    const whole = Math.floor(ms / unit);
    const plain = [
      ms / unit,
      (ms + 0.999) / unit,
      whole,
      Long.fromNumber(whole),
      new Double(whole),
    ];
    return oddTimes && random() < 0.1 ? pick(text(''), text('9'.repeat(18))) : pick(...plain);
  };
  const asText = (iso) =>
    pick(
      iso,
      iso,
      iso.slice(0, 10),
      iso.slice(0, 19).replace('T', ' '),
      iso.slice(0, 19) + pick('Z', '+09:00', '-05:00', '.5Z', '.25Z'),
    );
  const inFormat = {
    date: (value) => value,
    millis: (value) => asNumber(+value, 1),
    seconds: (value) => asNumber(+value, 1000),
    iso: (value) => asText(value.toISOString()),
  }[timeFormat];
  const stamp = () => inFormat(date());
  /** What has the format's type and is no time, or has another format's. */
  const nearMiss = () =>
    timeFormat === 'iso'
      ? pick(
          '2026-03',
          '2026',
          '2026-02-30',
          '2026-3-1',
          '2026/03/01',
          '03/01/2026',
          '',
          '2026-03-01T😀',
          '2026-03-01T\uff5e',
          date(),
          NaN,
        )
      : pick(
          NaN,
          Infinity,
          -Infinity,
          0,
          -1,
          date() / 1000,
          +date(),
          date() * 1000,
          `${+date()}`,
          date(),
        );
  const sometimesAmiss = (make, share) => () =>
    timeFormat !== 'date' && oddTimes && random() < share ? nearMiss() : make();
  const objectId = (n = pick(0, below(400))) =>
    new ObjectId(Math.floor(date() / 1000).toString(16) + n.toString(16).padStart(16, '0'));
  const number = () =>
    pick(
      below(5),
      new Double(below(5) + 0.5),
      Long.fromString(`900719925474099${below(5)}`),
      2 ** 53,
      new Decimal128(`${below(5)}.5`),
      NaN,
    );
  const scalar = () =>
    oneOf(
      number,
      number,
      () => pick(...WORDS),
      date,
      () =>
        pick(
          null,
          true,
          { x: below(2) },
          new Binary(Buffer.of(below(3))),
          new MinKey(),
          new MaxKey(),
        ),
    );
  const mixed = () =>
    oneOf(
      scalar,
      scalar,
      scalar,
      () => some(3, scalar),
      () => pick([], undefined),
    );
  const oddTime = () =>
    pick(
      '2026-03-01',
      'a',
      5,
      [stamp(), stamp()],
      [stamp(), 'a'],
      [null, stamp()],
      new Timestamp({ t: 1, i: 1 }),
      true,
    );
  const time = () =>
    random() < 0.92
      ? sometimesAmiss(stamp, 0.05)()
      : oddTimes && random() < 0.6
        ? oddTime()
        : pick(null, undefined, inFormat(new Date(0)), inFormat(new Date(Date.UTC(2050, 0))));

  // Four documents share each id, as 1 and 1.0 do. Ids like "a3" and "A3" tie under a collation.
  const recurringId = (n) =>
    n % 16 < 8 ? pick(n >> 2, new Double(n >> 2)) : `${n % 16 < 12 ? 'a' : 'A'}${n >> 4}`;
  let previous;

  function document(n) {
    const timed =
      timeField === '_id'
        ? { _id: objectId(n) }
        : {
            _id: n,
            ...(timeField === 'time' ? { time: time() } : { meta: { at: time(), other: n } }),
          };
    const all = {
      ...timed,
      n,
      word: pick(...WORDS),
      k: below(4),
      size: pick(below(1000), below(1000), Long.fromNumber(2 ** 40), null),
      fraction: random(),
      mixed: mixed(),
      list: some(3, () => below(5)),
      items: pick(
        { x: below(5) },
        some(3, () => pick({ x: below(5) }, { x: [below(5), below(5)] }, {})),
      ),
    };
    if (recurringIds) {
      all._id = all.id = recurringId(n);
      if (n % 4 > 0 && random() < 0.5) all.time = previous.time;
      previous = all;
    }
    if (all.meta && all.meta.at === undefined) delete all.meta.at;
    return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
  }

  const moment = timeField === '_id' ? objectId : sometimesAmiss(stamp, 0.15);
  const comparison = () => pick('$gt', '$gte', '$lt', '$lte', '$eq', '$ne');
  const condition = () =>
    oneOf(
      () => ({ $gte: moment(), $lt: moment() }),
      () => ({ [comparison()]: moment() }),
      () => ({ [pick('$gt', '$gte', '$lt', '$lte')]: moment() }),
      () => ({
        [pick('$in', '$nin')]: some(4, () => pick(moment(), moment(), moment(), null, 'a')),
      }),
      () => ({ $not: { [comparison()]: moment() } }),
      () =>
        pick(
          { $exists: random() < 0.5 },
          {
            $type: pick(
              timeFormat.endsWith('s') ? pick('number', 'long') : 'date',
              'string',
              'array',
              'objectId',
            ),
          },
          null,
          moment(),
          // On a clustered collection, the server itself finds no `_id` above MinKey.
          { $gt: timeField === '_id' ? new ObjectId('0'.repeat(24)) : new MinKey() },
        ),
    );
  const expression = () =>
    oneOf(
      () => ({ [comparison()]: pick([`$${timeField}`, moment()], [moment(), `$${timeField}`]) }),
      () => ({ [comparison()]: [`$${timeField}`, moment()] }),
      () => ({
        [pick('$and', '$or')]: [
          { $gte: [`$${timeField}`, moment()] },
          pick({ $lt: [`$${timeField}`, moment()] }, { $eq: ['$k', 1] }),
        ],
      }),
      () => ({ $not: [{ [comparison()]: [`$${timeField}`, moment()] }] }),
    );
  const filter = (depth = 2) =>
    oneOf(
      () => ({ [timeField]: condition() }),
      () => ({ [timeField]: condition(), k: { $ne: below(4) } }),
      () => ({ $expr: expression() }),
      () => pick({}, { word: pick(...WORDS) }, { mixed: { $gte: number() } }, { list: below(5) }),
      () =>
        depth === 0
          ? {}
          : { [pick('$or', '$or', '$and', '$nor')]: some(2, () => filter(depth - 1)) },
    );

  const direction = () => pick(1, -1);
  const sort = () =>
    pick(
      { [timeField]: direction() },
      { [timeField]: direction() },
      { mixed: direction() },
      { word: direction(), [timeField]: direction() },
      { [timeField]: direction(), k: direction() },
      { _id: direction() },
      pick({ k: direction(), _id: direction() }, { _id: direction(), word: direction() }),
      { [pick('list', 'size', 'gone', 'items.x', 'list.1')]: direction() },
    );
  // Each keeps `n`, by which the tests know a document.
  const projection = () =>
    pick(
      undefined,
      undefined,
      { n: 1 },
      { n: 1, _id: 0, word: 1 },
      { [timeField]: 0 },
      { _id: 0, meta: 0, mixed: 0 },
      { n: 1, time: '$k' },
      { list: { $slice: 1 }, _id: 0 },
      { n: 1, list: { $elemMatch: { $gt: 2 } } },
    );
  const window = () => ({
    skip: pick(0, 0, below(5), below(150)),
    limit: pick(0, 1, 1 + below(20), 1 + below(200)),
  });
  const collation = () =>
    pick(
      undefined,
      undefined,
      undefined,
      { locale: 'en', strength: 1 },
      { locale: 'en', numericOrdering: true },
    );

  // Each gives its rows in one order. Groups are named by numbers, as "a" may stand for "A".
  const byId = { $sort: { _id: 1 } };
  const stages = () =>
    pick(
      [
        {
          $group: {
            _id: '$k',
            count: { $count: {} },
            sum: { $sum: '$size' },
            mean: { $avg: '$size' },
            low: { $min: '$fraction' },
            high: { $max: '$size' },
          },
        },
        byId,
      ],
      [
        { $group: { _id: '$word', first: { $min: '$n' }, count: { $sum: 1 } } },
        { $unset: '_id' },
        { $sort: { first: 1 } },
      ],
      [
        {
          $group: {
            _id: { k: '$k', gone: '$gone' },
            mean: { $avg: '$fraction' },
            none: { $avg: '$gone' },
          },
        },
        byId,
      ],
      [{ $unwind: '$list' }, { $sortByCount: '$list' }, byId],
      [{ $count: 'total' }],
      [
        { $sort: { n: direction() } },
        { $skip: below(20) },
        { $limit: 1 + below(50) },
        { $group: { _id: '$k', all: { $push: '$n' } } },
        byId,
      ],
      [
        {
          $facet: { total: [{ $count: 'n' }], top: [{ $sort: { size: -1, n: 1 } }, { $limit: 3 }] },
        },
      ],
      [{ $bucket: { groupBy: '$n', boundaries: [0, 100, 200], default: 'rest' } }],
      [
        {
          $setWindowFields: {
            partitionBy: '$k',
            sortBy: { n: 1 },
            output: { running: { $sum: '$n', window: { documents: ['unbounded', 0] } } },
          },
        },
        { $sort: { n: 1 } },
        { $limit: 20 },
      ],
      [
        { $sort: { n: 1 } },
        { $limit: 5 },
        { $lookup: { from: 'labels', localField: 'k', foreignField: '_id', as: 'label' } },
      ],
      [
        { $group: { _id: '$k' } },
        { $lookup: { from: 'labels', localField: '_id', foreignField: '_id', as: 'label' } },
        byId,
      ],
      [
        { $set: { twice: { $multiply: ['$n', 2] } } },
        { $match: { twice: { $gt: 100 } } },
        { $sort: { twice: -1 } },
        { $limit: 7 },
      ],
      [
        { $sort: { n: 1 } },
        { $limit: 3 },
        {
          $lookup: {
            from: SELF,
            localField: pick('list', 'items.x', 'k'),
            foreignField: 'n',
            as: 'same',
          },
        },
        { $project: { _id: 0, same: { $sortArray: { input: '$same.n', sortBy: 1 } } } },
      ],
      [{ $sort: { n: -1 } }, { $limit: 9 }, { $project: { word: 1 } }],
    );

  return {
    timeField,
    timeFormat,
    recurringIds,
    random,
    below,
    pick,
    document,
    filter,
    sort,
    projection,
    window,
    collation,
    stages,
    summary: summaries({ below, pick, oneOf, some }, timeField),
  };
}
