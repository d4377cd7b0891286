import type { Document } from 'mongodb';
import { ALL_TIME, isObjectId } from '../model/time-codec.js';
import { retryOnLayoutChange, tolerate } from '../mongo/errors.js';
import { hasTimeIndex } from '../mongo/indexes.js';
import { DELETION_GRACE_MS } from '../policies/rotate/retention.js';
import { listIndexes } from '../series/definition.js';
import { heldPeriods } from '../series/holds.js';
import type { AnySeries } from '../series/series.js';
import { HISTORY } from '../series/state-backup.js';
import { readState } from '../series/state.js';
import { formatNumber } from '../text.js';
import type { Attention, Job, Plan } from './job.js';

/*
 * Finds documents in the live collection that the policy is not reaching. This runs at every pass,
 * so each query reads a bounded number of documents, whatever the collection's size.
 */

/** The most documents that one query reads. */
const MOST_READ = 5000;
/** This many late documents may wait for the rotation. */
const FEW_LATE = 1000;
const FEW_UNEXPIRED = 100;
const FEW_UNDATED = 10;
const DAY_MS = 86_400_000;

/** Counts matching documents, up to `limit`. The time index serves `filter`, and `among` narrows that. */
type Count = (filter: Document, limit: number, among?: Document) => Promise<number>;

async function findOverdue(
  { db, name, config, calendar, time }: AnySeries,
  { now, cutoff, steps, attention }: Plan,
  count: Count,
): Promise<string | undefined> {
  if (cutoff === undefined) return undefined;
  // With one bound, as an index that has met an array cannot use two.
  const before = (instant: number): Document => ({ [time.path]: { $lt: time.bound(instant) } });
  if (config.policy === 'rotate') {
    const few = Math.min(FEW_LATE, config.refileLimit);
    const held = heldPeriods(calendar, await readState(db, name), now);
    return (await count(
      before(cutoff),
      few + 1,
      time.outside(...held, { start: cutoff, end: ALL_TIME.end }),
    )) > few
      ? `"${name}" has over ${formatNumber(few)} documents past retention, which stay until it is rotated. To delete them now, run "mongo-rotate rotate --force", then "refile" and "prune".`
      : undefined;
  }
  const isUnset =
    steps.some(({ action }) => action === 'expire') ||
    attention.some(({ kind }) => kind === 'paused');
  const due = before(cutoff - DELETION_GRACE_MS);
  if (isUnset || (await count(due, FEW_UNEXPIRED + 1)) <= FEW_UNEXPIRED) return undefined;
  // A new expiry starts with a backlog.
  const at = { $gt: new Date(now - DELETION_GRACE_MS) };
  return (await db.collection(HISTORY).findOne({ series: name, action: 'expire', at }))
    ? undefined
    : `MongoDB's TTL monitor is over an hour behind on "${name}". See that ttlMonitorEnabled is on, and that the server keeps up with the inserts.`;
}

/** Whether undated documents keep arriving. `positions` count back from the newest document. */
function keepComing(positions: number[]): boolean {
  if (positions.length < FEW_UNDATED) return false;
  const gaps = positions.slice(1).map((position, previous) => position - positions[previous]!);
  // The two longest gaps may only lead back to earlier mishaps.
  const usualGap = gaps.sort((a, b) => b - a)[2]!;
  return positions[0]! < 3 * usualGap;
}

async function findUndated(
  { db, name, config, time }: AnySeries,
  count?: Count,
): Promise<string | undefined> {
  // Under a TTL, leaving the field out is the way to keep a document.
  const isTtl = config.policy === 'ttl';
  const mistyped = ['string', 'int', 'long', 'double'];
  const suspect = isTtl ? { $type: mistyped } : { $not: { $gte: time.bound(ALL_TIME.start) } };
  if (count && (await count({ [time.path]: suspect }, FEW_UNDATED)) < FEW_UNDATED) return undefined;

  const type = { $type: `$${time.path}` };
  const isUndated = isTtl ? { $in: [type, mistyped] } : { $ne: [type, time.bsonType] };
  const id = { $cond: [{ $eq: [{ $type: '$_id' }, 'objectId'] }, '$_id', true] };
  const marks = { $push: { $cond: [isUndated, id, false] } };
  const newest = await db
    .collection(name)
    .aggregate<{ marks: unknown[] }>([{ $limit: MOST_READ }, { $group: { _id: null, marks } }], {
      hint: { $natural: -1 },
    })
    .next();
  // An ObjectId tells when it was inserted, even where nothing has been written since.
  const isRecent = (mark: unknown): boolean =>
    isObjectId(mark) ? Date.now() - mark.getTimestamp().getTime() < DAY_MS : Boolean(mark);
  const positions = newest?.marks.flatMap((mark, position) => (isRecent(mark) ? position : []));
  return keepComing(positions ?? [])
    ? `Documents keep arriving in "${name}" without ${time.noun} in "${time.path}", and those never expire. Correct the writer.`
    : undefined;
}

async function findUnenforced(series: AnySeries, plan: Plan): Promise<Attention[]> {
  const indexes = await listIndexes(series.db, series.name).catch(tolerate('NamespaceNotFound'));
  const isIndexed = hasTimeIndex(indexes ?? [], series.time.path);
  const count: Count = async (filter, limit, among = {}) => {
    const [match, bound] = [{ $match: filter }, { $limit: MOST_READ }];
    const read = isIndexed ? [match, bound] : [bound, match];
    const stages = [...read, { $match: among }, { $limit: limit }, { $count: 'n' }];
    const rows = series.db.collection(series.name).aggregate<{ n: number }>(stages);
    return (await rows.next())?.n ?? 0;
  };
  const [unexpired, undated] = await Promise.all([
    findOverdue(series, plan, count),
    findUndated(series, isIndexed ? count : undefined),
  ]);
  return [
    ...(unexpired ? [{ kind: 'unexpired' as const, message: unexpired }] : []),
    ...(undated ? [{ kind: 'undated' as const, message: undated }] : []),
  ];
}

/** The job, with these findings added to the plans of a whole pass. */
export function reportingUnenforced(series: AnySeries, job: Job): Job {
  return {
    ...job,
    async plan(request, assumed) {
      const plan = await job.plan(request, assumed);
      const isForecast = request.at ?? assumed?.some(({ action }) => action === 'rotate');
      if (!request.prune || !request.refile || isForecast) return plan;
      const found = await retryOnLayoutChange(() => findUnenforced(series, plan));
      return { ...plan, attention: [...plan.attention, ...found] };
    },
  };
}
