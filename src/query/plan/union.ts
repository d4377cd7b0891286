import type { Document } from 'mongodb';
import { fitsInUnion } from './bundles.js';
import { safeSort } from './clustered-sort.js';
import { batchSizeOf, STREAM_BATCH, unionCommand, type Command } from './commands.js';
import { allowsUnion, narrowedFor, withoutUnion } from './gather.js';
import type { PlanContext } from './layout.js';
import {
  fieldsOf,
  hasOperator,
  isBlocking,
  someField,
  splitPipeline,
  topOfEach,
} from './pipeline.js';
import type { PipelinePlan, PipelineRequest } from './read-plan.js';
import { SelfReferences } from './self-reference.js';
import { targetsToScan, type Target } from './targets.js';

const SCORE = '__mongoRotateScore';
/** In a sort without a union, the field with each row's place among those that were sent. */
export const PLACE = '__mongoRotatePlace';

/** For one round of a merge on the server: gives each of `{ rows }` its place, and runs the stages. */
export function mergeStages(stages: Document[]): Document[] {
  return [
    { $unwind: { path: '$rows', includeArrayIndex: PLACE } },
    { $replaceWith: { $mergeObjects: ['$rows', { [PLACE]: `$${PLACE}` }] } },
    ...stages,
  ];
}

/**
 * For a sort on `list.1` after a union, the server would fetch only fields named "1" within `list`,
 * and so lose the element. A stage that uses the whole field prevents that.
 */
export function keepSortedArrays([first]: Document[]): Document[] {
  return fieldsOf(first?.$sort)
    .map(([path]) => String(path))
    .filter((path) => /\.\d+(\.|$)/.test(path))
    .map((path) => path.split('.')[0]!)
    .map((field) => ({ $set: { [field]: `$${field}` } }));
}

/** A branch works out text scores only if one of its own stages asks for them. */
function keepTextScores(pipeline: Document[]): Document[] {
  const isScored =
    hasOperator(pipeline, '$text') &&
    someField(pipeline, (name, value) => name === '$meta' && value === 'textScore');
  return isScored ? [{ $set: { [SCORE]: { $meta: 'textScore' } } }, { $unset: SCORE }] : [];
}

export function checkJoins({ found }: SelfReferences, context: PlanContext): void {
  if (found && context.layout.refusesJoins)
    throw withoutUnion(context, 'a $lookup from the series through mongos', 'Use MongoDB 8.0');
}

export function planUnion(
  request: Omit<PipelineRequest, 'kind'>,
  context: PlanContext,
): PipelinePlan {
  const { pipeline, label, buffered } = request;
  const { layout, options } = context;
  const { filter, each, rest } = splitPipeline(pipeline);
  const references = new SelfReferences(layout.shape.name, layout.members);
  const together = [...keepSortedArrays(rest), ...references.widen(rest)];
  checkJoins(references, context);
  const targets = targetsToScan(layout, filter, options.hint);
  // Only the first collection is read by UUID, and only it may be renamed once it has been read.
  if (context.liveFirst && targets.at(-1)?.member.role === 'live') targets.unshift(targets.pop()!);

  // The server moves a filter into the branches by itself, but not a limit or a text search.
  const top = topOfEach(rest).map((stage) =>
    stage.$sort ? { $sort: safeSort(context, targets, stage.$sort, { filter, each }) } : stage,
  );
  const own = [...keepTextScores(pipeline), ...each, ...top];
  const batchSize = batchSizeOf(context);
  const byName = references.found ? layout.members : undefined;

  function commandOn(some: Target[]): Command {
    const fits = some.length < 2 || fitsInUnion(context, some, { pipeline });
    const command = unionCommand(
      context,
      fits ? some : some.map(({ member }) => ({ member, filter: {} })),
      {
        each: fits ? own : [],
        together: fits ? together : [{ $match: filter }, ...each, ...together],
        label,
        // After a union, a blocking stage lets go of its collection, and so outlives a rename.
        forcesUnion: isBlocking(rest),
        batchSize,
      },
    );
    if (byName) command.byName = byName;
    else command.isMaterialized = isBlocking(rest) && !buffered;
    return command;
  }
  if (targets.length < 2 || allowsUnion(context))
    return { kind: 'union', commands: [commandOn(targets)], buffered };

  const alone = targets.map((target) => commandOn([target]));
  if (rest.length === 0)
    return { kind: 'concatenate', commands: alone, buffered: Boolean(buffered) };
  if (hasOperator(rest, '$meta')) {
    const what = '$meta after a stage that needs all the documents';
    throw withoutUnion(context, what, 'Put it in a field first, with $set');
  }
  const work = { each: [...own, ...narrowedFor(rest)], label, batchSize: STREAM_BATCH };
  const commands = targets.map((target) => unionCommand(context, [target], work));
  return { kind: 'gather', commands, combine: together, byName, alone, buffered };
}
