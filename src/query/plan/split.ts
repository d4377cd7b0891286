import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { narrowedFor } from './gather.js';
import { hasOperator, isPipeline, splitPipeline, topOfEach } from './pipeline.js';
import { splitGroup, type Split, type SplitOptions } from './split-group.js';
import { sortKeysOf } from './split-ranks.js';

/** Beyond this, sending each collection's first documents back costs what sorting apart saves. */
const LARGEST_TOP = 1000;

/** The first few of all the documents are among the first few of each collection. */
function splitTop(stages: Document[]): Split | undefined {
  const fold = topOfEach(stages);
  if (!(fold.at(-1)?.$limit <= LARGEST_TOP) || hasOperator(stages, '$meta')) return undefined;
  return { partial: [...fold, ...narrowedFor(stages)], fold, combine: stages, isTop: true };
}

/** A collection gives one row, with a list of rows for each facet. */
function splitFacets(facets: unknown, sort: Document[], options: SplitOptions): Split | undefined {
  if (!isPlainObject(facets) || hasOperator(facets, '$meta', '$facet')) return undefined;
  const [partial, fold, combine, checks]: [Document, Document, Document, Document] = [
    {},
    {},
    {},
    {},
  ];
  const sums: string[][] = [];
  for (const [position, [name, stages]] of Object.entries(facets).entries()) {
    if (!isPipeline(stages)) return undefined;
    const { rest } = splitPipeline(stages);
    const each = stages.slice(0, stages.length - rest.length);
    // A filter is the only such stage that is sure to leave the sort's fields alone.
    if (sort.length > 0 && !each.every((stage) => '$match' in stage)) return undefined;
    const split = splitStages([...sort, ...rest], options);
    if (!split) return undefined;

    const field = `f${position}`;
    const rows = [{ $unwind: `$${field}` }, { $replaceWith: `$${field}` }];
    partial[field] = [...each, ...split.partial];
    fold[field] = [...rows, ...split.fold];
    combine[name] = [...rows, ...split.combine];
    if (split.checkSums) checks[field] = [...rows, ...split.checkSums];
    sums.push(...(split.sums ?? []).map((path) => [field, ...path]));
  }
  const anyFailed = { $or: Object.keys(checks).map((field) => ({ [field]: { $ne: [] } })) };
  return {
    partial: [{ $facet: partial }],
    fold: [{ $facet: fold }],
    combine: [{ $facet: combine }],
    ...(sums.length > 0 && { sums, checkSums: [{ $facet: checks }, { $match: anyFailed }] }),
    hasLists: true,
  };
}

/** Undefined unless the stages begin with a summary that each collection can work out apart. */
export function splitStages(stages: Document[], options: SplitOptions): Split | undefined {
  const isSorted = stages.length > 0 && '$sort' in stages[0]!;
  const order = isSorted ? sortKeysOf(stages[0]!.$sort) : undefined;
  const [first, ...after] = stages.slice(isSorted ? 1 : 0);
  if (!first || (isSorted && !order)) return undefined;
  const split =
    '$facet' in first
      ? splitFacets(first.$facet, stages.slice(0, isSorted ? 1 : 0), options)
      : splitGroup(first, order, options);
  return split ? { ...split, combine: [...split.combine, ...after] } : splitTop(stages);
}
