import type { Document } from 'mongodb';
import { rawArray } from '../../mongo/raw-array.js';
import type { RawValue } from '../../mongo/raw.js';
import { MOST_COLLECTED, overLimit } from '../plan/exports/limits.js';
import { lookUpRequest } from '../plan/find.js';
import type { FindSpec } from '../plan/options.js';
import { planRead } from '../plan/planner.js';
import {
  type FacetPlan,
  type FindRequest,
  type ReadPlan,
  type ReadRequest,
  type UnionPlan,
} from '../plan/read-plan.js';
import { isDeepSkip } from '../plan/skip.js';
import { batchesOf, NeedsFallback, type Batches, type ReadAttempt } from './attempt.js';
import { concatenate } from './concatenate.js';
import { collect } from './exports/collect.js';
import { firstMatch } from './first.js';
import { gather, mergeOnServer } from './gather.js';
import { combine, groupAndCombine } from './group.js';
import { withIndexed } from './indexed.js';
import { inSortedOrder } from './look-up.js';
import { TimeMerge } from './merge.js';
import type { Query } from './query.js';
import { resumePointFor, type ResumePoint } from './resume.js';
import { Retries } from './retries.js';
import { skipAhead } from './skip.js';

const FACET_ROW = '__mongoRotateFacet';

async function* runUnion(attempt: ReadAttempt, plan: UnionPlan): Batches {
  const cursor = attempt.open(plan.commands[0]!);
  if (plan.buffered) return yield { documents: await cursor.toArray() };
  yield* batchesOf(cursor);
}

async function* lookUp(attempt: ReadAttempt, plan: ReadPlan): Batches {
  for await (const { documents, isLast } of run(attempt, plan)) {
    await attempt.confirm();
    const ids = documents.map(({ _id }): unknown => _id);
    const found = ids.length > 0 ? execute(attempt.query, lookUpRequest(plan, ids)) : [];
    yield { documents: await inSortedOrder(documents, found, plan.lookUp!.keys), isLast };
  }
}

async function* runFacets(attempt: ReadAttempt, plan: FacetPlan): Batches {
  const { query } = attempt;
  // The driver can leave a document as bytes only inside an array.
  const $project = { _id: 0, [FACET_ROW]: { $concatArrays: [['$$ROOT']] } };
  query.driverOptions.fieldsAsRaw = { ...query.driverOptions.fieldsAsRaw, [FACET_ROW]: true };
  const results = new Map<string, RawValue>();
  let bytes = 0;
  for (const [name, stages] of plan.facets) {
    const rows: Buffer[] = [];
    const request: ReadRequest = { kind: 'aggregate', pipeline: [...stages, { $project }] };
    for await (const { documents } of execute(query, request)) {
      for (const document of documents) {
        bytes += rows[rows.push(document[FACET_ROW][0]) - 1]!.length + 8;
        if (bytes > MOST_COLLECTED) throw overLimit('the result of a $facet', MOST_COLLECTED);
      }
    }
    results.set(name, rawArray(rows));
  }
  yield* combine(attempt, [results], plan.combine);
}

function run(attempt: ReadAttempt, plan: ReadPlan): Batches {
  switch (plan.kind) {
    case 'concatenate':
      return concatenate(attempt, plan);
    case 'first':
      return firstMatch(attempt, plan);
    case 'merge':
      return new TimeMerge(attempt, plan).batches();
    case 'group':
      return groupAndCombine(attempt, plan);
    case 'union':
      return runUnion(attempt, plan);
    case 'collect':
      return collect(attempt, plan);
    case 'facet':
      return runFacets(attempt, plan);
    case 'gather':
      return (plan.isSorted ? mergeOnServer : gather)(attempt, plan);
  }
}

async function* atOnce(batches: Batches): Batches {
  const all: Document[][] = [];
  for await (const { documents } of batches) all.push(documents);
  yield { documents: all.flat() };
}

function results(attempt: ReadAttempt, plan: ReadPlan): Batches {
  const batches = (plan.lookUp ? lookUp : run)(attempt, plan);
  return (plan.kind === 'gather' || plan.kind === 'collect') && plan.buffered
    ? atOnce(batches)
    : batches;
}

/**
 * Runs every read. Each attempt plans what is left of the request on the current layout, and a batch
 * is returned only once that layout is confirmed. A change, an outage or a fallback starts another.
 */
export async function* execute(query: Query, request: ReadRequest): Batches {
  let { skip, limit } = request.kind === 'find' ? request : { skip: 0, limit: Infinity };
  let retries = new Retries(query);
  let point: ResumePoint | undefined;
  for (;;) {
    let attempt: ReadAttempt | undefined;
    let plan: ReadPlan | undefined;
    try {
      attempt = await retries.nextAttempt(request);
      const rest = point?.resume(request as FindRequest, attempt.layout);
      plan = planRead(
        rest?.request ?? (await withIndexed(query.source, request, attempt)),
        attempt,
      );
      attempt.begin(plan);
      if (request.kind === 'find' && !point) {
        ({ skip } = request);
        if (isDeepSkip(request, plan, attempt)) {
          const ahead = await skipAhead(attempt, request, plan);
          // A fallback starts from the request as it was, since it may find more before that time.
          plan = { ...planRead(ahead, attempt), fallback: plan.fallback };
          ({ skip } = ahead);
        }
      }
      for await (const batch of results(attempt, plan)) {
        if (rest) batch.documents = rest.skipReturned(batch);
        const { documents } = batch;
        if (documents.length > 0) {
          await attempt.confirm();
          retries.failures = 0;
          point = resumePointFor(plan, attempt.layout, point);
        } else if (point && attempt.layout.isStrict) {
          // By name, a collection that has been renamed looks empty, and must not count as read.
          await attempt.confirm();
        }
        point?.advance(batch);
        if (skip > 0 || documents.length > limit)
          batch.documents = documents.slice(skip, skip + limit);
        skip = Math.max(0, skip - documents.length);
        limit -= batch.documents.length;
        if (plan.keys?.strip) batch.documents.forEach(plan.keys.strip);
        if (batch.documents.length > 0) yield batch;
        if (limit === 0) return;
      }
      return await attempt.confirm();
    } catch (error) {
      if (error instanceof NeedsFallback)
        [request, retries] = [error.request ?? plan!.fallback!, new Retries(query)];
      else retries.failed(error);
    } finally {
      await attempt?.close();
    }
  }
}

export async function readAll(query: Query, request: ReadRequest): Promise<Document[]> {
  const batches: Document[][] = [];
  for await (const { documents } of execute(query, request)) batches.push(documents);
  return batches.flat();
}

export async function count(query: Query, spec?: FindSpec): Promise<number> {
  const [total] = await readAll(
    query,
    spec ? { ...spec, kind: 'count' } : { kind: 'estimatedCount' },
  );
  return Math.min(spec?.limit ?? Infinity, Math.max(0, total!.n - (spec?.skip ?? 0)));
}
