import type { Document } from 'mongodb';
import type { Rank } from '../../model/time-codec.js';
import type { Member } from '../../series/members.js';
import { safeSort } from './clustered-sort.js';
import { findCommand, type Command } from './commands.js';
import { planCount } from './group.js';
import type { PlanContext } from './layout.js';
import { hasOperator } from './pipeline.js';
import type { FindRequest, GroupPlan, MergePlan, ReadPlan } from './read-plan.js';
import { both, isEmpty, targetsToScan, type Target } from './targets.js';
import { allMatch, timeBounds } from './time-bounds.js';
import type { TimeOrder } from './time-order.js';

/*
 * A deep skip in time order becomes a filter: choose a time just short of where the skip ends,
 * count exactly what comes before it, and read from there. A poor choice costs only time.
 */

/** How many times a probe reads. They show where a run of ties begins. */
export const PROBE_SIZE = 32;

/** Whether the skip is over a batch long, and every collection can count its matches. */
export function isDeepSkip(
  { filter, skip }: FindRequest,
  plan: ReadPlan,
  { options }: PlanContext,
): plan is MergePlan {
  return (
    plan.kind === 'merge' &&
    skip > plan.batchSize &&
    !options.allowPartialResults &&
    !plan.commands.some(({ exported }) => exported) &&
    !hasOperator(filter, '$where')
  );
}

/** Each period's collections, in the order that their names suggest. The unfiled have no place in it. */
export function periodsInOrder(
  { layout, options }: PlanContext,
  filter: Document,
  { direction }: TimeOrder,
): Target[][] {
  const periods = new Map<number, Target[]>();
  for (const target of targetsToScan(layout, filter, options.hint)) {
    const { member } = target;
    if (member.role === 'unfiled') continue;
    const start = member.role === 'archive' ? member.period.start : Infinity;
    if (!periods.get(start)?.push(target)) periods.set(start, [target]);
  }
  return direction === 1 ? [...periods.values()] : [...periods.values()].reverse();
}

/** The server's running total, where that is about the number of matches. It is never trusted. */
export function estimateCommand(
  { atSnapshot }: PlanContext,
  { member, filter }: Target,
): Document | undefined {
  return isEmpty(filter) && !atSnapshot ? { count: member.name } : undefined;
}

/** An exact count in some members, each up to `limit`. One with a limit is not worth storing. */
export function planCountIn(
  context: PlanContext,
  members: Member[],
  filter: Document,
  limit = Infinity,
): GroupPlan {
  const appendOnly = context.layout.appendOnly && limit === Infinity;
  const layout = { ...context.layout, members, appendOnly, exports: undefined };
  return planCount({ filter, sort: new Map(), skip: 0, limit }, { ...context, layout });
}

/** Has the server skip within one collection, and give the times that follow. */
export function probeCommand(
  context: PlanContext,
  { filter, sort }: FindRequest,
  member: Member,
  skip: number,
): Command {
  const target = { member, filter };
  return findCommand(target, {
    sort: safeSort(context, [target], sort, filter),
    projection: { _id: 0, [context.layout.shape.time.path]: 1 },
    skip,
    limit: PROBE_SIZE,
  });
}

function beforeRank({ time, direction }: TimeOrder, rank: Rank): Document {
  return { [time.path]: { [direction === 1 ? '$lt' : '$gt']: time.valueAt(rank) } };
}

export function isWhollyBefore({ fence }: Member, order: TimeOrder, rank: Rank): boolean {
  return fence !== undefined && allMatch(timeBounds(beforeRank(order, rank), order.time), fence);
}

/**
 * Counts the matches that `order.from(rank)` leaves out, in members that may lie on both sides of it.
 * Whatever else sorts before `rank` is no time, so the merge meets it first and falls back to the server.
 */
export function planCountsAcross(
  context: PlanContext,
  { filter, skip }: FindRequest,
  members: Member[],
  order: TimeOrder,
  rank: Rank,
): GroupPlan[] {
  const before = beforeRank(order, rank);
  const undated = { [order.time.path]: null, $nor: [before] };
  const unfenced = order.direction === 1 ? members.filter(({ fence }) => !fence) : [];
  return [
    planCountIn(context, members, both(filter, before), skip + 1),
    planCountIn(context, unfenced, both(filter, undated), skip + 1),
  ];
}

/** The same request, without the `count` matches that come before `rank`. */
export function startingAt(
  request: FindRequest,
  order: TimeOrder,
  rank: Rank,
  count: number,
): FindRequest {
  return { ...request, filter: both(request.filter, order.from(rank)), skip: request.skip - count };
}
