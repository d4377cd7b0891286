import type { Document } from 'mongodb';
import { isPlainObject } from '../../../documents.js';
import { union } from '../../../mongo/union.js';
import { fitsInUnion } from '../bundles.js';
import { safeSort } from '../clustered-sort.js';
import { batchSizeOf, branchesOf, unionCommand, type Command } from '../commands.js';
import { allowsUnion, narrowedFor } from '../gather.js';
import type { PlanContext } from '../layout.js';
import { hasOperator, splitPipeline, stageName, topOfEach } from '../pipeline.js';
import type { MergePlan, PipelineRequest, ReadPlan } from '../read-plan.js';
import { SelfReferences } from '../self-reference.js';
import { targetsToScan, type Target } from '../targets.js';
import { checkJoins, keepSortedArrays, mergeStages, PLACE } from '../union.js';
import { exportCommand, exportTargets, inPeriodOrder } from './commands.js';

const RANDOM = '__mongoRotateRandom';
const JOINS = ['$lookup', '$graphLookup'];

/** Whether the stages treat each document by itself. They may read other collections. */
function streams(stages: Document[]): boolean {
  return (
    splitPipeline(stages.filter((stage) => !JOINS.includes(stageName(stage)))).rest.length === 0
  );
}

/** A sample is the first few in a random order, which each block can then cut down by itself. */
function withoutSample(pipeline: Document[]): Document[] {
  const { rest } = splitPipeline(pipeline);
  const size: unknown = rest[0]?.$sample?.size;
  if (!Number.isSafeInteger(size) || (size as number) < 1) return pipeline;
  return pipeline.toSpliced(
    pipeline.length - rest.length,
    1,
    ...[{ $set: { [RANDOM]: { $rand: {} } } }, { $sort: { [RANDOM]: 1 } }],
    ...[{ $limit: size }, { $unset: RANDOM }],
  );
}

/** For a sort and then the first or the last of each group: stages that keep only those documents. */
function endOfEachGroup([sort, next]: Document[]): Document[] {
  if (!sort?.$sort || !isPlainObject(next?.$group)) return [];
  const { _id, ...fields } = next.$group;
  const end = ['$first', '$last'].find((operator) =>
    Object.values(fields).every((field) => isPlainObject(field) && operator in field),
  );
  return end ? [sort, { $group: { _id, end: { [end]: '$$ROOT' } } }, { $replaceWith: '$end' }] : [];
}

/** Undefined if the pipeline reads no export. */
export function planWithExports(
  request: Omit<PipelineRequest, 'kind'>,
  context: PlanContext,
): Exclude<ReadPlan, MergePlan> | undefined {
  const { layout, options } = context;
  if (!layout.exports?.length) return undefined;
  const { label, buffered, inParts } = request;
  const { filter, each, rest } = splitPipeline(withoutSample(request.pipeline));
  const references = new SelfReferences(layout.shape.name, layout.members, true);
  const together = [...keepSortedArrays(rest), ...references.widen(rest)];
  checkJoins(references, context);
  const joined = references.found
    ? exportTargets(context, { $or: references.filters }).map((target) =>
        exportCommand(target, { stages: [] }),
      )
    : [];
  const cold = exportTargets(context, filter);
  if (cold.length + joined.length === 0) return undefined;

  const hot = targetsToScan(layout, filter, options.hint);
  const batchSize = batchSizeOf(context);
  const onHot = (stages: Document[]): Document[] =>
    stages.map((stage) =>
      stage.$sort ? { $sort: safeSort(context, hot, stage.$sort, { filter, each }) } : stage,
    );
  const hotCommands = (stages: Document[]): Command[] =>
    hot.map((target) => unionCommand(context, [target], { each: onHot(stages), label, batchSize }));
  const labelled = ({ member }: Target, stages: Document[]): Document[] =>
    label ? [...stages, { $set: { [label]: member.id } }] : stages;

  if (streams(rest) && !references.found) {
    const onExports = cold.map((target) =>
      exportCommand(target, { stages: labelled(target, each), finish: rest }),
    );
    const commands = inPeriodOrder(onExports, hotCommands([...each, ...rest]));
    return { kind: 'concatenate', commands, buffered: Boolean(buffered) };
  }

  const [first, ...after] = rest as [Document, ...Document[]];
  const top = topOfEach(rest);
  const limit: number | undefined = top.at(-1)?.$limit;
  const narrowed = narrowedFor(rest);
  const finish = first.$sort && after[0]?.$limit ? after.slice(1) : after;
  const canMerge = first.$sort && streams(finish) && !references.found && !label;
  if (canMerge && inParts) {
    const onExports = cold.map((target) =>
      exportCommand(target, { stages: [...each, ...top, ...narrowed] }),
    );
    const sort = [...keepSortedArrays(rest), first];
    return {
      kind: 'gather',
      commands: [...onExports, ...hotCommands([...each, first, ...top.slice(1), ...narrowed])],
      combine: mergeStages([...sort, { $project: { [PLACE]: 1 } }]),
      merged: { sort, finish },
      isSorted: true,
      alone: [],
      limit,
      buffered,
    };
  }

  const hasFacets =
    isPlainObject(first.$facet) &&
    Object.values(first.$facet).every(Array.isArray) &&
    !references.found;
  if (hasFacets && inParts) {
    const facets = Object.entries<Document[]>(first.$facet).map(
      ([name, stages]): [string, Document[]] => [name, [{ $match: filter }, ...each, ...stages]],
    );
    return { kind: 'facet', commands: [], facets, combine: after };
  }

  const reduce = top.length > 0 ? top : endOfEachGroup(rest);
  const own = [...each, ...reduce, ...narrowed];
  const commands = cold.map((target) =>
    exportCommand(target, {
      stages: labelled(target, own),
      limit: first.$sort ? undefined : limit,
    }),
  );
  // What is in the database stays there, and so does not count towards the limit.
  const joinsHot =
    allowsUnion(context) && fitsInUnion(context, hot, request) && !hasOperator(rest, '$meta');
  const branches = branchesOf(hot, onHot([...each, ...top]), label);
  return {
    kind: 'collect',
    commands: joinsHot ? commands : inPeriodOrder(commands, hotCommands(own)),
    fold: reduce.length > 0 ? [...keepSortedArrays(rest), ...reduce] : undefined,
    combine: [
      ...(joinsHot ? union([{ name: '', stages: [] }, ...branches]).stages : []),
      ...together,
    ],
    byName: references.found ? layout.members : joinsHot ? hot.map(({ member }) => member) : [],
    joined: references.found ? joined : undefined,
    buffered,
    fallback: canMerge || hasFacets ? { ...request, kind: 'union', inParts: true } : undefined,
  };
}
