import type { Document } from 'mongodb';
import type { TimeCodec } from '../../model/time-codec.js';
import { mostNeeded, type FindSpec } from '../plan/find-spec.js';
import { isFindOnly, keyedProjection } from '../plan/projection.js';
import { both } from '../plan/targets.js';
import { findByBundle } from './find-unsorted.js';
import { identityOf } from './given.js';
import type { Batches, Query } from './query.js';
import { aggregateUnion } from './union-read.js';

const FROM = '__mongoRotateFrom';

/** Looks sorted documents up again, to apply a projection that only `find` understands. */
async function project(
  query: Query,
  spec: FindSpec,
  time: TimeCodec,
  sorted: Document[],
): Promise<Document[]> {
  const bare = keyedProjection(undefined, time);
  const keys = keyedProjection(spec.projection, time);
  const filter = both(spec.filter, { _id: { $in: sorted.map(({ _id }): unknown => _id) } });
  const found = new Map<string, { from: string; document: Document }[]>();
  for (const { bundle, documents } of await findByBundle(query, filter, keys.projection)) {
    for (const document of documents) {
      const identity = identityOf(document, keys);
      found.set(identity, [
        ...(found.get(identity) ?? []),
        { from: bundle[0].member.id, document },
      ]);
      keys.strip?.(document);
    }
  }
  return sorted
    .map((document) => {
      // Several collections may have this `_id` and time. A refile may also have moved it since.
      const candidates = found.get(identityOf(document, bare)) ?? [];
      const position = candidates.findIndex(({ from }) => from === document[FROM]);
      return candidates.splice(position, 1)[0]?.document;
    })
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
  const keysOnly = { $project: { [time.path.split('.')[0]!]: 1, [FROM]: 1 } };
  for await (const sorted of aggregateUnion(query, [...pipeline, keysOnly], FROM)) {
    yield await project(query, spec, time, sorted);
  }
}
