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

interface Accumulator {
  /** What each collection accumulates: a value, and perhaps a count. By default, the same as asked. */
  partial?: (operand: unknown) => Document[];
  /** The accumulator that combines the collections' values, and their counts. */
  combine: string;
  /** The final expression. By default, the combined value. */
  result?: (value: string, count: string) => Document;
}

/** The accumulators that can be split. A pipeline with any other runs as a union. */
const ACCUMULATORS: Record<string, Accumulator> = {
  $sum: { combine: '$sum' },
  $count: { combine: '$sum' },
  $min: { combine: '$min' },
  $max: { combine: '$max' },
  $avg: {
    partial: (operand) => [
      { $sum: operand },
      { $sum: { $cond: [{ $isNumber: [operand] }, 1, 0] } },
    ],
    combine: '$sum',
    result: (value, count) => ({ $cond: [{ $eq: [count, 0] }, null, { $divide: [value, count] }] }),
  },
};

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
    const [[operator, operand] = [], another] = isPlainObject(accumulator)
      ? Object.entries(accumulator)
      : [];
    const split = operator?.startsWith('$') && ACCUMULATORS[operator];
    if (!split || another || Array.isArray(operand) || !FIELD_NAME.test(field)) return undefined;

    const names = [`v${position}`, `n${position}`] as const;
    for (const [index, part] of (split.partial?.(operand) ?? [accumulator]).entries()) {
      partial[names[index]!] = part;
      combined[names[index]!] = { [split.combine]: `$${names[index]}` };
    }
    result[field] = split.result?.(`$${names[0]}`, `$${names[1]}`) ?? `$${names[0]}`;
    if ('$sum' in partial[names[0]] && operand !== 1) sums.push(names[0]);
  }
  return {
    partial,
    combine: [{ $group: combined }, { $replaceWith: result }, ...after, ...others],
    sums,
  };
}
