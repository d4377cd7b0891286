import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import { NAMEABLE } from '../../model/period.js';
import type { TimeCodec } from '../../model/time-codec.js';
import { driverOf } from '../../mongo/driver.js';
import { rawFields } from '../../mongo/raw.js';
import { hasCollation } from '../plan/layout.js';
import { unsupported, type FindSpec } from '../plan/options.js';
import { isFindOnly, isInclusion } from '../plan/projection.js';
import { sortValue } from '../plan/sort-key.js';
import { both } from '../plan/targets.js';
import { TimeOrder } from '../plan/time-order.js';
import { readAll } from '../run/execute.js';
import type { Query } from '../run/query.js';
import { pageByTime } from './page-by-time.js';
import { findReturned, fingerprintOf, mayTie } from './page-ties.js';
import { exactValues, readPosition, writeToken } from './page-token.js';

export interface Page<T> {
  documents: T[];
  /** Pass it as `after` to get the next page. Absent on the last one. */
  next?: string;
}

const KEYS = '__mongoRotateKeys';

interface SortKey {
  /** Where the pipeline has the key. */
  path: string;
  direction: 1 | -1;
  /** Absent for `_id`, which is its own key. */
  expression?: Document;
}

function sortKey(field: string, direction: 1 | -1, position: number): SortKey {
  if (field === '_id') return { path: field, direction };
  return { path: `${KEYS}.k${position}`, direction, expression: sortValue(field, direction) };
}

function isAfter(
  [first, ...others]: SortKey[],
  [value, ...values]: unknown[],
  orTied = false,
): Document {
  const operands = [`$${first!.path}`, { $literal: value }];
  const beyond = first!.direction === 1 ? '$gt' : '$lt';
  return others.length === 0
    ? { [orTied ? `${beyond}e` : beyond]: operands }
    : {
        $or: [
          { [beyond]: operands },
          { $and: [{ $eq: operands }, isAfter(others, values, orTied)] },
        ],
      };
}

/** A time by which the page is sure to be full, found through the index. It keeps the sort small. */
async function farEdge(
  query: Query,
  filter: Document,
  order: TimeOrder,
  size: number,
  from?: unknown,
): Promise<unknown> {
  const { time, direction } = order;
  const beyond =
    from === undefined ? {} : { [time.path]: { [direction === 1 ? '$gt' : '$lt']: from } };
  const [document] = await readAll(query, {
    kind: 'find',
    filter: both(filter, beyond),
    sort: new Map([[time.path, direction]]),
    projection: { [time.path]: 1 },
    skip: size,
    limit: 1,
  });
  const edge = document && time.valueIn(document);
  return time.instantOf(edge) === undefined ? undefined : edge;
}

/** Conditions that an index and the fences can use, and one that trims them to exactly the edge. */
async function timeWindow(
  query: Query,
  spec: FindSpec,
  time: TimeCodec,
  key: SortKey,
  last?: unknown[],
  knownEdge?: unknown,
): Promise<{ near: Document; far?: Document[] }> {
  const order = new TimeOrder(time, key.direction);
  const from: unknown = (last?.[0] as Document | undefined)?.key;
  const instant = time.instantOf(from);
  if (last && instant === undefined) return { near: {} };
  const near = last ? order.from(time.rankOf(from) ?? order.firstIn(time.stepAt(instant!))) : {};
  const edge =
    time.instantOf(knownEdge) === undefined
      ? await farEdge(query, spec.filter, order, spec.limit, from)
      : knownEdge;
  if (edge === undefined) return { near };
  const field = `$${time.path}`;
  const upTo = { $lte: [field, edge] };
  // An array sorts as its least element, but compares as above every number and string.
  const arrays = { $gt: [field, time.bound(NAMEABLE.end)] };
  const reach =
    key.direction === 1
      ? { $expr: time.format === 'date' ? upTo : { $or: [upTo, arrays] } }
      : { $or: [{ [time.path]: { $gte: edge } }, { [time.path]: { $type: time.typesAbove } }] };
  return { near, far: [reach, { $expr: { $not: isAfter([key], [{ key: edge }]) } }] };
}

/** What the pipeline says about a document, as raw BSON: its sort `values`, and details for ties. */
function rowOf(document: Document): Buffer {
  return document[KEYS][0] as Buffer;
}

function isSet(document: Document, flag: 'tiesNext' | 'tiesLast'): boolean {
  return rawFields(rowOf(document)).get(flag)!.bytes[0] === 1;
}

/** The stages after the limit. `withTies` adds all that it takes to tell tied documents apart. */
function describe(keys: SortKey[], withTies: boolean, last: unknown[] = []): Document[] {
  const values = keys.map(({ path }) => `$${path}`);
  if (!withTies) return [{ $set: { [KEYS]: [{ values }] } }];
  const next = { [`${KEYS}.next`]: { $shift: { output: values, by: 1 } } };
  const row = {
    values,
    tiesNext: { $eq: [values, `$${KEYS}.next`] },
    tiesLast: { $eq: [values, { $literal: last }] },
    from: `$${KEYS}.from`,
    whole: { $unsetField: { field: KEYS, input: '$$ROOT' } },
  };
  return [
    { $setWindowFields: { sortBy: sortOf(keys), output: next } },
    { $set: { [KEYS]: [row] } },
  ];
}

/** Decodes the document that came within its row. */
function unpack(document: Document, { db, driverOptions }: Query): Document {
  const validation = { utf8: driverOptions.enableUtf8Validation !== false };
  const { whole } = driverOf(db).BSON.deserialize(rowOf(document), {
    ...driverOptions,
    validation,
  });
  return Object.assign(whole as Document, { [KEYS]: document[KEYS] });
}

function sortOf(keys: SortKey[]): Map<string, 1 | -1> {
  return new Map(keys.map(({ path, direction }) => [path, direction]));
}

/** The fingerprints for a token, where a page ends in the middle of some ties. */
function tiesAtEnd(documents: Document[], earlier: Buffer[], time: TimeCodec): Buffer[] {
  const last = documents.at(-1)!;
  if (!isSet(last, 'tiesNext')) return [];
  const fingerprint = (document: Document): Buffer => fingerprintOf(rowOf(document), time);
  if (isSet(last, 'tiesLast')) return [...earlier, ...documents.map(fingerprint)];
  const before = documents.findLastIndex(
    (one) => isSet(one, 'tiesLast') || !isSet(one, 'tiesNext'),
  );
  return documents.slice(before + 1).map(fingerprint);
}

/** Keyset pagination. The token holds sort values, not a place, so no rotation can spoil it. */
export async function page(
  query: Query,
  spec: FindSpec,
  after?: string | null,
): Promise<Page<Document>> {
  const { filter, projection, limit } = spec;
  const { time } = await query.source.shape();
  const sort = new Map<string, unknown>(spec.sort.size > 0 ? spec.sort : [[time.path, -1]]);
  if (!sort.has('_id')) sort.set('_id', [...sort.values()].at(-1));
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
    after === undefined || after === null ? undefined : readPosition(identity, after, keys.length);
  const returned = last?.returned ?? [];
  const leadsWithTime = [...sort.keys()][0] === time.path;
  let edge: unknown;
  if (leadsWithTime && keys.length === (time.path === '_id' ? 1 : 2) && returned.length === 0) {
    const order = new TimeOrder(time, keys[0]!.direction);
    const found = await pageByTime(query, spec, order, keys.at(-1)!.direction, last);
    if ('documents' in found) {
      const { documents, values } = found;
      return values ? { documents, next: writeToken(identity, values) } : { documents };
    }
    ({ edge } = found);
  }
  const computed = keys
    .filter(({ expression }) => expression)
    .map(({ path, expression }) => [path, expression]);

  query.driverOptions.fieldsAsRaw = { [KEYS]: true };

  async function fetch(
    withTies: boolean,
    window: Document,
    trim: Document = {},
  ): Promise<Document[]> {
    // A document that is in its row already is not sent a second time.
    const isInRow = withTies && !projection;
    const shown = isInRow ? { _id: 1 } : projection;
    const pipeline = [
      { $match: both(filter, window) },
      ...(computed.length > 0 ? [{ $set: Object.fromEntries(computed) }] : []),
      { $match: both(trim, last ? { $expr: isAfter(keys, last.exact, returned.length > 0) } : {}) },
      { $sort: sortOf(keys) },
      { $limit: returned.length + limit + 1 },
      ...describe(keys, withTies, last?.exact),
      ...(shown ? [{ $project: isInclusion(shown) ? { ...shown, [KEYS]: 1 } : shown }] : []),
    ];
    const label = withTies ? `${KEYS}.from` : undefined;
    const found = await readAll(query, { kind: 'union', pipeline, label, buffered: true });
    if (!withTies) return found;
    const ties = found.filter((document) => isSet(document, 'tiesLast'));
    const old = findReturned(
      ties.map((document) => fingerprintOf(rowOf(document), time)),
      returned,
    );
    const fresh = found.filter((_, position) => !old.has(position));
    return isInRow ? fresh.map((document) => unpack(document, query)) : fresh;
  }

  const { near, far } =
    leadsWithTime && keys[0]!.expression
      ? await timeWindow(query, spec, time, keys[0]!, last?.values, edge)
      : { near: {} };
  async function fetchPage(withTies: boolean): Promise<Document[]> {
    const found = far ? await fetch(withTies, both(near, far[0]!), far[1]) : [];
    // Documents may have been deleted since the edge was found.
    return found.length > limit ? found : fetch(withTies, near);
  }

  let withTies = returned.length > 0;
  let found = await fetchPage(withTies);
  if (!withTies && found.length > limit) {
    const isCollated = hasCollation(query.options, query.layout!);
    withTies = mayTie(rowOf(found[limit - 1]!), rowOf(found[limit]!), isCollated);
    if (withTies) found = await fetchPage(true);
  }

  const documents = found.slice(0, limit);
  const next =
    found.length > limit &&
    writeToken(
      identity,
      exactValues(rowOf(documents.at(-1)!)),
      withTies ? tiesAtEnd(documents, returned, time) : [],
    );
  for (const document of documents) delete document[KEYS];
  return next ? { documents, next } : { documents };
}
