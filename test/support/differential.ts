import { BSON } from 'mongodb';
import { deepStrictEqual, equal } from 'node:assert/strict';
import { inspect } from 'node:util';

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
    groups.set(n, group);
    for (const seen of [n, down[position].n]) if (!unmatched.delete(seen)) unmatched.add(seen);
    if (unmatched.size === 0) group++;
  }
  return groups;
}

/** Any order of ties is right, so each place must have a document of the right group, and none twice. */
async function expectSameFind(
  plain,
  found,
  { filter, sort = {}, skip = 0, limit = 0, projection = undefined, collation },
) {
  const groups = await tieGroups(plain, filter, sort, collation);
  const documents = new Map(
    (await plain.find(filter, { projection, collation }).toArray()).map((document) => [
      document.n,
      document,
    ]),
  );
  deepStrictEqual(
    found.map(({ n }) => groups.get(n)),
    [...groups.values()].slice(skip, limit ? skip + limit : undefined),
  );
  equal(new Set(found.map(({ n }) => n)).size, found.length);
  equal(exact(found), exact(found.map(({ n }) => documents.get(n))));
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
      await drain(
        series.find(filter, { ...options, batchSize: make.pick(undefined, 7) }),
        make.pick(true, false),
      ),
      query,
    );
  },
  async count(series, plain, make, query) {
    const { skip, limit } = make.pick({}, make.window());
    const { filter, ...options } = Object.assign(query, skip && { skip }, limit && { limit });
    equal(
      await series.countDocuments(filter, options),
      await plain.countDocuments(filter, options),
    );
  },
  async aggregate(series, plain, make, query) {
    query.pipeline = [{ $match: query.filter }, ...make.stages()];
    const options = { collation: query.collation, promoteValues: false };
    const found = await drain(series.aggregate(query.pipeline, options), make.pick(true, false));
    const expected = await plain.aggregate(query.pipeline, options).toArray();
    // The server itself gives a count as either kind of integer, depending on its plan.
    equal(
      exact(found).replaceAll('$numberLong', '$numberInt'),
      exact(expected).replaceAll('$numberLong', '$numberInt'),
    );
  },
  async distinct(series, plain, make, query) {
    const key = (query.key = make.pick('word', 'list', 'k'));
    const [found, expected] = await Promise.all(
      [series, plain].map((collection) =>
        collection.distinct(key, query.filter, { collation: query.collation }),
      ),
    );
    const canonical = (values) => values.map((value) => String(value).toLowerCase()).sort();
    deepStrictEqual(canonical(found), canonical(expected));
  },
  async page(series, plain, make, query) {
    const { filter, sort, collation } = Object.assign(query, { sort: make.sort() });
    const limit = make.pick(13, 50, 120);
    const found = [];
    let after;
    do {
      const { documents, next } = await series.page(filter, { sort, limit, after, collation });
      if (next) equal(documents.length, limit);
      found.push(...documents);
      after = next;
    } while (after);
    await expectSameFind(plain, found, query);
  },
};

/** Asks the series and one plain collection the same generated questions. Returns how many had a match. */
export async function compareQueries(series, plain, make, count) {
  let withMatches = 0;
  for (let done = 0; done < count; done++) {
    const kind = make.pick(
      'find',
      'find',
      'find',
      'find',
      'find',
      'count',
      'count',
      'aggregate',
      'aggregate',
      'aggregate',
      'distinct',
      'page',
    );
    const query = { filter: make.filter(), collation: make.collation() };
    await CHECKS[kind](series, plain, make, query).catch((error) => {
      throw new Error(`${kind} ${inspect(query, { depth: 9 })}\n${error.message.slice(0, 1500)}`);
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
    const collection = await db.createCollection(name, options);
    // With no index, the plain collection is the judge of what the indexes should have said.
    if (name !== 'plain') await collection.createIndexes([...index, { key: { k: 1 } }]);
  }
  const homeOf = (document) => {
    const time =
      timeField === '_id' ? document._id.getTimestamp() : (document.time ?? document.meta?.at);
    const own = time instanceof Date && `events-${time.toISOString().slice(0, 7).replace('-', '')}`;
    return homes.includes(own) && make.random() < 0.9 ? own : make.pick(...homes);
  };
  const placed = documents.map((document) => [homeOf(document), document]);
  for (const name of homes)
    await db
      .collection(name)
      .insertMany(placed.filter(([home]) => home === name).map(([, document]) => document));
  await db.collection('plain').insertMany(documents);
  await db
    .collection('labels')
    .insertMany([0, 1, 2].map((_id) => ({ _id, label: `label ${_id}` })));
  return db.collection('plain');
}
