import type { Document } from 'mongodb';
import { exportTargets } from './exports/commands.js';
import { allowsUnion, pathsMatched } from './gather.js';
import type { PlanContext } from './layout.js';
import { fieldsOf, hasOperator, splitPipeline, topOfEach } from './pipeline.js';
import { isFindOnly } from './projection.js';
import type { FindRequest, PipelineRequest, ReadRequest } from './read-plan.js';
import { targetsToScan } from './targets.js';

/** The pipeline that a sorted find with a limit amounts to, if it may be split. Its skip is the client's. */
export function pipelineOf(request: FindRequest): Document[] | undefined {
  const { filter, sort, skip, limit, projection, maySplit, onServer } = request;
  if (!maySplit || onServer || sort.size === 0 || limit === Infinity) return undefined;
  if (isFindOnly(projection) || hasOperator(filter, '$where')) return undefined;
  const project = projection ? [{ $project: projection }] : [];
  return [{ $match: filter }, { $sort: sort }, { $limit: skip + limit }, ...project];
}

/** The first field of a sort with a limit. */
function firstSorted(rest: Document[]): string | undefined {
  return fieldsOf(topOfEach(rest)[0]?.$sort)[0]?.[0] as string | undefined;
}

/** Whether the plan depends on the indexes. A sort by `_id` or by the time always has one. */
export function dependsOnIndexes(request: ReadRequest, context: PlanContext): boolean {
  const pipeline =
    request.kind === 'find'
      ? pipelineOf(request)
      : request.kind === 'aggregate' && request.pipeline;
  const field = pipeline && firstSorted(splitPipeline(pipeline).rest);
  const known = ['_id', '$natural', context.layout.shape.time.path];
  return Boolean(field) && !known.includes(field as string) && allowsUnion(context);
}

/**
 * Whether a sort with a limit must read some archive or export in full. With an index for the sort or
 * the filter there is little work to share or to store, and a union needs fewer commands.
 */
export function scansArchives(
  { pipeline, indexed }: PipelineRequest,
  context: PlanContext,
): boolean {
  if (!indexed) return false;
  const leading = indexed.map(({ paths }) => paths[0]);
  const { filter, each, rest } = splitPipeline(pipeline);
  if (exportTargets(context, filter).length > 0) return true;
  if (each.length === 0 && leading.includes(firstSorted(rest))) return false;
  return targetsToScan(context.layout, filter).some(
    ({ member, filter: own }) =>
      member.role === 'archive' &&
      !pathsMatched(own).some((path) => path === '$text' || leading.includes(path)),
  );
}
