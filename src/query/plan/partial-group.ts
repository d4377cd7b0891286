import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { stageName } from './pipeline.js';

/** A grouping as two halves, so that each collection can do its own part. */
export interface SplitGroup {
  /** The `$group` that gives one collection's rows. */
  partial: Document;
  /** Merges rows with the same key, into rows of the same form. */
  fold: Document[];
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
  result?: (value: unknown, count: string) => Document;
  /** For `$push`, which gives an array of the collections' arrays: the operator that joins two. */
  join?: string;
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

/** A union does these as fast, but an export has none. */
const WITH_EXPORTS: Record<string, Accumulator> = {
  ...ACCUMULATORS,
  $first: { combine: '$first' },
  $last: { combine: '$last' },
  $addToSet: { combine: '$push', join: '$setUnion' },
  $push: { combine: '$push', join: '$concatArrays' },
};

/**
 * The server adds doubles with twice their precision, and rounds once. So that a block's sum is not
 * rounded as well, a double is cut into a whole number, its next 26 bits and the rest, summed apart.
 */
function partsOf(value: unknown): Document[] {
  const isCut = {
    $and: [
      { $eq: [{ $type: [value] }, 'double'] },
      { $gt: [value, -(2 ** 53)] },
      { $lt: [value, 2 ** 53] },
    ],
  };
  const whole = { $trunc: [value] };
  const coarse = { $divide: [{ $trunc: { $multiply: [value, 2 ** 26] } }, 2 ** 26] };
  return [
    { $cond: [isCut, whole, value] },
    { $cond: [isCut, { $subtract: [coarse, whole] }, 0] },
    { $cond: [isCut, { $subtract: [value, coarse] }, 0] },
  ];
}

const FIELD_NAME = /^[^$.][^.]*$/;

/** As the server spells out a `$bucket`. */
function bucketStages(bucket: Document): Document[] {
  const { groupBy, output = { count: { $sum: 1 } } } = bucket;
  const edges = (bucket.boundaries as unknown[]).map(($literal) => ({ $literal }));
  const branches = edges.slice(1).map((end, position) => ({
    case: { $and: [{ $gte: [groupBy, edges[position]] }, { $lt: [groupBy, end] }] },
    then: edges[position],
  }));
  const $switch = {
    branches,
    ...('default' in bucket && { default: { $literal: bucket.default } }),
  };
  return [{ $group: { _id: { $switch }, ...output } }, { $sort: { _id: 1 } }];
}

/** Some stages are shorthand for a `$group`. */
function expanded(stage: Document, hasExports: boolean): Document[] {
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
  if (hasExports && Array.isArray(stage.$bucket?.boundaries)) return bucketStages(stage.$bucket);
  return [stage];
}

/** Undefined unless the stages begin with a grouping whose accumulators can all be combined. */
export function splitGroup(
  [first, ...others]: Document[],
  { hasExports = false, splitsSums = false } = {},
): SplitGroup | undefined {
  const [stage, ...after] = first ? expanded(first, hasExports) : [];
  const group: unknown = stage?.$group;
  if (!isPlainObject(group) || !('_id' in group)) return undefined;

  const { _id, ...fields } = group;
  const partial: Document = { _id };
  const combined: Document = { _id: '$_id' };
  const result: Document = { _id: '$_id' };
  const joins: Document = {};
  const sums: string[] = [];
  for (const [position, [field, accumulator]] of Object.entries(fields).entries()) {
    const [[operator, operand] = [], another] = isPlainObject(accumulator)
      ? Object.entries(accumulator)
      : [];
    const split = operator?.startsWith('$') && (hasExports ? WITH_EXPORTS : ACCUMULATORS)[operator];
    if (!split || another || Array.isArray(operand) || !FIELD_NAME.test(field)) return undefined;

    const names = [`v${position}`, `n${position}`] as const;
    for (const [index, part] of (split.partial?.(operand) ?? [accumulator]).entries()) {
      partial[names[index]!] = part;
      combined[names[index]!] = { [split.combine]: `$${names[index]}` };
    }
    let value: unknown = `$${names[0]}`;
    if (split.join) {
      const joined = { [split.join]: ['$$value', '$$this'] };
      joins[names[0]] = { $reduce: { input: value, initialValue: [], in: joined } };
    }
    const isSum = '$sum' in partial[names[0]] && operand !== 1;
    if (isSum && splitsSums) {
      const parts = partsOf(operand).map((part, index) => {
        const name = names[0] + 'x'.repeat(index);
        [partial[name], combined[name]] = [{ $sum: part }, { $sum: `$${name}` }];
        return `$${name}`;
      });
      value = { $sum: parts };
    } else if (isSum) sums.push(names[0]);
    result[field] = split.result?.(value, `$${names[1]}`) ?? value;
  }
  const fold = [{ $group: combined }, ...(Object.keys(joins).length > 0 ? [{ $set: joins }] : [])];
  return {
    partial,
    fold,
    combine: [...fold, { $replaceWith: result }, ...after, ...others],
    sums,
  };
}
