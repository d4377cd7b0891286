import type { Document } from 'mongodb';
import { planFind } from './find.js';
import { planCount, planDistinct, planEstimatedCount, planGroup } from './group.js';
import type { Layout, PlanContext } from './layout.js';
import { asFind, checkPipeline } from './pipeline.js';
import type { ReadPlan, ReadRequest } from './read-plan.js';
import { planUnion } from './union.js';

export function pipelineRequest(pipeline: Document[], buffered: boolean): ReadRequest {
  checkPipeline(pipeline);
  const spec = asFind(pipeline);
  return spec ? { kind: 'find', ...spec, buffered } : { kind: 'aggregate', pipeline, buffered };
}

/** Decides how a request is read from a layout. It does no I/O. */
export function planRead(request: ReadRequest, context: PlanContext): ReadPlan {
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

/** The server keeps no running totals for a snapshot, and mongos refuses `distinct` at one. */
export function allowsSnapshot({ kind }: ReadRequest, { isSharded, members }: Layout): boolean {
  if (kind === 'estimatedCount' || (kind === 'distinct' && isSharded)) return false;
  return !members.some(({ options }) => options.capped);
}
