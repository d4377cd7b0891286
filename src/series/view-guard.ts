import type { Document } from 'mongodb';
import { STATE } from './state.js';

const MESSAGE =
  'mongo-rotate: the collections changed during this query. Run it again; if it keeps failing, run a pass.';

/**
 * The last stage of a view. It adds no document, and raises an error unless the state still has the
 * `layoutVersion` that the view was built for and the last change came before the query began.
 * `$$NOW` is fixed when a query begins.
 */
export function guardStage(series: string, version: number): Document {
  const isStale = {
    $and: [
      // Under the view's collation, "Events" may equal "events".
      { $eq: [{ $indexOfBytes: ['$_id', series] }, 0] },
      { $eq: ['$_id', series] },
      { $or: [{ $ne: ['$layoutVersion', '$$version'] }, { $gt: ['$changedAt', '$$NOW'] }] },
    ],
  };
  // No operator raises an error, but a failed conversion quotes its input.
  const check = { $let: { vars: { version }, in: { $toInt: { $cond: [isStale, MESSAGE, 0] } } } };
  // The $group keeps a query's own filter from being moved ahead of the check.
  const pipeline = [{ $match: { _id: series, $expr: check } }, { $group: { _id: null } }];
  return { $unionWith: { coll: STATE, pipeline } };
}

/** The version in a view's guard, if it has one. */
export function guardedVersion(pipeline?: Document[]): number | undefined {
  const branch: Document | undefined = pipeline?.at(-1)?.$unionWith;
  if (branch?.coll !== STATE) return undefined;
  return branch.pipeline?.[0]?.$match?.$expr?.$let?.vars.version as number | undefined;
}
