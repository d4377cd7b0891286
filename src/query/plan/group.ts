import { MinKey, type Document } from 'mongodb';
import { createHash } from 'node:crypto';
import { serialize } from '../../mongo/bson.js';
import { union } from '../../mongo/union.js';
import { bundlesFor, type Bundle } from './bundles.js';
import { leadsIndex } from './by-key.js';
import { safeSort } from './clustered-sort.js';
import { ROW_BATCH, unionCommand, type Command } from './commands.js';
import { valuesAt } from './distinct.js';
import { exportCommand, exportTargets, inPeriodOrder } from './exports/commands.js';
import type { PlanContext } from './layout.js';
import { someField, splitPipeline } from './pipeline.js';
import type { CountRequest, GroupPlan, PipelineRequest } from './read-plan.js';
import { SelfReferences } from './self-reference.js';
import { splitStages } from './split.js';
import { isEmpty, targetsToScan } from './targets.js';
import { scansArchives } from './top.js';

const EVERY_ID = { _id: { $gte: new MinKey() } };
/** Whatever depends on the time, on chance or on who asks. */
const VOLATILE_VARIABLE = /^\$\$(NOW|CLUSTER_TIME|USER_ROLES)/;
const VOLATILE_OPERATOR =
  /^\$(rand|sampleRate|function|where|currentDate|createUUID|createObjectId)$/;

/** What each collection does apart: per-document stages, and then those that give its rows. */
interface PartialWork {
  filter: Document;
  each: Document[];
  partial: Document[];
}

function isVolatile(name: unknown, value: unknown): boolean {
  return (
    VOLATILE_OPERATOR.test(String(name)) ||
    (typeof value === 'string' && VOLATILE_VARIABLE.test(value))
  );
}

/** The key of a bundle's stored result. Its fields and their order are part of the stored format. */
function storageKey(
  { layout, options, bson }: PlanContext,
  bundle: Bundle,
  { each, partial }: PartialWork,
): string {
  const { collation = layout.collation, hint, let: variables } = options;
  const archives = bundle.map(({ member }) => member.id);
  const question: Document = {
    archives,
    filter: bundle[0].filter,
    each,
    ...(partial[0]!.$group ? { group: partial[0]!.$group } : { partial }),
    collation,
    hint,
    variables,
  };
  // Version 0.1.0 stored a count of 0 for a clustered archive, under the key without this field.
  if (bundle.some(({ member }) => member.options.clusteredIndex)) question.clustered = true;
  const { ignoreUndefined = false, serializeFunctions } = bson ?? {};
  const bytes = serialize(question, { ignoreUndefined, serializeFunctions });
  return createHash('sha256').update(bytes).digest('base64url');
}

function partialCommand(
  context: PlanContext,
  bundle: Bundle,
  work: PartialWork,
  fold: Document[],
): Command {
  const { filter, each, partial } = work;
  const [{ $group, $sort }, ...others] = partial as [Document, ...Document[]];
  const { isSharded } = context.layout;
  const batchSize = ROW_BATCH;
  if (others[0]?.$limit) {
    // Each collection sorts by itself, so that it can use an index.
    const sort = { $sort: safeSort(context, bundle, $sort, { filter, each }) };
    const together = bundle.length > 1 ? fold : [];
    return unionCommand(context, bundle, { each: [...each, sort, ...others], together, batchSize });
  }
  const { _id, ...fields } = $group ?? {};
  const accumulators = Object.values<Document>(fields);
  const onlyCounts = _id === null && accumulators.every(({ $sum, $count }) => $sum === 1 || $count);
  // On the 8.x builds measured, a leading $group is up to ten times slower than one after a union.
  // But a union would take the work away from the shards, and the index from a count or a bare grouping.
  if (!onlyCounts && (!$group || accumulators.length > 0) && !isSharded)
    return unionCommand(context, bundle, { each, together: partial, forcesUnion: true, batchSize });

  // Counting keys is about twice as fast as counting documents, but shards must look for orphans.
  const byKeys = onlyCounts && each.length === 0 && !isSharded;
  const targets = bundle.map(({ member, filter }) => {
    if (!byKeys || !isEmpty(filter)) return { member, filter };
    // A clustered collection has no index on `_id`, and the server finds nothing from MinKey up in it.
    return {
      member,
      filter: isEmpty(work.filter) && !member.options.clusteredIndex ? EVERY_ID : work.filter,
    };
  });
  const together =
    accumulators.length === 0 && bundle.length > 1 ? [{ $group: { _id: '$_id' } }] : [];
  return unionCommand(context, targets, { each: [...each, ...partial], together, batchSize });
}

function planPartials(
  context: PlanContext,
  work: PartialWork,
  fold: Document[],
  isByKey = false,
): GroupPlan {
  const { layout, options } = context;
  // A stored result is checked against its archives' sizes, which the Stable API does not give.
  const stores = layout.appendOnly && !context.atSnapshot && !layout.isStrict;
  const hasOneRow = work.partial[0]!.$group?._id === null;
  const purpose = stores ? 'store' : hasOneRow && !isByKey ? 'scan' : 'group';
  const targets = targetsToScan(layout, work.filter, options.hint);
  const bundles = bundlesFor(layout.isSharded ? undefined : purpose, context, targets, work);
  const isRepeatable = stores && !someField([work, options.let], isVolatile);
  const commands = bundles.map((bundle) => {
    const command = partialCommand(context, bundle, work, fold);
    if (isRepeatable && bundle[0].member.role === 'archive')
      command.storedAs = storageKey(context, bundle, work);
    return command;
  });
  const plan: GroupPlan = { kind: 'group', partials: 'rows', commands };
  const cold = exportTargets(context, work.filter).map((target) => {
    const command = exportCommand(target, { stages: [...work.each, ...work.partial] });
    if (isRepeatable) command.storedAs = storageKey(context, [target], work);
    return command;
  });
  return cold.length > 0 ? { ...plan, commands: inPeriodOrder(cold, commands), fold } : plan;
}

/** Undefined unless the pipeline has a summary that each collection can work out apart. */
export function planGroup(request: PipelineRequest, context: PlanContext): GroupPlan | undefined {
  const { filter, each, rest } = splitPipeline(request.pipeline);
  const references = new SelfReferences(context.layout.shape.name, []);
  references.widen(rest);
  if (references.found) return undefined;
  const hasExports = exportTargets(context, filter).length > 0;
  const splitsSums = hasExports && request.splitsSums;
  const split = splitStages(rest, { hasExports, splitsSums });
  if (!split) return undefined;
  const { partial, fold, combine, sums, checkSums } = split;
  if (split.isTop && !scansArchives(request, context)) return undefined;
  // The server's refusal of a row that is too large would abort the transaction.
  if (split.hasLists && context.layout.inTransaction && !hasExports) return undefined;
  // On 8.0, a leading $group can spoil a MinKey or a MaxKey, which would then sort as a document.
  // Elsewhere it comes after a union.
  const { isSharded, inTransaction } = context.layout;
  if (split.isRanked && (isSharded || inTransaction)) each.push({ $redact: '$$KEEP' });
  return {
    ...planPartials(context, { filter, each, partial }, fold),
    ...{ combine, sums, checkSums },
    withExactSums: hasExports ? { ...request, splitsSums: true } : undefined,
    // For sums that do not add up, and for more rows than one command can send back.
    fallback: { ...request, kind: 'union' },
  };
}

export function planCount(
  { filter, skip, limit, indexed }: Omit<CountRequest, 'kind'>,
  context: PlanContext,
): GroupPlan {
  const each = limit === Infinity ? [] : [{ $limit: skip + limit }];
  const partial = [{ $group: { _id: null, n: { $sum: 1 } } }];
  const fold = [{ $group: { _id: null, n: { $sum: '$n' } } }];
  return planPartials(context, { filter, each, partial }, fold, leadsIndex(indexed, filter));
}

export function planDistinct(key: string, filter: Document, context: PlanContext): GroupPlan {
  const { layout, options } = context;
  // The Stable API has no `distinct`, nor has an export, and mongos refuses it at a snapshot.
  const hasExports = exportTargets(context, filter).length > 0;
  if (layout.isStrict || hasExports || (layout.isSharded && context.atSnapshot)) {
    const fold = [{ $group: { _id: '$_id' } }];
    const partial = [{ $group: { _id: '$v' } }];
    const plan = planPartials(context, { filter, each: valuesAt(key), partial }, fold);
    return { ...plan, combine: [...fold, { $sort: { _id: 1 } }] };
  }
  const commands = targetsToScan(layout, filter, options.hint).map(({ member, filter: query }) => ({
    members: [member],
    byName: [member],
    fields: { distinct: member.name, key, query },
  }));
  // Only the server knows that 1 and 1.0 are one value, or "a" and "A" under a collation.
  const combine = [{ $group: { _id: '$value' } }, { $sort: { _id: 1 } }];
  return { kind: 'group', partials: 'values', commands, combine };
}

export function planEstimatedCount(context: PlanContext): GroupPlan {
  // The server keeps no running totals for a snapshot.
  if (context.atSnapshot)
    return planCount({ filter: {}, sort: new Map(), skip: 0, limit: Infinity }, context);
  const { members, isSharded, isStrict, exports: counted } = context.layout;
  // The statistics are ten times slower than a count, but tell a shard's documents from its orphans.
  const n = { $subtract: ['$storageStats.count', { $ifNull: ['$storageStats.numOrphanDocs', 0] }] };
  const stages =
    isSharded && !isStrict
      ? [{ $collStats: { storageStats: {} } }, { $project: { n } }]
      : [{ $collStats: { count: {} } }, { $project: { n: '$count' } }];
  const targets = members.map((member) => ({ member, filter: {} }));
  const commands = bundlesFor(isSharded ? undefined : 'key', context, targets, {}).map((bundle) => {
    const byName = bundle.map(({ member }) => member);
    const { name, stages: pipeline } = union(byName.map(({ name }) => ({ name, stages })));
    const fields = { aggregate: name, pipeline, cursor: { batchSize: ROW_BATCH } };
    return { members: byName, byName, fields };
  });
  return { kind: 'group', partials: 'rows', commands, counted };
}
