import type { Document } from 'mongodb';
import { bundlesFor, shouldBundle } from './bundles.js';
import { safeSort } from './clustered-sort.js';
import { batchSizeOf, findCommand, LARGEST_BATCH, unionCommand, type Command } from './commands.js';
import { exportCommand, exportTargets, inPeriodOrder } from './exports/commands.js';
import { planWithExports } from './exports/pipeline.js';
import { projectionStages } from './exports/projection.js';
import { allowsUnion } from './gather.js';
import { hasCollation, type PlanContext } from './layout.js';
import type { FindSpec, SortOrder } from './options.js';
import { hasOperator } from './pipeline.js';
import { isFindOnly, keyedProjection } from './projection.js';
import type { ConcatenatePlan, FindRequest, MergePlan, ReadPlan } from './read-plan.js';
import { both, targetsOf, targetsToScan } from './targets.js';
import { TimeOrder } from './time-order.js';
import { mergeStages, PLACE, planUnion } from './union.js';

/** A bundle is sorted in memory, which pays only for a small limit. */
const LARGEST_BUNDLED_LIMIT = 1000;
/** In a sort that gives only keys, the field with the id of each document's collection. */
export const FROM = '__mongoRotateFrom';

/** The most documents that any one collection need give, as a command's `limit`. */
function mostNeeded({ skip, limit }: FindSpec): number | undefined {
  return Number.isSafeInteger(skip + limit) ? skip + limit : undefined;
}

function projectStage(projection?: Document): Document[] {
  return projection ? [{ $project: projection }] : [];
}

export function planFind(request: FindRequest, context: PlanContext): ReadPlan {
  const { sort, skip, limit, buffered, onServer } = request;
  const { time } = context.layout.shape;
  if (buffered && sort.size === 0 && skip === 0 && limit === Infinity)
    return planBuffered(request, context);
  if (sort.size === 0 || (sort.size === 1 && sort.has('$natural')))
    return planStreamed(request, context);
  const direction = sort.size === 1 && sort.get(time.path);
  const isCollated = time.isText && hasCollation(context.options, context.layout);
  return typeof direction === 'number' && !onServer && !isCollated
    ? planMerge(request, context, new TimeOrder(time, direction))
    : planServerSort(request, context);
}

function planBuffered({ filter, projection }: FindSpec, context: PlanContext): ConcatenatePlan {
  const targets = targetsToScan(context.layout, filter, context.options.hint);
  const purpose = isFindOnly(projection) ? undefined : 'scan';
  const batchSize = LARGEST_BATCH;
  const commands = bundlesFor(purpose, context, targets, { filter, projection }).map((bundle) =>
    bundle.length > 1
      ? unionCommand(context, bundle, { each: projectStage(projection), batchSize })
      : findCommand(bundle[0], { projection, batchSize }),
  );
  const cold = exportTargets(context, filter).map((target) =>
    exportCommand(target, { stages: [], finish: projectionStages(projection) }),
  );
  return { kind: 'concatenate', commands: inPeriodOrder(cold, commands), buffered: true };
}

/** Oldest collection first, or newest first for `$natural: -1`. */
function planStreamed(request: FindRequest, context: PlanContext): ConcatenatePlan {
  const { layout, options } = context;
  const { filter, sort, finished, keyedBy = layout.shape.time } = request;
  const keys = keyedProjection(request.projection, keyedBy);
  const limit = mostNeeded(request);
  const batchSize = batchSizeOf(context);
  const fields = {
    sort: sort.size > 0 ? sort : undefined,
    projection: keys.projection,
    limit,
    batchSize,
  };
  const commands = targetsToScan(layout, filter, options.hint)
    .filter(({ member }) => !finished?.has(member.id))
    .map((target) => findCommand(target, fields, batchSize));
  const isReversed = sort.get('$natural') === -1;
  if (isReversed) commands.reverse();
  const cold = exportTargets(context, filter)
    .filter(({ member }) => !finished?.has(member.id))
    .map((target) =>
      exportCommand(target, {
        stages: limit && !isReversed ? [{ $limit: limit }] : [],
        finish: projectionStages(keys.projection),
        isReversed,
        limit,
      }),
    );
  const all = inPeriodOrder(cold, commands, isReversed ? -1 : 1);
  return { kind: 'concatenate', commands: all, buffered: false, keys, limit };
}

function planMerge(request: FindRequest, context: PlanContext, order: TimeOrder): MergePlan {
  const { filter, sort } = request;
  const keys = keyedProjection(request.projection, order.time);
  const { projection } = keys;
  const limit = mostNeeded(request);
  const batchSize = batchSizeOf(context);
  const targets = targetsOf(context.layout, filter);
  // Every unfenced collection is open from the start, so together they share a few batches.
  const unfenced = targets.filter(({ member }) => !member.fence).length;
  const share = Math.min(batchSize, Math.max(4, Math.ceil((4 * batchSize) / unfenced)));
  const commands = targets.map((target) => {
    const first = target.member.fence ? batchSize : share;
    const fields = {
      sort: safeSort(context, [target], sort, filter),
      projection,
      limit,
      batchSize: first,
    };
    return findCommand(target, fields, unfenced > 50 ? share * 10 : batchSize);
  });
  // For a time that only the server can put in order.
  const fallback = { ...request, onServer: true, keyedBy: order.time };
  const plan: MergePlan = { kind: 'merge', commands, order, keys, limit, batchSize, fallback };
  const cold = exportTargets(context, filter).map((target) => {
    const stages = limit ? [{ $sort: sort }, { $limit: limit }] : [];
    return exportCommand(target, { stages, order, finish: projectionStages(projection), limit });
  });
  if (cold.length > 0) return { ...plan, commands: inPeriodOrder(cold, commands) };
  const isShort = (limit ?? Infinity) <= LARGEST_BUNDLED_LIMIT;
  if (
    isShort &&
    !isFindOnly(projection) &&
    shouldBundle(context, targets, { filter, projection })
  ) {
    const each = [{ $sort: safeSort(context, targets, sort, filter) }, { $limit: limit }];
    const together = [...each, ...projectStage(projection)];
    plan.bundle = { filter, each, together, batchSize: LARGEST_BATCH };
  }
  return plan;
}

/** The command for some of a merge's archives, in place of their finds. */
export function bundleCommand(
  context: PlanContext,
  { bundle }: MergePlan,
  finds: Command[],
): Command {
  const targets = finds.map(({ members }) => ({ member: members[0]!, filter: bundle!.filter }));
  return unionCommand(context, targets, bundle!);
}

/** A gathered document has lost its text score, so a sort by that needs it in a field. */
function sortByFields(sort: SortOrder): Document[] {
  const scores: Document = {};
  const fields = [...sort].map(([field, direction], position): [string, 1 | -1] => {
    if (typeof direction === 'number') return [field, direction];
    scores[`__mongoRotateScore${position}`] = direction;
    return [`__mongoRotateScore${position}`, -1];
  });
  return [{ $set: scores }, { $sort: new Map(fields) }];
}

/** No client orders BSON exactly as the server does. */
function planServerSort(request: FindRequest, context: PlanContext): ReadPlan {
  const { filter, sort, keyedBy, sortsKeys, buffered } = request;
  const keys = keyedBy && keyedProjection(request.projection, keyedBy);
  const { projection } = keys ?? request;
  const gathers = !allowsUnion(context);
  const losesScore = gathers && hasOperator(sort, '$meta');
  const sorted = (limit?: number): Document[] => [
    { $match: filter },
    ...(losesScore ? sortByFields(sort) : [{ $sort: sort }]),
    ...(limit ? [{ $limit: limit }] : []),
  ];
  const limit = mostNeeded(request);
  if (exportTargets(context, filter).length > 0) {
    const pipeline = [...sorted(limit), ...projectionStages(projection)];
    const plan = planWithExports({ pipeline, buffered, inParts: request.inParts }, context)!;
    return { ...plan, keys, fallback: plan.fallback && { ...request, inParts: true } };
  }
  if (!isFindOnly(projection) && !losesScore && !sortsKeys) {
    const plan = planUnion({ pipeline: [...sorted(limit), ...projectStage(projection)] }, context);
    if (plan.kind !== 'gather') return { ...plan, keys };
    return { ...plan, keys, buffered, fallback: { ...request, sortsKeys: true } };
  }

  const { time } = context.layout.shape;
  const $project = { [time.path.split('.')[0]!]: 1, [FROM]: 1, ...(gathers && { [PLACE]: 1 }) };
  // Only a sort with a limit is done by each collection too.
  const pipeline = [...sorted(gathers ? (limit ?? Number.MAX_SAFE_INTEGER) : limit), { $project }];
  const lookUp = { filter, keys: keyedProjection(projection, time) };
  const plan = { ...planUnion({ pipeline, label: FROM }, context), keys, lookUp };
  if (plan.kind !== 'gather') return plan;
  return { ...plan, combine: mergeStages(plan.combine), isSorted: true, limit, buffered };
}

/** Fetches sorted documents again, with a projection that only `find` understands. */
export function lookUpRequest({ lookUp }: ReadPlan, ids: unknown[]): FindRequest {
  const filter = both(lookUp!.filter, { _id: { $in: ids } });
  const { projection } = lookUp!.keys;
  return {
    kind: 'find',
    filter,
    projection,
    sort: new Map(),
    skip: 0,
    limit: Infinity,
    buffered: true,
  };
}
