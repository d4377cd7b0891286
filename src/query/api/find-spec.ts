import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import {
  sortOrder,
  unsupported,
  wholeNumber,
  type FindSpec,
  type RotatingFindOptions,
} from '../plan/options.js';
import { isEmpty } from '../plan/targets.js';
import { copyOf } from './arguments.js';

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
