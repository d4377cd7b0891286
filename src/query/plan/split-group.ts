import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { isCount, stageName } from './pipeline.js';
import {
  entryOf,
  entryOrder,
  entryRows,
  sortKeysOf,
  valueOf,
  type Ranking,
  type SortKeys,
} from './split-ranks.js';
import { isUnsafeSum, partsOf, sumNotes } from './split-sums.js';

/** Stages as two halves, so that each collection can do its own part. */
export interface Split {
  /** Gives one collection's rows. */
  partial: Document[];
  /** Merges rows into fewer of the same form. It may be repeated. */
  fold: Document[];
  /** Turns all the collections' rows into what the stages would have given. */
  combine: Document[];
  /** The paths of the rows' sums. */
  sums?: string[][];
  /** Gives a document if those sums do not add up to what the values would. */
  checkSums?: Document[];
  /** A row has a list of any length, and so may be too large for the server to return. */
  hasLists?: boolean;
  /** The rows carry values that they are sorted by again. */
  isRanked?: boolean;
  /** The rows are the first few documents. */
  isTop?: boolean;
}

export interface SplitOptions {
  hasExports?: boolean;
  /** Doubles are summed in parts that add up exactly. */
  splitsSums?: boolean;
}

/** How one accumulator is split. */
interface Halves {
  /** What each collection accumulates. By default, the same as asked. */
  partial?: Document;
  /** The accumulator that combines the collections' values. */
  combine: Document;
  /** Gives what that accumulated the form of one collection's value. */
  join?: Document;
  ranking?: Ranking;
  /** For one that needs sorted input: a partial that gives the same without. */
  unsorted?: Document;
}

/** `name` is the row field for the value. `order` is that of the documents, if they are sorted. */
type Splitter = (name: string, operand: Document, order?: SortKeys) => Halves | undefined;

const FIELD_NAME = /^[^$.][^.]*$/;

function by(operator: string): Splitter {
  return (name) => ({ combine: { [operator]: `$${name}` } });
}

function joinedBy(operator: string, name: string): Document {
  const joined = { [operator]: ['$$value', '$$this'] };
  return { $reduce: { input: `$${name}`, initialValue: [], in: joined } };
}

/** An `n` that is an expression could not be worked out again from the rows. */
function hasFixedN(operand: Document, field: string): boolean {
  return isPlainObject(operand) && isCount(operand.n, 1) && operand[field] !== undefined;
}

/** For an accumulator that is also an operator on arrays. */
function someOf(operator: string): Splitter {
  return (name, operand) => {
    if (!hasFixedN(operand, 'input')) return undefined;
    const input = joinedBy('$concatArrays', name);
    return { combine: { $push: `$${name}` }, join: { [operator]: { input, n: operand.n } } };
  };
}

/** `$top` and its like. */
function endByOwnOrder(operator: string): Splitter {
  const isList = operator.endsWith('N');
  return (name, operand) => {
    const keys = isPlainObject(operand) && sortKeysOf(operand.sortBy);
    if (!keys || operand.output === undefined || (isList && !hasFixedN(operand, 'output')))
      return undefined;
    // Other accumulators' rows lose to this one's, and are left out if they still get in.
    const sortBy = { [`${name}Has`]: operator.startsWith('$top') ? -1 : 1, ...entryOrder(keys) };
    return {
      partial: { [operator]: { ...operand, output: entryOf(operand.output, keys) } },
      combine: { [operator]: { ...operand, sortBy, output: `$${name}` } },
      join: isList ? { $filter: { input: `$${name}`, cond: { $isArray: '$$this' } } } : undefined,
      ranking: { name, isList, keys },
    };
  };
}

/** `$first` and its like. */
function endOfInput(operator: string): Splitter {
  const isList = operator.endsWith('N');
  return (name, operand, keys) => {
    const input = `$${name}`;
    if (isList && !(keys && hasFixedN(operand, 'input'))) return someOf(operator)(name, operand);
    const join = { [operator]: isList ? { input, n: operand.n } : input };
    if (!keys) return { combine: { $push: input }, join };
    // An accumulator takes no bare array.
    const entry = { $concatArrays: [entryOf(isList ? operand.input : operand, keys)] };
    const partial = { [operator]: isList ? { ...operand, input: entry } : entry };
    const end = operator.replace('first', 'top').replace('last', 'bottom');
    const choice = { sortBy: new Map(keys), output: entry.$concatArrays[0] };
    const unsorted = { [end]: isList ? { ...choice, n: operand.n } : choice };
    return { partial, unsorted, combine: { $push: input }, join, ranking: { name, isList, keys } };
  };
}

function listOf(join: string, name: string): Halves {
  return { combine: { $push: `$${name}` }, join: joinedBy(join, name) };
}

/** The accumulators that can be split. A pipeline with any other runs as a union. */
const ACCUMULATORS: Record<string, Splitter> = {
  $sum: by('$sum'),
  $count: by('$sum'),
  $avg: (name, operand) => ({ partial: { $sum: operand }, combine: { $sum: `$${name}` } }),
  $min: by('$min'),
  $max: by('$max'),
  $minN: someOf('$minN'),
  $maxN: someOf('$maxN'),
  $top: endByOwnOrder('$top'),
  $topN: endByOwnOrder('$topN'),
  $bottom: endByOwnOrder('$bottom'),
  $bottomN: endByOwnOrder('$bottomN'),
  $first: endOfInput('$first'),
  $firstN: endOfInput('$firstN'),
  $last: endOfInput('$last'),
  $lastN: endOfInput('$lastN'),
  $addToSet: (name) => listOf('$setUnion', name),
  $push: (name, _, order) => (order ? undefined : listOf('$concatArrays', name)),
};

/** A stage that groups. */
interface Grouping {
  fields: Document;
  /** The same stage with other accumulators. */
  with: (fields: Document) => Document;
  /** What it does after grouping. */
  after: Document[];
}

function groupBy(_id: unknown, fields: Document, ...after: Document[]): Grouping {
  return { fields, with: (others) => ({ $group: { _id, ...others } }), after };
}

function groupingOf(stage: Document): Grouping | undefined {
  const name = stageName(stage);
  const body: unknown = stage[name];
  const count = { $sum: 1 };
  if (name === '$count' && typeof body === 'string')
    return groupBy(null, { [body]: count }, { $unset: '_id' });
  const operand = typeof body === 'string' ? body : isPlainObject(body) ? stageName(body) : '';
  if (name === '$sortByCount' && operand?.startsWith('$'))
    return groupBy(body, { count }, { $sort: { count: -1 } });
  if (!isPlainObject(body)) return undefined;
  const { _id, ...fields } = body;
  if (name === '$group' && '_id' in body) return groupBy(_id, fields);
  const { output = { count } } = body;
  if (name !== '$bucket' || !isPlainObject(output)) return undefined;
  return {
    fields: output,
    with: (others) => ({ $bucket: { ...body, output: others } }),
    after: [{ $sort: { _id: 1 } }],
  };
}

/** Undefined unless the stage is a grouping whose accumulators can all be combined. */
export function splitGroup(
  stage: Document,
  order: SortKeys | undefined,
  { hasExports, splitsSums }: SplitOptions,
): Split | undefined {
  const grouping = groupingOf(stage);
  if (!grouping) return undefined;

  const partial: Document = {};
  const combined: Document = {};
  const joins: Document = {};
  const result: Document = { _id: '$_id' };
  const rankings: Ranking[] = [];
  const sums: string[] = [];
  const unsorted: Document = {};
  const ends = new Set<string>();
  let hasLists = false;
  function addSum(name: string, value: unknown): string {
    [partial[name], combined[name]] = [{ $sum: value }, { $sum: `$${name}` }];
    return `$${name}`;
  }

  for (const [position, [field, accumulator]] of Object.entries(grouping.fields).entries()) {
    const [[operator = '', operand] = [], another] = isPlainObject(accumulator)
      ? Object.entries(accumulator)
      : [];
    const name = `v${position}`;
    const isValid = operator.startsWith('$') && !another && !Array.isArray(operand);
    const halves = isValid && ACCUMULATORS[operator]?.(name, operand as Document, order);
    if (!halves || field === '_id' || !FIELD_NAME.test(field)) return undefined;
    // Its rows are as large as its input, so a union is faster. But an export has none.
    if (operator === '$push' && !hasExports) return undefined;

    partial[name] = halves.partial ?? accumulator;
    combined[name] = halves.combine;
    if (halves.join) joins[name] = halves.join;
    if (halves.ranking) rankings.push(halves.ranking);
    if (halves.unsorted) {
      unsorted[name] = halves.unsorted;
      ends.add(operator + (halves.ranking!.isList ? (operand as Document).n : ''));
    }
    hasLists ||= /^\$(addToSet|push|\w+N)$/.test(operator);
    result[field] = halves.ranking ? valueOf(halves.ranking) : `$${name}`;

    const count =
      operator === '$avg' && addSum(`n${position}`, { $cond: [{ $isNumber: [operand] }, 1, 0] });
    if ('$sum' in partial[name] && operand !== 1) {
      const parts = splitsSums && partsOf(operand);
      if (!parts) sums.push(name);
      else result[field] = { $sum: parts.map((part, at) => addSum(name + 'x'.repeat(at), part)) };
    }
    if (count)
      result[field] = { $cond: [{ $eq: [count, 0] }, null, { $divide: [result[field], count] }] };
  }

  // `$top` is several times faster than a sort. But two kinds of it may settle a tie differently,
  // and it orders a path through an array in its own way.
  const needsSort = ends.size > 1 || (ends.size > 0 && order!.some(([path]) => path.includes('.')));

  const notes = Object.assign({}, ...sums.map(sumNotes)) as Document;
  // The rows of an export's blocks are folded before they are checked.
  const kept = { ...combined, ...(hasExports && notes) };
  const fold = [
    ...entryRows(rankings, Object.keys(kept)),
    ...(ends.size > 0 ? [{ $sort: entryOrder(order!) }] : []),
    { $group: { _id: '$_id', ...kept } },
    ...(Object.keys(joins).length > 0 ? [{ $set: joins }] : []),
  ];
  const totals = Object.fromEntries(sums.map((name) => [name, combined[name] as Document]));
  const checkSums = [
    { $group: { _id: '$_id', ...totals, ...notes } },
    { $match: { $expr: { $or: sums.map(isUnsafeSum) } } },
    { $limit: 1 },
  ];
  return {
    partial: needsSort
      ? [{ $sort: new Map(order) }, grouping.with(partial)]
      : [grouping.with({ ...partial, ...unsorted })],
    fold,
    combine: [...fold, { $replaceWith: result }, ...grouping.after],
    ...(sums.length > 0 && { sums: sums.map((name) => [name]), checkSums }),
    hasLists,
    isRanked: rankings.length > 0,
  };
}
