import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { RotateError } from '../../errors.js';
import { copyOf } from '../../mongo/copy.js';
import { planByKey } from './by-key.js';
import { planWithExports } from './exports/pipeline.js';
import { planFind } from './find.js';
import { withoutUnion } from './gather.js';
import { planCount, planDistinct, planEstimatedCount, planGroup } from './group.js';
import type { Layout, PlanContext } from './layout.js';
import {
  sortOrder,
  unsupported,
  wholeNumber,
  type FindSpec,
  type RotatingFindOptions,
} from './options.js';
import { asFind, checkPipeline, hasOperator } from './pipeline.js';
import type { FindRequest, ReadPlan, ReadRequest } from './read-plan.js';
import { isEmpty } from './targets.js';
import { pipelineOf } from './top.js';
import { planUnion } from './union.js';

/** How many documents the server puts in a first batch, unless it is told. */
const FIRST_BATCH = 101;

/** These sort by distance, which no merge across collections would keep. */
function refuseNear(filter: unknown): void {
  if (Array.isArray(filter)) return filter.forEach(refuseNear);
  if (!isPlainObject(filter)) return;
  for (const key in filter) {
    if (key === '$near' || key === '$nearSphere') throw unsupported(key, 'Use $geoWithin.');
    if (key !== '$in' && key !== '$nin') refuseNear(filter[key]);
  }
}

/** The driver takes an ObjectId for a filter on `_id`. */
function filterOf(given: Document | null): Document {
  if (typeof given !== 'object' || Array.isArray(given))
    throw new RotateError('USAGE', 'A filter is an object, like { status: 404 }.');
  return given?._bsontype === 'ObjectId' ? { _id: given } : (given ?? {});
}

/** To the driver, a negative batch size is a limit, and a negative limit asks for a single batch. */
function limitOf({ limit = 0, batchSize = 0, singleBatch }: RotatingFindOptions): number {
  const most = wholeNumber('limit', Math.abs(batchSize < 0 ? batchSize : limit), 0) || Infinity;
  if (!(singleBatch ?? limit < 0)) return most;
  return Math.min(most, batchSize > 0 ? batchSize : singleBatch ? FIRST_BATCH : Infinity);
}

export function findRequest(
  given: Document,
  options: RotatingFindOptions,
  buffered = false,
): FindRequest {
  const filter = filterOf(given);
  refuseNear(filter);
  const { sort, skip = 0 } = options;
  const projection: Document | undefined = Array.isArray(options.projection)
    ? Object.fromEntries(
        (options.projection.length > 0 ? options.projection : ['_id']).map((field) => [field, 1]),
      )
    : options.projection;
  return {
    kind: 'find',
    buffered,
    maySplit: true,
    filter: copyOf(filter),
    sort: copyOf(sortOrder(sort)),
    projection: projection && !isEmpty(projection) ? copyOf(projection) : undefined,
    skip: wholeNumber('skip', skip, 0),
    limit: limitOf(options),
  };
}

export function countSpec(filter: Document, { skip, limit }: RotatingFindOptions): FindSpec {
  return findRequest(filter, { skip, limit });
}

export function pipelineRequest(given: Document[], buffered: boolean): ReadRequest {
  const pipeline = copyOf(given);
  checkPipeline(pipeline);
  const spec = asFind(pipeline);
  return spec
    ? { kind: 'find', ...spec, buffered, maySplit: true }
    : { kind: 'aggregate', pipeline, buffered };
}

function planTop(request: FindRequest, context: PlanContext): ReadPlan | undefined {
  const { indexed } = request;
  const pipeline = indexed && pipelineOf(request);
  const plan = pipeline && planGroup({ kind: 'aggregate', pipeline, indexed }, context);
  return plan && { ...plan, fallback: { ...request, maySplit: false, indexed: undefined } };
}

function choosePlan(request: ReadRequest, context: PlanContext): ReadPlan {
  switch (request.kind) {
    case 'find':
      return planTop(request, context) ?? planByKey(request, context) ?? planFind(request, context);
    case 'aggregate':
      return (
        planGroup(request, context) ??
        planWithExports(request, context) ??
        planUnion(request, context)
      );
    case 'union':
      return planWithExports(request, context) ?? planUnion(request, context);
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
