import { BSON } from 'mongodb';
import { deepStrictEqual, equal } from 'node:assert/strict';
import { inspect } from 'node:util';
import { timeCodec } from '../../src/model/time-codec.js';

const exact = (value) => BSON.EJSON.stringify(value, { relaxed: false });

/** Numbers each document by its group of ties. Only between groups do both tie-breaks agree on what came before. */
async function tieGroups(plain, filter, sort, collation) {
  const [up, down] = await Promise.all(
    [1, -1].map((n) =>
      plain.find(filter, { sort: { ...sort, n }, collation, projection: { n: 1 } }).toArray(),
    ),
  );
  const groups = new Map();
  const unmatched = new Set();
  let group = 0;
  for (const [position, { n }] of up.entries()) {
    groups.set(Number(n), group);
    for (const seen of [n, down[position].n].map(Number))
      if (!unmatched.delete(seen)) unmatched.add(seen);
    if (unmatched.size === 0) group++;
  }
  return groups;
}

/** Any order of ties is right, so each place must have a document of the right group, and none twice. */
async function expectSameFind(
  plain,
  { recurringIds },
  found,
  { filter, sort = {}, skip = 0, limit = 0, projection = undefined, collation },
) {
  // One collection cannot hold an id twice, so the plain one has the series' ids in `id`.
  if (recurringIds) {
    sort = Object.fromEntries(
      Object.entries(sort).map(([key, way]) => [key === '_id' ? 'id' : key, way]),
    );
    found = found.map((document) =>
      '_id' in document ? { ...document, _id: document.n } : document,
    );
  }
  const groups = await tieGroups(plain, filter, sort, collation);
  const documents = new Map(
    (await plain.find(filter, { projection, collation }).toArray()).map((document) => [
      Number(document.n),
      document,
    ]),
  );
  deepStrictEqual(
    found.map(({ n }) => groups.get(Number(n))),
    [...groups.values()].slice(skip, limit ? skip + limit : undefined),
  );
  equal(new Set(found.map(({ n }) => Number(n))).size, found.length);
  equal(exact(found), exact(found.map(({ n }) => documents.get(Number(n)))));
}

async function drain(cursor, streams) {
  if (!streams) return cursor.toArray();
  const all = [];
  for await (const document of cursor) all.push(document);
  return all;
}

const CHECKS = {
  async find(series, plain, make, query) {
    Object.assign(query, make.pick({}, make.window()), {
      sort: make.pick(undefined, make.sort(), make.sort(), make.sort()),
      projection: make.projection(),
    });
    const { filter, ...options } = query;
    await expectSameFind(
      plain,
      make,
      await drain(
        series.find(filter, { ...options, batchSize: make.pick(undefined, 7) }),
        make.pick(true, false),
      ),
      query,
    );
  },
  async byKey(series, plain, make, query) {
    const { _id, k } = await plain.findOne({}, { skip: make.below(100) });
    const ids = [_id, { $in: [_id, make.below(400)] }, new BSON.ObjectId('6'.repeat(24))];
    const byId = make.recurringIds ? [] : ids.map((one) => ({ _id: one }));
    const key = make.pick(...byId, ...byId, { k }, { k: 9 });
    Object.assign(query, {
      filter: make.pick(key, key, { ...query.filter, ...key }),
      limit: make.pick(1, 1, 0),
      projection: make.projection(),
    });
    const { filter, ...options } = query;
    await expectSameFind(plain, make, await series.find(filter, options).toArray(), query);
  },
  async count(series, plain, make, query) {
    const { skip, limit } = make.pick({}, make.window());
    const { filter, ...options } = Object.assign(query, skip && { skip }, limit && { limit });
    equal(
      await series.countDocuments(filter, options),
      Number(await plain.countDocuments(filter, options)),
    );
  },
  async aggregate(series, plain, make, query) {
    query.pipeline = [{ $match: query.filter }, ...make.pick(make.stages, make.summary)()];
    const options = { collation: query.collation, promoteValues: false, useBigInt64: false };
    const found = await drain(series.aggregate(query.pipeline, options), make.pick(true, false));
    const onPlain = query.pipeline.map((stage) =>
      stage.$lookup?.from === 'events' ? { $lookup: { ...stage.$lookup, from: 'plain' } } : stage,
    );
    if (make.recurringIds)
      onPlain.splice(1, 0, { $replaceWith: { $mergeObjects: ['$$ROOT', { _id: '$id' }] } });
    const expected = await plain.aggregate(onPlain, options).toArray();
    // The server itself gives a count as either kind of integer, depending on its plan.
    equal(
      exact(found).replaceAll('$numberLong', '$numberInt'),
      exact(expected).replaceAll('$numberLong', '$numberInt'),
    );
  },
  async distinct(series, plain, make, query) {
    const key = (query.key = make.pick(
      'word',
      'list',
      'size',
      'mixed',
      'mixed',
      'items',
      'items.x',
    ));
    const [found, expected] = await Promise.all(
      [series, plain].map((collection) =>
        collection.distinct(key, query.filter, { collation: query.collation }),
      ),
    );
    // Of values that are equal, such as "a" and "A" under a collation, or 0.5 as a double and as a
    // decimal, either may stand for both. All others must have their exact type.
    const isCollated = query.collation ?? (await plain.options()).collation;
    const canonical = (values) =>
      values
        .map((value) =>
          exact(value)
            .replace(/Decimal(":"\d\.5)/, 'Double$1')
            .replace(/.*"9007199254740992(\.0)?".*/, '2^53'),
        )
        .map((text) => (isCollated ? text.toLowerCase() : text))
        .sort();
    deepStrictEqual(canonical(found), canonical(expected));
  },
  async skip(series, plain, make, query) {
    const { filter, ...options } = Object.assign(query, {
      sort: { [make.timeField]: make.pick(1, -1) },
      skip: 8 + make.below(200),
      limit: make.pick(0, 3, 20),
      projection: make.projection(),
    });
    // A skip is deep if it is longer than a batch.
    const found = await series.find(filter, { ...options, batchSize: 7 }).toArray();
    await expectSameFind(plain, make, found, query);
  },
  timePage: (series, plain, make, query) =>
    CHECKS.page(series, plain, make, query, { [make.timeField]: make.pick(1, -1) }),
  async page(series, plain, make, query, sort = make.sort()) {
    const { filter, ...options } = Object.assign(query, {
      sort,
      projection: make.pick(undefined, undefined, { n: 1, _id: 0 }, { mixed: 0 }),
    });
    const limit = make.pick(13, 50, 120);
    const found = [];
    let after;
    do {
      const { documents, next } = await series.page(filter, { ...options, limit, after });
      if (next) equal(documents.length, limit);
      found.push(...documents);
      after = next;
    } while (after);
    await expectSameFind(plain, make, found, query);
  },
};

/** The server fails some `$or` filters on an index that holds arrays, also when asked directly. */
async function isServerFault(series, db, { filter, collation }, { message }) {
  if (!message.includes('multikey paths cannot use an index')) return false;
  const { collections } = await series.find().explain();
  const answers = await Promise.allSettled(
    collections.map(({ name }) => db.collection(name).countDocuments(filter, { collation })),
  );
  return answers.some(({ status }) => status === 'rejected');
}

const KINDS = Object.entries({
  find: 5,
  byKey: 2,
  count: 2,
  aggregate: 4,
  distinct: 1,
  page: 1,
}).flatMap(([kind, weight]) => Array(weight).fill(kind));

/** Asks the series and one plain collection the same generated questions. Returns how many had a match. */
export async function compareQueries(series, plain, make, count) {
  let withMatches = 0;
  // The fast paths for time order get a few more, as chance seldom leads to them.
  for (let done = 0; done < count + Math.floor(count / 8); done++) {
    const kind = done < count ? make.pick(...KINDS) : make.pick('skip', 'skip', 'timePage');
    const query = { filter: make.filter(), collation: make.collation() };
    await CHECKS[kind](series, plain, make, query).catch(async (error) => {
      if (await isServerFault(series, plain.db, query, error)) return;
      throw new Error(`${kind} ${inspect(query, { depth: 9 })}\n${error.message.slice(0, 1500)}`, {
        cause: error,
      });
    });
    if (await plain.findOne(query.filter)) withMatches++;
  }
  return withMatches;
}

const HOMES = {
  month: ['202512', '202601', '202602', '202603', '202605', '202605-p2', '202606', '202607'],
  week: ['2025W50', '2026W02', '2026W10', '2026W10-p2'],
};

/** Scatters documents over hand-made months, a tenth in the wrong one, or at random over a few weeks. */
export async function scatter(db, make, timeField, options = {}, period = 'month') {
  const documents = Array.from({ length: 300 }, (_, n) => make.document(n));
  const [empty, ...keys] = HOMES[period];
  const homes = keys.map((key) => `events-${key}`).concat('events');
  const index = timeField === '_id' ? [] : [{ key: { [timeField]: 1 } }];
  for (const name of [...homes, `events-${empty}`, 'plain']) {
    // The judge is never clustered or capped, so it shares none of the server's shortcuts for those.
    const { collation } = options;
    const collection = await db.createCollection(
      name,
      name === 'plain' ? { ...(collation && { collation }) } : options,
    );
    // With no index, the plain collection is the judge of what the indexes should have said.
    if (name !== 'plain') await collection.createIndexes([...index, { key: { k: 1 } }]);
  }
  const homeOf = (document) => {
    const time =
      timeField === '_id' ? document._id.getTimestamp() : (document.time ?? document.meta?.at);
    const iso = new Date(timeCodec('time', make.timeFormat).instantOf(time)).toJSON();
    const own = iso && `events-${iso.slice(0, 7).replace('-', '')}`;
    return homes.includes(own) && make.random() < 0.9 ? own : make.pick(...homes);
  };
  const taken = new Set();
  const placed = documents.map((document) => {
    let home = homeOf(document);
    while (taken.has(`${home} ${document._id}`)) home = make.pick(...homes);
    taken.add(`${home} ${document._id}`);
    return [home, document];
  });
  for (const name of homes)
    await db
      .collection(name)
      .insertMany(placed.filter(([home]) => home === name).map(([, document]) => document));
  await db
    .collection('plain')
    .insertMany(
      documents.map((document) =>
        make.recurringIds ? { ...document, _id: document.n } : document,
      ),
    );
  await db
    .collection('labels')
    .insertMany([0, 1, 2].map((_id) => ({ _id, label: `label ${_id}` })));
  return db.collection('plain');
}
