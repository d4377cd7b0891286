import { Decimal128, Double, Long, ObjectId } from 'mongodb';
import { seededRandom } from '../../scripts/access-events.js';
import { range } from './values.js';

export const CASELESS = { locale: 'en', strength: 2 };
/** It lets undated and future documents pass, as their collection, the unfiled one, has no validator. */
export const VALIDATOR = { $nor: [{ count: { $lt: 0 }, time: { $lt: new Date('2027-01-01') } }] };
export const UNIQUE_INDEXES = [
  { key: { key: 1 } },
  { key: { slot: 1 }, partialFilterExpression: { active: true } },
  { key: { alias: 1 }, sparse: true },
  { key: { tenant: 1, 'ref.seq': -1 } },
  { key: { email: 1 }, collation: CASELESS },
  { key: { tags: 1 } },
].map((index) => ({ ...index, unique: true }));

/** An ObjectId that the generator chose. Any other was made by a driver or a server. */
export const CHOSEN_ID = /^[0-9a-f]{8}0{8}/;

const MONTHS = [6, 7, 8, 9, 9];
const WORDS = ['a', 'A', 'b', 'B', 'é'];
const SORTED = ['findOneAndUpdate', 'findOneAndReplace', 'findOneAndDelete'];
const IN_BULK = ['insertOne', 'updateOne', 'updateMany', 'replaceOne', 'deleteOne', 'deleteMany'];

const defined = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

/**
 * Calls whose outcome on one collection is determined, the same for the same seed:
 * - a write of one document has one match at most, or a sort with no ties;
 * - a write of many documents cannot fail half way;
 * - a write breaks one rule at most, as the server does not say which of two it would report.
 *
 * Every document has an `n` that no other ever has. `unique` says that UNIQUE_INDEXES exist, and
 * `byId` that a write of one document must name its `_id`, as that is the shard key.
 */
export function writeGenerator(seed, { unique, byId, transactions }) {
  const random = seededRandom(seed);
  const below = (limit) => Math.floor(random() * limit);
  const pick = (...items) => items[below(items.length)];
  const oneOf = (...makers) => pick(...makers)();
  const rarely = (value, odds = 4) => (below(odds) === 0 ? value : undefined);
  const some = (most, make) => range(1 + below(most)).map(() => make());

  let serial = 0;
  /** The documents that are stored, and some that were or are about to be. */
  let known = [];
  let recent = [];
  /** Within a batch, earlier calls may have given a known document's keys to another. */
  let isBatch = false;
  const anyKnown = () => pick(...pick(known, known, known, known, recent));

  const timeIn = (month) =>
    new Date(
      pick(
        Date.UTC(2026, month, 1 + below(19)),
        Date.UTC(2026, month, 1 + below(19)),
        Date.UTC(2026, month),
        Date.UTC(2026, month + 1) - 1,
      ),
    );
  const during = (month) => ({
    time: { $gte: new Date(Date.UTC(2026, month)), $lt: new Date(Date.UTC(2026, month + 1)) },
  });
  const hasChosenId = ({ _id }) =>
    _id !== undefined && (!(_id instanceof ObjectId) || CHOSEN_ID.test(_id.toHexString()));

  /** An ObjectId's timestamp may say nothing true about where its document is. */
  function newId(n) {
    const at = pick(timeIn(pick(...MONTHS)), new Date('2001-01-01'), new Date('2090-01-01'));
    const hex = Math.floor(at / 1000).toString(16) + n.toString(16).padStart(16, '0');
    return pick(n, `id${n}`, { part: n }, new ObjectId(hex), new ObjectId(hex));
  }

  /** Fields that collide with nothing. */
  function newFields(time) {
    const n = ++serial;
    return defined({
      n,
      time,
      key: `key${n}`,
      slot: below(3),
      alias: rarely(n, 2),
      tenant: below(2),
      ref: { seq: n },
      email: `user${n}@example.com`,
      tags: pick([`x${n}`], [`x${n}`, `y${n}`], [`x${n}`, `x${n}`]),
      group: below(4),
      word: pick(...WORDS),
      count: below(3),
      items: some(3, () => ({ size: below(4) })),
    });
  }

  /** Fields that may break one rule, or only look as if they did. Undefined means absent. */
  function riskyFields() {
    const other = anyKnown();
    const alias = Number(other.alias ?? 0);
    return oneOf(
      () => ({ key: pick(other.key, other.key, other.key?.toUpperCase(), null, undefined) }),
      () => ({ active: pick(true, true, false), slot: below(3) }),
      () => ({
        alias: pick(new Double(alias), Long.fromInt(alias), new Decimal128(`${alias}.0`), null),
      }),
      () => ({ tenant: pick(other.tenant, other.tenant, 2), ref: pick(other.ref, other.ref, {}) }),
      () => ({ email: pick(other.email, other.email?.toUpperCase()) }),
      () => {
        const tag = [other.tags].flat().at(-1) ?? 'none';
        return { tags: pick([`z${++serial}`, tag], [`z${++serial}`, tag], tag, [[tag]], []) };
      },
      () => ({ count: -1 }),
    );
  }

  function document({ safe = false } = {}) {
    const odd = pick(undefined, null, new Date('2031-01-01'));
    const fields = newFields(below(12) === 0 ? odd : timeIn(pick(...MONTHS)));
    const _id = byId || below(4) > 0 ? newId(fields.n) : undefined;
    const takenId = (other = anyKnown()) => hasChosenId(other) && { _id: other._id };
    const risk = !safe && below(2) === 0 && oneOf(riskyFields, riskyFields, takenId);
    const made = defined({ _id, ...fields, ...risk });
    recent = [...recent.slice(-5), made];
    return made;
  }

  const broadFilter = () =>
    oneOf(
      () => ({ group: below(4) }),
      () => ({ word: pick(...WORDS), count: { $lte: below(4) } }),
      () => ({ ...during(pick(...MONTHS)), group: { $ne: below(4) } }),
      () => ({ time: { [pick('$lt', '$gte')]: timeIn(pick(...MONTHS)) }, tenant: below(2) }),
      () => ({ $or: [{ 'items.size': below(4), group: 0 }, during(pick(...MONTHS))] }),
      () => ({ $expr: { $eq: ['$group', '$$wanted'] } }),
    );

  /** Matches `target`, or what has its key by now, and nothing else. */
  function filterFor(target) {
    const { _id, n, key, email, tenant, ref } = target;
    const collation = rarely(CASELESS);
    const id = hasChosenId(target) && { filter: { _id } };
    if (byId) return id;
    const keys = [
      key && { filter: { key } },
      email && { filter: { email: email.toUpperCase() }, collation: CASELESS },
      ref?.seq && { filter: { tenant, 'ref.seq': ref.seq }, collation },
    ];
    return pick(
      { filter: { n }, collation },
      ...[id, id, id, ...(unique ? keys : [])].filter(Boolean),
    );
  }

  const sort = () => ({
    ...pick({}, { time: 1 }, { time: -1 }, { word: -1, count: 1 }, { group: 1, time: -1 }),
    n: pick(1, -1),
  });
  const projection = () =>
    pick(undefined, undefined, { n: 1, count: 1, _id: 0 }, { time: 0, items: 0 }, { 'ref.seq': 1 });

  const safeUpdate = () =>
    oneOf(
      () => ({ update: { $inc: { count: 1 } } }),
      () => ({ update: { $set: { word: pick(...WORDS) }, $max: { count: 2 } } }),
      () => ({ update: { $push: { items: { $each: [{ size: below(4) }], $slice: -3 } } } }),
      () => ({ update: [{ $set: { count: { $add: [{ $ifNull: ['$count', 0] }, '$$wanted'] } } }] }),
      () => ({ update: [{ $set: { key: { $concat: ['$key', `-${++serial}`] } } }], rekeys: true }),
      () => ({
        update: { $inc: { 'items.$[small].size': 1 } },
        arrayFilters: [{ 'small.size': { $lt: 2 } }],
        needsItems: true,
      }),
    );

  function riskyUpdate() {
    const entries = Object.entries(riskyFields());
    const [[field, value]] = entries;
    if (value === undefined) return { update: pick({ $unset: { key: '' } }, [{ $unset: 'key' }]) };
    if (field === 'tags' && typeof value === 'string')
      return { update: { [pick('$push', '$addToSet')]: { tags: value } } };
    const literals = entries.map(([name, one]) => [name, { $literal: one }]);
    const $set = Object.fromEntries(entries);
    return { update: pick({ $set }, { $set }, [{ $set: Object.fromEntries(literals) }]) };
  }

  /** Makes the update give a whole document when it inserts. */
  function completed(update, filter, time) {
    const touched = Array.isArray(update) ? [] : Object.values(update).flatMap(Object.keys);
    const equalities = Object.keys(filter).filter((path) => path !== 'n');
    const given = [...touched, ...equalities].map((path) => path.split('.')[0]);
    const fields = newFields(time);
    const missing = Object.entries({ _id: rarely(newId(fields.n), 2), ...fields }).filter(
      ([name, value]) => value !== undefined && !given.includes(name),
    );
    if (!Array.isArray(update)) return { ...update, $setOnInsert: Object.fromEntries(missing) };
    const isNew = { $eq: [{ $type: '$group' }, 'missing'] };
    const start = { $literal: Object.fromEntries(missing.filter(([name]) => name !== '_id')) };
    return [
      { $replaceWith: { $mergeObjects: ['$$ROOT', { $cond: [isNew, start, {}] }] } },
      ...update,
    ];
  }

  /** Which documents a call is for. With `setsTime`, they are all of `month`. */
  function selection(method, { setsTime, upsert }) {
    const isBroad = method.endsWith('Many')
      ? below(4) > 0
      : SORTED.includes(method) && !byId && below(2);
    let month = pick(...MONTHS);
    if (isBroad && !upsert) {
      const filter = setsTime ? { $and: [broadFilter(), during(month)] } : broadFilter();
      if (method === 'deleteMany') filter.n = { $mod: [5, below(5)] };
      const order = SORTED.includes(method) ? sort() : undefined;
      return { filter, month, isBroad, sort: order, collation: rarely(CASELESS) };
    }
    const absent = () => ({ ...newFields(timeIn(month)), _id: newId(serial) });
    let target = below(upsert ? 2 : 8) === 0 ? absent() : anyKnown();
    if (target.time?.getUTCFullYear() === 2026) month = target.time.getUTCMonth();
    else if (setsTime) target = absent();
    const isStale = isBatch || !known.includes(target);
    const { filter, collation } = filterFor(target);
    // An upsert would copy the `n` of a filter, and bring back one that was used before.
    const own = upsert && 'n' in filter ? { n: { $in: [target.n, -1] } } : filter;
    const condition =
      setsTime && isStale ? during(month) : rarely(pick({ count: { $lt: 2 } }, during(month)));
    return {
      filter: { ...own, ...condition },
      month,
      collation,
      mayCollide: upsert && Boolean(condition),
    };
  }

  function write(method) {
    if (method === 'insertOne') return { method, args: [document(), {}] };
    const replaces = /replace/i.test(method);
    const deletes = /delete/i.test(method);
    const upsert = deletes ? undefined : rarely(true, 3);
    const setsTime = replaces || (!deletes && below(6) === 0);
    const { filter, month, isBroad, mayCollide, ...chosen } = selection(method, {
      setsTime,
      upsert,
    });
    const takesRisk = !mayCollide && !(isBroad && method === 'updateMany') && below(2) === 0;
    const options = { ...chosen, upsert, hint: rarely(pick('_id_', { time: 1 }), 8) };
    if (SORTED.includes(method)) {
      options.projection = projection();
      options.includeResultMetadata = rarely(true, 3);
      if (!deletes) options.returnDocument = pick(undefined, 'before', 'after', 'after');
    }
    const call = (...args) => ({
      method,
      args: [...args, defined({ ...options, let: { wanted: below(4) } })],
    });
    if (deletes) return call(filter);
    if (replaces)
      return call(
        filter,
        defined({ ...newFields(timeIn(month)), ...(takesRisk && riskyFields()) }),
      );

    let change = takesRisk ? riskyUpdate() : safeUpdate();
    if (upsert && (change.needsItems || change.rekeys)) change = { update: { $inc: { count: 1 } } };
    let { update } = change;
    options.arrayFilters = change.arrayFilters;
    if (change.needsItems) filter.items = { $type: 'array' };
    if (setsTime) {
      const time = timeIn(month);
      update = Array.isArray(update)
        ? [...update, { $set: { time } }]
        : { ...update, $set: { ...update.$set, time } };
    }
    return call(filter, upsert ? completed(update, filter, timeIn(month)) : update);
  }

  /** Gives a stored document a time of another period, which only some collections allow. */
  function moveInTime() {
    const target = pick(...known);
    const month = pick(...MONTHS.filter((other) => other !== target.time?.getUTCMonth()));
    const { filter, collation } = filterFor(target);
    const time = timeIn(month);
    const [method, change] = pick(
      [pick('updateOne', 'updateMany', 'findOneAndUpdate'), { $set: { time }, $inc: { count: 1 } }],
      ['updateOne', pick([{ $set: { time } }], { $unset: { time: '' } })],
      [pick('replaceOne', 'findOneAndReplace'), newFields(time)],
    );
    return { method, args: [filter, change, defined({ collation })], moves: target.n };
  }

  function batchOf(most, make) {
    const before = isBatch;
    isBatch = true;
    const made = some(most, make);
    isBatch = before;
    return made;
  }

  function bulkModel() {
    const { method, args } = write(pick(...IN_BULK, 'insertOne', 'updateOne'));
    const { let: _variables, ...options } = args.pop();
    if (method === 'insertOne') return { insertOne: { document: args[0] } };
    const [filter, change] = args;
    const named = change && { [method === 'replaceOne' ? 'replacement' : 'update']: change };
    return { [method]: { filter, ...named, ...options } };
  }

  function anyWrite() {
    const ordered = pick({}, { ordered: true }, { ordered: false }, { ordered: false });
    // In a transaction, the driver would go on after an error and report only that it has been aborted.
    const bulkOrder = isBatch ? {} : ordered;
    return oneOf(
      () => write(pick(...IN_BULK)),
      () => write(pick('insertOne', 'updateOne', 'updateOne', 'replaceOne')),
      () => write(pick(...SORTED, 'findOneAndUpdate')),
      () =>
        oneOf(
          () => ({ method: 'insertMany', args: [some(5, document), ordered] }),
          () => ({
            method: 'bulkWrite',
            args: [batchOf(6, bulkModel), { ...bulkOrder, let: { wanted: 1 } }],
          }),
        ),
    );
  }

  function read() {
    const options = defined({ let: { wanted: below(4) }, collation: rarely(CASELESS) });
    const one = filterFor(anyKnown());
    const group = { $group: { _id: '$group', total: { $sum: '$count' } } };
    const anywhere = [
      {
        method: 'findOne',
        args: [one.filter, defined({ collation: one.collation, projection: projection() })],
      },
      { method: 'countDocuments', args: [broadFilter(), options] },
      { method: 'find', args: [broadFilter(), options], isUnordered: true },
    ];
    // These may need a union, which a transaction does not allow.
    const outsideTransactions = [
      {
        method: 'find',
        args: [broadFilter(), { ...options, sort: sort(), skip: below(2), limit: 5 }],
      },
      {
        method: 'aggregate',
        args: [[{ $match: broadFilter() }, group, { $sort: { _id: 1 } }], options],
      },
      { method: 'distinct', args: ['count', during(pick(...MONTHS)), {}], isUnordered: true },
    ];
    return pick(...anywhere, ...(isBatch ? [] : outsideTransactions));
  }

  return {
    pick,
    documents: (count) => range(count).map(() => document({ safe: true })),
    /** The next step, given the documents that are stored. */
    step(stored) {
      known = stored;
      if (stored.length < 12)
        return { method: 'insertMany', args: [range(8).map(() => document({ safe: true })), {}] };
      const kind = below(20);
      if (kind === 0) return moveInTime();
      if (kind <= 2 && transactions) {
        const calls = batchOf(4, () => oneOf(anyWrite, anyWrite, read));
        return { calls, end: pick('commit', 'commit', 'abort') };
      }
      return { ...(kind <= 5 ? read() : anyWrite()), inSession: below(5) === 0 };
    },
  };
}
