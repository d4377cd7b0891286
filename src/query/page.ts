import { MinKey, type Document } from 'mongodb';
import type { TimeField } from '../calendar/time-field.js';
import { RotateError } from '../errors.js';
import type { FindSpec } from './find-spec.js';
import { find } from './find.js';
import { unsupported } from './options.js';
import { readToken, writeToken } from './page-token.js';
import { isFindOnly, isInclusion } from './projection.js';
import type { Query } from './query.js';
import { both } from './targets.js';
import { TimeOrder } from './time-order.js';
import { aggregateUnionWhole } from './union-read.js';

export interface Page<T> {
  documents: T[];
  /** Pass it as `after` to get the next page. Absent on the last one. */
  next?: string;
}

const KEYS = '__mongoRotateKeys';
const ABOVE_DATES = [
  'timestamp',
  'regex',
  'dbPointer',
  'javascript',
  'javascriptWithScope',
  'maxKey',
];

interface SortKey {
  /** Where the pipeline has the key. */
  path: string;
  direction: 1 | -1;
  /** Absent for `_id`, which is its own key. */
  expression?: Document;
}

/** What a field sorts as: an array as its least or greatest element, and no value as null. */
function sortKey(field: string, direction: 1 | -1, position: number): SortKey {
  if (field === '_id') return { path: field, direction };
  const value = `$${field}`;
  const element = { $first: { $sortArray: { input: value, sortBy: direction } } };
  // Inside a document, `$sort` compares a value just as `$gt` does.
  const key = { $cond: [{ $isArray: value }, element, { $ifNull: [value, null] }] };
  // An empty array sorts between MinKey and null.
  const expression = { $cond: [{ $eq: [value, []] }, { key: new MinKey(), empty: true }, { key }] };
  return { path: `${KEYS}.k${position}`, direction, expression };
}

function isAfter([first, ...others]: SortKey[], [value, ...values]: unknown[]): Document {
  const operands = [`$${first!.path}`, { $literal: value }];
  const beyond = { [first!.direction === 1 ? '$gt' : '$lt']: operands };
  return others.length === 0
    ? beyond
    : { $or: [beyond, { $and: [{ $eq: operands }, isAfter(others, values)] }] };
}

/** A time by which the page is sure to be full, found through the index. It keeps the sort small. */
async function farEdge(
  query: Query,
  filter: Document,
  order: TimeOrder,
  size: number,
  from?: Date,
): Promise<Date | undefined> {
  const { time, direction } = order;
  const beyond = from ? { [time.path]: { [direction === 1 ? '$gt' : '$lt']: from } } : {};
  const probe = {
    filter: both(filter, beyond),
    sort: new Map([[time.path, direction]]),
    projection: { [time.path]: 1 },
    skip: size,
    limit: 1,
  };
  let edge: unknown;
  for await (const [document] of find(query, probe, false))
    edge = document ? time.valueIn(document) : edge;
  return time.instantOf(edge) === undefined ? undefined : (edge as Date);
}

/** Conditions that an index and the fences can use, and one that trims them to exactly the edge. */
async function timeWindow(
  query: Query,
  spec: FindSpec,
  time: TimeField,
  key: SortKey,
  last?: unknown[],
): Promise<{ near: Document; far?: Document[] }> {
  const order = new TimeOrder(time, key.direction);
  const lastTime: unknown = (last?.[0] as Document | undefined)?.key;
  const from = time.instantOf(lastTime) === undefined ? undefined : (lastTime as Date);
  if (last && !from) return { near: {} };
  const near = from ? order.from(from) : {};
  const edge = await farEdge(query, spec.filter, order, spec.limit, from);
  if (!edge) return { near };
  const reach =
    key.direction === 1
      ? { $expr: { $lte: [`$${time.path}`, edge] } }
      : { $or: [{ [time.path]: { $gte: edge } }, { [time.path]: { $type: ABOVE_DATES } }] };
  return { near, far: [reach, { $expr: { $not: isAfter([key], [{ key: edge }]) } }] };
}

/** Keyset pagination. The token holds sort values, not a place, so no rotation can spoil it. */
export async function page(
  query: Query,
  spec: FindSpec,
  after?: string | null,
): Promise<Page<Document>> {
  const { filter, projection, limit } = spec;
  const { time } = await query.source.shape();
  const sort = new Map(spec.sort.size > 0 ? spec.sort : [[time.path, -1]]);
  if (!sort.has('_id')) sort.set('_id', [...sort.values()].at(-1)!);
  if (
    [...sort].some(([field, direction]) => typeof direction !== 'number' || field.startsWith('$'))
  ) {
    throw new RotateError(
      'USAGE',
      'A page can be sorted only by fields. Use find() with skip and limit.',
    );
  }
  if (isFindOnly(projection))
    throw unsupported(
      'A page with $slice, $elemMatch, $meta or .$',
      'Use aggregation expressions.',
    );

  const keys = [...sort].map(([field, direction], position) =>
    sortKey(field, direction as 1 | -1, position),
  );
  const identity = { series: query.source.name, filter, sort, collation: query.options.collation };
  const last =
    after === undefined || after === null ? undefined : readToken(identity, after, keys.length);
  const computed = keys
    .filter(({ expression }) => expression)
    .map(({ path, expression }) => [path, expression]);

  const fetch = (window: Document, trim: Document = {}): Promise<Document[]> =>
    aggregateUnionWhole(query, [
      { $match: both(filter, window) },
      ...(computed.length > 0 ? [{ $set: Object.fromEntries(computed) }] : []),
      { $match: both(trim, last ? { $expr: isAfter(keys, last) } : {}) },
      { $sort: new Map(keys.map(({ path, direction }) => [path, direction])) },
      { $limit: limit + 1 },
      { $set: { [KEYS]: keys.map(({ path }) => `$${path}`) } },
      ...(projection
        ? [{ $project: isInclusion(projection) ? { ...projection, [KEYS]: 1 } : projection }]
        : []),
    ]);

  const leadsWithTime = [...sort.keys()][0] === time.path && !time.isId;
  const { near, far } = leadsWithTime
    ? await timeWindow(query, spec, time, keys[0]!, last)
    : { near: {} };
  let found = far ? await fetch(both(near, far[0]!), far[1]) : [];
  // Documents may have been deleted since the edge was found.
  if (found.length <= limit) found = await fetch(near);

  const documents = found.slice(0, limit);
  const next = found.length > limit ? writeToken(identity, documents.at(-1)![KEYS]) : undefined;
  for (const document of documents) delete document[KEYS];
  return next ? { documents, next } : { documents };
}
