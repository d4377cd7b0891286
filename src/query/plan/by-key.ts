import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { includes } from '../../model/period.js';
import { timeCodec } from '../../model/time-codec.js';
import type { Member } from '../../series/members.js';
import { bundlesFor, shouldBundle } from './bundles.js';
import { findCommand, LARGEST_BATCH, unionCommand, type Command } from './commands.js';
import { equalities } from './equalities.js';
import type { Layout, PlanContext } from './layout.js';
import { isFindOnly } from './projection.js';
import type {
  ConcatenatePlan,
  FindRequest,
  FirstPlan,
  IndexedFields,
  ReadRequest,
} from './read-plan.js';
import { targetsOf, type Target } from './targets.js';

/*
 * An index answers a read by key at once, so its cost is in the commands. It asks the likeliest
 * collection first, or all of them in a few unions.
 */

const ID_TIME = timeCodec('_id');

/** When a match was probably written, going by the time or the ObjectId that the filter fixes. */
export function likelyInstant({ shape: { time } }: Layout, filter: Document): number | undefined {
  const fixed = new Map(equalities(filter));
  return time.instantOf(fixed.get(time.path)) ?? ID_TIME.instantOf(fixed.get('_id'));
}

/** The newest of `members` whose period has `instant`. Failing that, the last: the live collection. */
export function likeliest(
  { livePeriod }: Layout,
  members: Member[],
  instant?: number,
): Member | undefined {
  const last = members.at(-1);
  if (last?.role === 'live' && livePeriod && includes(livePeriod, instant)) return last;
  const isLikely = (one: Member): boolean =>
    one.role === 'archive' && !one.expiring && includes(one.period, instant);
  return members.findLast(isLikely) ?? last;
}

function isUnordered(request: ReadRequest): request is FindRequest {
  return request.kind === 'find' && request.sort.size + request.skip === 0 && !request.keyedBy;
}

/** Whether it takes the indexes to tell. */
export function mayBeByKey(request: ReadRequest): boolean {
  if (request.kind !== 'count' && !(isUnordered(request) && request.limit === 1)) return false;
  const fixed = new Map(equalities(request.filter));
  return fixed.size > 0 && !fixed.has('_id');
}

/** Whether the filter fixes the first field of an index, and so has few matches in most collections. */
export function leadsIndex(indexes: IndexedFields[] = [], filter: Document): boolean {
  const leading = ['_id', ...indexes.map(({ paths }) => paths[0])];
  return equalities(filter).some(([path]) => leading.includes(path));
}

/** Whether an index finds the first match in a collection, or its absence, without a scan. */
function indexFor(
  indexes: IndexedFields[] = [],
  filter: Document,
): 'unique' | 'prefix' | undefined {
  const fixed = new Map(equalities(filter));
  const areFixed = (paths: string[]): boolean => paths.every((path) => fixed.has(path));
  if (fixed.has('_id') || indexes.some(({ paths, isUnique }) => isUnique && areFixed(paths)))
    return 'unique';
  const isPrefix = ({ paths }: IndexedFields): boolean =>
    paths.length >= fixed.size && areFixed(paths.slice(0, fixed.size));
  return fixed.size > 0 && areFixed(Object.keys(filter)) && indexes.some(isPrefix)
    ? 'prefix'
    : undefined;
}

function inFewCommands(
  context: PlanContext,
  targets: Target[],
  { projection, limit: most }: FindRequest,
): Command[] {
  const limit = most === Infinity ? undefined : most;
  const batchSize = LARGEST_BATCH;
  const limiting = limit ? [{ $limit: limit }] : [];
  // Without a limit before it, the server copies a projection into every branch, which doubles the time.
  const together = projection
    ? [{ $limit: limit ?? Number.MAX_SAFE_INTEGER }, { $project: projection }]
    : limiting;
  return bundlesFor('key', context, targets, {}).map((bundle) =>
    bundle.length > 1
      ? unionCommand(context, bundle, { each: limiting, together, batchSize })
      : findCommand(bundle[0], { projection, limit, batchSize }),
  );
}

/** Undefined unless the request is for one document by key, or for all that have some keys. */
export function planByKey(
  request: ReadRequest,
  context: PlanContext,
): FirstPlan | ConcatenatePlan | undefined {
  const { layout } = context;
  if (!isUnordered(request) || layout.exports?.length) return undefined;
  const { filter, projection, limit, buffered, byKey, triedLikeliest } = request;
  const isFirst = limit === 1;
  if (!isFirst && !(buffered && limit === Infinity)) return undefined;
  const index = indexFor(isFirst ? request.indexed : [], filter);
  const hasIds = isPlainObject(filter._id) && '$in' in filter._id;
  if (!(isFirst ? index : index === 'unique' || byKey || hasIds)) return undefined;

  // With a time, fences leave few collections to ask.
  if (layout.shape.time.path !== '_id' && layout.shape.time.path in filter) return undefined;
  const instant = isFirst && !triedLikeliest ? likelyInstant(layout, filter) : undefined;
  const member = instant === undefined ? undefined : likeliest(layout, layout.members, instant);
  if (member) {
    const commands = [findCommand({ member, filter }, { projection, limit })];
    return { kind: 'first', commands, fallback: { ...request, triedLikeliest: true } };
  }

  const targets = targetsOf(layout, filter);
  const fits = shouldBundle(context, targets, { filter, projection }, 0);
  if (targets.length < layout.members.length || !fits || isFindOnly(projection)) return undefined;
  // A unique key is likeliest to be recent. Any other match is the oldest, as on one collection.
  const ordered = byKey || (isFirst && index === 'unique') ? targets.reverse() : targets;
  const commands = inFewCommands(context, ordered, request);
  return isFirst
    ? { kind: 'first', commands, asksAll: true }
    : { kind: 'concatenate', commands, buffered: true, asksAll: true };
}
