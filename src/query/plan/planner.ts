import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { copyOf } from '../../mongo/copy.js';
import { planFind } from './find.js';
import { withoutUnion } from './gather.js';
import { planCount, planDistinct, planEstimatedCount, planGroup } from './group.js';
import type { Layout, PlanContext } from './layout.js';
import { sortOrder, unsupported, wholeNumber, type RotatingFindOptions } from './options.js';
import { asFind, checkPipeline, hasOperator } from './pipeline.js';
import type { FindRequest, ReadPlan, ReadRequest } from './read-plan.js';
import { isEmpty } from './targets.js';
import { planUnion } from './union.js';

/** These sort by distance, which no merge across collections would keep. */
function refuseNear(filter: unknown): void {
  if (Array.isArray(filter)) return filter.forEach(refuseNear);
  if (!isPlainObject(filter)) return;
  for (const key in filter) {
    if (key === '$near' || key === '$nearSphere') throw unsupported(key, 'Use $geoWithin.');
    if (key !== '$in' && key !== '$nin') refuseNear(filter[key]);
  }
}

export function findRequest(
  filter: Document,
  options: RotatingFindOptions,
  buffered = false,
): FindRequest {
  refuseNear(filter);
  const { sort, skip = 0, limit = 0 } = options;
  const projection: Document | undefined = Array.isArray(options.projection)
    ? Object.fromEntries(
        (options.projection.length > 0 ? options.projection : ['_id']).map((field) => [field, 1]),
      )
    : options.projection;
  return {
    kind: 'find',
    buffered,
    filter: copyOf(filter),
    sort: copyOf(sortOrder(sort)),
    projection: projection && !isEmpty(projection) ? copyOf(projection) : undefined,
    skip: wholeNumber('skip', skip, 0),
    // To the driver, a negative limit is a limit too.
    limit: wholeNumber('limit', Math.abs(limit), 0) || Infinity,
  };
}

export function pipelineRequest(given: Document[], buffered: boolean): ReadRequest {
  const pipeline = copyOf(given);
  checkPipeline(pipeline);
  const spec = asFind(pipeline);
  return spec ? { kind: 'find', ...spec, buffered } : { kind: 'aggregate', pipeline, buffered };
}

function choosePlan(request: ReadRequest, context: PlanContext): ReadPlan {
  switch (request.kind) {
    case 'find':
      return planFind(request, context);
    case 'aggregate':
      return planGroup(request, context) ?? planUnion(request, context);
    case 'union':
      return planUnion(request, context);
    case 'count':
      return planCount(request, context);
    case 'distinct':
      return planDistinct(request.key, request.filter, context);
    case 'estimatedCount':
      return planEstimatedCount(context);
  }
}

/** Decides how a request is read from a layout. It does no I/O. */
export function planRead(request: ReadRequest, context: PlanContext): ReadPlan {
  const plan = choosePlan(request, context);
  if (!context.layout.inTransaction) return plan;
  // The server would refuse it too, but would abort the transaction.
  const sent = [
    plan.commands.map(({ fields }): unknown => fields.pipeline),
    'combine' in plan && plan.combine,
  ];
  if (!hasOperator(sent, '$unionWith')) return plan;
  const what = '$unionWith, or a $lookup from the series without localField,';
  throw withoutUnion(context, what, 'Use $lookup with localField');
}

/** At a snapshot, an estimate would take a full count, and a capped collection cannot be read. */
export function allowsSnapshot({ kind }: ReadRequest, { members }: Layout): boolean {
  return kind !== 'estimatedCount' && !members.some(({ options }) => options.capped);
}
