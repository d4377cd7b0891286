import type { Binary, Document } from 'mongodb';
import { nearestDouble } from '../../model/numbers.js';
import { sortsAsUtf8 } from '../../model/strings.js';
import { isObjectId, type Rank } from '../../model/time-codec.js';
import { hasCollation } from '../plan/layout.js';
import type { FindSpec } from '../plan/options.js';
import { keyedProjection } from '../plan/projection.js';
import { both } from '../plan/targets.js';
import type { TimeOrder } from '../plan/time-order.js';
import { readAll } from '../run/execute.js';
import type { Query } from '../run/query.js';
import type { Position } from './page-token.js';

/** How many documents are read beyond a page, to reach the end of the ties that it ends in. */
const SPARE = 8;
const UUID_SUBTYPE = 4;

export type PageByTime =
  /** `values` are those of the last document, if there are more. */
  | { documents: Document[]; values?: unknown[] }
  /** The server must do it. The page is full by the time `edge`, if that is known. */
  | { edge?: unknown };

interface Row {
  document: Document;
  rank: Rank;
  id: unknown;
}

/** For the ids that are decoded exactly: their type, and a key in the server's order within it. */
function idKey(id: unknown): { type: string; key: string | number } | undefined {
  if (isObjectId(id)) return { type: 'objectId', key: id.toHexString() };
  if (sortsAsUtf8(id)) return { type: 'string', key: id };
  const { _bsontype: type, sub_type: subtype } = (id ?? {}) as Document;
  if (type === 'Binary' && subtype === UUID_SUBTYPE && (id as Binary).length() === 16)
    return { type: 'uuid', key: (id as Binary).toString('hex') };
  const number = type === 'Decimal128' ? undefined : nearestDouble(id);
  return Number.isSafeInteger(number) ? { type: 'number', key: number! } : undefined;
}

/** Rows with one time, in the order of their ids. Undefined if only the server can tell it. */
function byId(ties: Row[], direction: 1 | -1, isCollated: boolean): Row[] | undefined {
  if (ties.length === 1) return ties;
  const type = idKey(ties[0]!.id)?.type;
  if (!type || (isCollated && type === 'string')) return undefined;
  const keyed = ties.map((row) => ({ row, ...idKey(row.id) }));
  if (keyed.some((one) => one.type !== type)) return undefined;
  if (new Set(keyed.map(({ key }) => key)).size < ties.length) return undefined;
  return keyed.sort((a, b) => (a.key! < b.key! ? -direction : direction)).map(({ row }) => row);
}

/** Matches what comes after the position, and nothing with a time that does not. */
function after(
  order: TimeOrder,
  idDirection: 1 | -1,
  { values, exact }: Position,
): Document | undefined {
  const { time } = order;
  const rank = time.rankOf(time.path === '_id' ? values[0] : (values[0] as Document).key);
  if (!order.isTime(rank)) return undefined;
  const isLater = { $ne: [`$${time.path}`, { $literal: time.valueAt(rank) }] };
  const hasLaterId = { [idDirection === 1 ? '$gt' : '$lt']: ['$_id', { $literal: exact.at(-1) }] };
  return { ...order.from(rank), $expr: { $or: [isLater, hasLaterId] } };
}

/** A page by time and `_id` from one find in time order, whose ties the client sorts. */
export async function pageByTime(
  query: Query,
  { filter, projection, limit }: FindSpec,
  order: TimeOrder,
  idDirection: 1 | -1,
  last?: Position,
): Promise<PageByTime> {
  const { time, direction } = order;
  const rest = last ? after(order, idDirection, last) : {};
  if (!rest) return {};
  const keys = keyedProjection(projection, time);
  const found = await readAll(query, {
    kind: 'find',
    filter: both(filter, rest),
    sort: new Map([[time.path, direction]]),
    projection: keys.projection,
    skip: 0,
    limit: limit + SPARE,
    buffered: true,
  });
  const isCollated = hasCollation(query.options, query.layout!);
  if (isCollated && time.isText) return {};

  const runs: Row[][] = [];
  for (const [position, document] of found.entries()) {
    const rank = time.rankOf(keys.timeOf(document));
    if (!order.isTime(rank)) return {};
    const row = { document, rank, id: keys.idOf(document) };
    if (rank === runs.at(-1)?.[0]!.rank) runs.at(-1)!.push(row);
    else if (position < limit) runs.push([row]);
    else break;
  }
  const hasMore = found.length > limit;
  const unsure = { edge: hasMore ? keys.timeOf(found[limit]!) : undefined };
  const sorted = runs.map((ties) => byId(ties, idDirection, isCollated));
  if (sorted.includes(undefined)) return unsure;
  const rows = (sorted as Row[][]).flat();
  const end = rows[limit - 1];
  if (hasMore && (rows.length === limit + SPARE || !idKey(end!.id))) return unsure;

  const documents = rows.slice(0, limit).map(({ document }) => document);
  if (keys.strip) documents.forEach(keys.strip);
  if (!hasMore) return { documents };
  const values = time.path === '_id' ? [end!.id] : [{ key: time.valueAt(end!.rank) }, end!.id];
  return { documents, values };
}
