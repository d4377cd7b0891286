import type { Document } from 'mongodb';
import type { TimeField } from '../calendar/time-field.js';
import { mostNeeded, type FindSpec } from './find-spec.js';
import { findAll } from './find-unsorted.js';
import { identityOf } from './given.js';
import { isFindOnly, keyedProjection } from './projection.js';
import type { Batches, Query } from './query.js';
import { both } from './targets.js';
import { aggregateUnion } from './union-read.js';

/** Looks sorted documents up again, to apply a projection that only `find` understands. */
async function project(
  query: Query,
  spec: FindSpec,
  time: TimeField,
  sorted: Document[],
): Promise<Document[]> {
  const bare = keyedProjection(undefined, time);
  const keys = keyedProjection(spec.projection, time);
  const filter = both(spec.filter, { _id: { $in: sorted.map(({ _id }): unknown => _id) } });
  const found = new Map<string, Document[]>();
  for (const document of await findAll(query, filter, keys.projection)) {
    const identity = identityOf(document, keys);
    found.set(identity, [...(found.get(identity) ?? []), document]);
    keys.strip?.(document);
  }
  return sorted
    .map((document) => found.get(identityOf(document, bare))?.pop())
    .filter((document) => document !== undefined);
}

/**
 * Lets the server do the sort, as no client orders BSON exactly as it does. It has read
 * everything by its first reply, so later changes cannot touch the rest. The caller skips.
 */
export async function* sortOnServer(query: Query, spec: FindSpec): Batches {
  const { filter, sort, projection } = spec;
  const limit = mostNeeded(spec);
  const pipeline = [{ $match: filter }, { $sort: sort }, ...(limit ? [{ $limit: limit }] : [])];
  if (!isFindOnly(projection)) {
    return yield* aggregateUnion(
      query,
      projection ? [...pipeline, { $project: projection }] : pipeline,
    );
  }
  const { time } = await query.source.shape();
  const keysOnly = { $project: { [time.path.split('.')[0]!]: 1 } };
  for await (const sorted of aggregateUnion(query, [...pipeline, keysOnly])) {
    yield await project(query, spec, time, sorted);
  }
}
