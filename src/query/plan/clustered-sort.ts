import type { Document } from 'mongodb';
import { collationFor, type PlanContext } from './layout.js';
import { fieldsOf, hasOperator, someField } from './pipeline.js';
import type { Target } from './targets.js';

/**
 * The sort to send to `targets`, after the conditions in `work`. Scanning a clustered collection
 * backwards, the server loses one end of a range of ids; and under another collation it scans
 * forwards instead. A second key, which no document has, makes it sort the matches.
 */
export function safeSort(
  context: PlanContext,
  targets: Target[],
  sort: Document,
  work: Document,
): Document {
  const clustered = targets.filter(({ member }) => member.options.clusteredIndex);
  if (clustered.length === 0) return sort;
  const [first, second] = fieldsOf(sort);
  if (second || first?.[0] !== '_id' || Number(first[1]) !== -1) return sort;
  const isId = (path: unknown): boolean => typeof path === 'string' && /(^|[$.])_id$/.test(path);
  const isAtRisk =
    context.options.collation ??
    (clustered.some(({ member }) => collationFor(context.layout, member)) ||
      (hasOperator(work, '$gt', '$gte') &&
        someField(work, (name, value) => isId(name) || isId(value))));
  return isAtRisk ? { _id: -1, __mongoRotateNone: 1 } : sort;
}
