import type { Document } from 'mongodb';
import { fitsInUnion } from './bundles.js';
import { safeSort } from './clustered-sort.js';
import { STREAM_BATCH, unionCommand } from './commands.js';
import type { PlanContext } from './layout.js';
import { unsupported } from './options.js';
import {
  fieldsOf,
  hasOperator,
  isBlocking,
  someField,
  splitPipeline,
  topOfEach,
} from './pipeline.js';
import type { PipelineRequest, UnionPlan } from './read-plan.js';
import { SelfReferences } from './self-reference.js';
import { targetsToScan } from './targets.js';

const SCORE = '__mongoRotateScore';

/**
 * For a sort on `list.1` after a union, the server would fetch only fields named "1" within `list`,
 * and so lose the element. A stage that uses the whole field prevents that.
 */
function keepSortedArrays([first]: Document[]): Document[] {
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

export function planUnion(request: Omit<PipelineRequest, 'kind'>, context: PlanContext): UnionPlan {
  const { pipeline, label, buffered } = request;
  const { layout, options } = context;
  if (options.hint) {
    throw unsupported(
      'The option "hint" with this sort or pipeline',
      'Leave it out, or sort by the time field alone.',
    );
  }
  const { filter, each, rest } = splitPipeline(pipeline);
  const references = new SelfReferences(layout.shape.name, layout.members);
  const together = [...keepSortedArrays(rest), ...references.widen(rest)];
  const targets = targetsToScan(layout, filter);
  // Only the first collection is read by UUID, and only it may be renamed once it has been read.
  if (context.liveFirst && targets.at(-1)?.member.role === 'live') targets.unshift(targets.pop()!);

  // The server moves a filter into the branches by itself, but not a limit or a text search.
  const fits = fitsInUnion(context, targets, { pipeline });
  const top = topOfEach(rest).map((stage) =>
    stage.$sort ? { $sort: safeSort(context, targets, stage.$sort, { filter, each }) } : stage,
  );
  const command = unionCommand(
    context,
    fits ? targets : targets.map(({ member }) => ({ member, filter: {} })),
    {
      each: fits ? [...keepTextScores(pipeline), ...each, ...top] : [],
      together: fits ? together : [{ $match: filter }, ...each, ...together],
      label,
      // After a union, a blocking stage lets go of its collection, and so outlives a rename.
      forcesUnion: isBlocking(rest),
      batchSize: options.batchSize || STREAM_BATCH,
    },
  );
  if (references.found) command.byName = layout.members;
  else command.isMaterialized = isBlocking(rest) && !buffered;
  return { kind: 'union', commands: [command], buffered };
}
