import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { stageName } from './pipeline.js';

/** A grouping as two halves, so that each collection can do its own part. */
export interface SplitGroup {
  /** The `$group` that gives one collection's rows. */
  partial: Document;
  /** Turns all the collections' rows into what the pipeline would have given. */
  combine: Document[];
  /** Row fields that may hold sums of fractions. Only whole numbers add up to the same in any order. */
  sums: string[];
}

const FIELD_NAME = /^[^$.][^.]*$/;

/** `$count` and `$sortByCount` are shorthand for a `$group`. */
function expanded(stage: Document): Document[] {
  const name = stageName(stage);
  const body: unknown = stage[name];
  if (name === '$count' && typeof body === 'string' && FIELD_NAME.test(body) && body !== '_id') {
    return [{ $group: { _id: null, [body]: { $sum: 1 } } }, { $unset: '_id' }];
  }
  const isExpression = (
    typeof body === 'string' ? body : isPlainObject(body) ? stageName(body) : ''
  )?.startsWith('$');
  if (name === '$sortByCount' && isExpression) {
    return [{ $group: { _id: body, count: { $sum: 1 } } }, { $sort: { count: -1 } }];
  }
  return [stage];
}

/** Undefined unless the stages begin with a grouping whose accumulators can all be combined. */
export function splitGroup([first, ...others]: Document[]): SplitGroup | undefined {
  const [stage, ...after] = first ? expanded(first) : [];
  const group: unknown = stage?.$group;
  if (!isPlainObject(group) || !('_id' in group)) return undefined;

  const { _id, ...fields } = group;
  const partial: Document = { _id };
  const combined: Document = { _id: '$_id' };
  const result: Document = { _id: '$_id' };
  const sums: string[] = [];
  for (const [position, [field, accumulator]] of Object.entries(fields).entries()) {
    if (
      !FIELD_NAME.test(field) ||
      !isPlainObject(accumulator) ||
      Object.keys(accumulator).length !== 1
    )
      return undefined;
    const operator = stageName(accumulator);
    const operand: unknown = accumulator[operator];
    const [value, count] = [`v${position}`, `n${position}`];
    if (Array.isArray(operand) || !['$sum', '$count', '$avg', '$min', '$max'].includes(operator))
      return undefined;

    const isExtreme = operator === '$min' || operator === '$max';
    partial[value] = operator === '$avg' ? { $sum: operand } : accumulator;
    combined[value] = { [isExtreme ? operator : '$sum']: `$${value}` };
    result[field] = `$${value}`;
    if (!isExtreme && operator !== '$count' && operand !== 1) sums.push(value);
    if (operator === '$avg') {
      partial[count] = { $sum: { $cond: [{ $isNumber: [operand] }, 1, 0] } };
      combined[count] = { $sum: `$${count}` };
      result[field] = {
        $cond: [{ $eq: [`$${count}`, 0] }, null, { $divide: [`$${value}`, `$${count}`] }],
      };
    }
  }
  return {
    partial,
    combine: [{ $group: combined }, { $replaceWith: result }, ...after, ...others],
    sums,
  };
}
