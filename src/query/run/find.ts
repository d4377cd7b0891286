import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import type { TimeCodec } from '../../model/time-codec.js';
import { copyOf } from '../../mongo/copy.js';
import type { FindSpec } from '../plan/find-spec.js';
import { sortOrder, unsupported, wholeNumber, type RotatingFindOptions } from '../plan/options.js';
import { isEmpty } from '../plan/targets.js';
import { TimeOrder } from '../plan/time-order.js';
import { findByTime } from './find-by-time.js';
import { sortOnServer } from './find-sorted.js';
import { findAll, findUnsorted } from './find-unsorted.js';
import type { Batches, Query } from './query.js';

/** These sort by distance, which no merge across collections would keep. */
function refuseNear(filter: unknown): void {
  if (Array.isArray(filter)) return filter.forEach(refuseNear);
  if (!isPlainObject(filter)) return;
  for (const key in filter) {
    if (key === '$near' || key === '$nearSphere') throw unsupported(key, 'Use $geoWithin.');
    if (key !== '$in' && key !== '$nin') refuseNear(filter[key]);
  }
}

export function toFindSpec(filter: Document, options: RotatingFindOptions): FindSpec {
  refuseNear(filter);
  const { sort, skip = 0, limit = 0 } = options;
  const projection: Document | undefined = Array.isArray(options.projection)
    ? Object.fromEntries(
        (options.projection.length > 0 ? options.projection : ['_id']).map((field) => [field, 1]),
      )
    : options.projection;
  return {
    filter: copyOf(filter),
    sort: copyOf(sortOrder(sort)),
    projection: projection && !isEmpty(projection) ? copyOf(projection) : undefined,
    skip: wholeNumber('skip', skip, 0),
    // To the driver, a negative limit is a limit too.
    limit: wholeNumber('limit', Math.abs(limit), 0) || Infinity,
  };
}

export function findStrategy(
  { sort }: FindSpec,
  time: TimeCodec,
): 'in turn' | 'merge by time' | 'sort on the server' {
  if (sort.size === 0 || (sort.size === 1 && sort.has('$natural'))) return 'in turn';
  return sort.size === 1 && typeof sort.get(time.path) === 'number'
    ? 'merge by time'
    : 'sort on the server';
}

/** `whole` says that the caller keeps every document, so that they need not come in turn. */
export async function* find(query: Query, spec: FindSpec, whole: boolean): Batches {
  const { filter, sort, projection } = spec;
  let { skip, limit } = spec;
  if (whole && sort.size === 0 && limit === Infinity && skip === 0) {
    yield await findAll(query, filter, projection);
    return;
  }

  const { time } = await query.source.shape();
  const strategy = findStrategy(spec, time);
  const batches =
    strategy === 'in turn'
      ? findUnsorted(query, spec)
      : strategy === 'merge by time'
        ? findByTime(query, spec, new TimeOrder(time, sort.get(time.path) as 1 | -1))
        : sortOnServer(query, spec);
  for await (const batch of batches) {
    const wanted = skip > 0 || batch.length > limit ? batch.slice(skip, skip + limit) : batch;
    skip = Math.max(0, skip - batch.length);
    limit -= wanted.length;
    yield wanted;
    if (limit === 0) return;
  }
}
