import type { Document } from 'mongodb';
import type { Attention, Job, Plan } from '../maintain/job.js';
import { DAY_MS } from '../model/period.js';
import { isObjectId } from '../model/time-codec.js';
import { retryOnLayoutChange, tolerate } from '../mongo/errors.js';
import { hasTimeIndex } from '../mongo/indexes.js';
import { listIndexes } from '../series/definition.js';
import type { AnySeries } from '../series/series.js';

/*
 * Finds documents in the live collection that the policy is not reaching. This runs at every pass,
 * so each query reads a bounded number of documents, whatever the collection's size.
 */

/** How long a deletion may be due before it counts as overdue. */
export const DELETION_GRACE_MS = 3_600_000;
/** The most documents that one query reads. */
const MOST_READ = 5000;
const FEW_UNDATED = 10;

/** Counts matching documents, up to `limit`. The time index serves `filter`, and `among` narrows that. */
type Count = (filter: Document, limit: number, among?: Document) => Promise<number>;

/** Whether the live collection has over `few` documents from before `time` that match `among`. */
type HasOver = (few: number, time: number, among?: Document) => Promise<boolean>;

export interface Enforcement {
  /** Says what is wrong, if documents from before the plan's cut-off are staying. */
  findOverdue(plan: Plan & { cutoff: number }, hasOver: HasOver): Promise<string | undefined>;
  /** Leaving the time field out is a way to keep a document, and so no fault. */
  isTimeOptional?: boolean;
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
  { db, name, time }: AnySeries,
  { isTimeOptional }: Enforcement,
  count?: Count,
): Promise<string | undefined> {
  const mistyped = ['string', 'int', 'long', 'double'];
  const suspect = isTimeOptional
    ? [{ $type: mistyped }]
    : [{ $not: { $gte: time.bound(time.span.start) } }, { $gte: time.bound(time.span.end) }];
  const $or = suspect.map((condition) => ({ [time.path]: condition }));
  if (count && (await count({ $or }, FEW_UNDATED)) < FEW_UNDATED) return undefined;

  const type = { $type: `$${time.path}` };
  const isUndated = isTimeOptional ? { $in: [type, mistyped] } : { $not: [time.isDated] };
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

async function findUnenforced(
  series: AnySeries,
  enforcement: Enforcement,
  plan: Plan,
): Promise<Attention[]> {
  const indexes = await listIndexes(series.db, series.name).catch(tolerate('NamespaceNotFound'));
  const isIndexed = hasTimeIndex(indexes ?? [], series.time.path);
  const count: Count = async (filter, limit, among = {}) => {
    const [match, bound] = [{ $match: filter }, { $limit: MOST_READ }];
    const read = isIndexed ? [match, bound] : [bound, match];
    const stages = [...read, { $match: among }, { $limit: limit }, { $count: 'n' }];
    const rows = series.db.collection(series.name).aggregate<{ n: number }>(stages);
    return (await rows.next())?.n ?? 0;
  };
  // A number in another unit, or a string that is no date, can sort below the cut-off too.
  const dated = series.time.format === 'date' ? {} : { $expr: series.time.isDated };
  // The filter has one bound, as a multikey index cannot use two.
  const hasOver: HasOver = async (few, time, among = {}) =>
    (await count({ [series.time.path]: { $lt: series.time.bound(time) } }, few + 1, {
      $and: [among, dated],
    })) > few;
  const { cutoff } = plan;
  const [unexpired, undated] = await Promise.all([
    cutoff !== undefined && enforcement.findOverdue({ ...plan, cutoff }, hasOver),
    findUndated(series, enforcement, isIndexed ? count : undefined),
  ]);
  return [
    ...(unexpired ? [{ kind: 'unexpired' as const, message: unexpired }] : []),
    ...(undated ? [{ kind: 'undated' as const, message: undated }] : []),
  ];
}

/** The job, with these findings added to the plans of a whole pass. */
export function reportingUnenforced(series: AnySeries, enforcement: Enforcement, job: Job): Job {
  return {
    ...job,
    async plan(request, assumed) {
      const plan = await job.plan(request, assumed);
      const isForecast = request.at ?? assumed?.some(({ action }) => action === 'rotate');
      if (!request.prune || !request.refile || isForecast) return plan;
      const found = await retryOnLayoutChange(() => findUnenforced(series, enforcement, plan));
      return { ...plan, attention: [...plan.attention, ...found] };
    },
  };
}
