import type { Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../../documents.js';
import { RotateError } from '../../errors.js';
import { sortOrder, unsupported, type FindSpec } from './options.js';
import { isFindOnly } from './projection.js';
import { both, isEmpty } from './targets.js';

/** Stages that give the same result on each collection apart as on all together. */
const PER_DOCUMENT = new Set([
  '$match',
  '$project',
  '$set',
  '$addFields',
  '$unset',
  '$unwind',
  '$replaceRoot',
  '$replaceWith',
  '$redact',
]);
/** Stages that read all their input before they give anything. */
const BLOCKING = new Set([
  '$sort',
  '$group',
  '$count',
  '$sortByCount',
  '$bucket',
  '$bucketAuto',
  '$facet',
]);
const ONE_COLLECTION_ONLY =
  /^\$(geoNear|search\w*|vectorSearch|\w+Fusion|\w+Stats|changeStream\w*|currentOp|documents|list\w+|querySettings|shardedDataDistribution|_internal\w+)$/;

export const OUTPUT_STAGES = ['$out', '$merge'];

export function stageName(stage: Document): string {
  return Object.keys(stage)[0]!;
}

/** The fields of a document or a Map, or the elements of an array. Any other value has none. */
export function fieldsOf(value: unknown): [name: unknown, value: unknown][] {
  if (Array.isArray(value)) return [...value.entries()];
  return isPlainObject(value) ? Object.entries(value) : types.isMap(value) ? [...value] : [];
}

/** Whether any field or array element, at any depth, passes the test. */
export function someField(
  within: unknown,
  test: (name: unknown, value: unknown) => boolean,
): boolean {
  if (typeof within !== 'object') return false;
  return fieldsOf(within).some(([name, value]) => test(name, value) || someField(value, test));
}

export function hasOperator(within: unknown, ...operators: unknown[]): boolean {
  return someField(within, (name) => operators.includes(name));
}

export function isPipeline(stages: unknown): stages is Document[] {
  return (
    Array.isArray(stages) &&
    stages.every((stage) => isPlainObject(stage) && Object.keys(stage).length === 1)
  );
}

export function checkPipeline(pipeline: Document[]): void {
  if (!isPipeline(pipeline)) {
    throw new RotateError(
      'USAGE',
      'A pipeline is an array of stages with one operator each, like [{ $match: {} }].',
    );
  }
  const output = pipeline.map(stageName).find((name) => OUTPUT_STAGES.includes(name));
  if (output) throw new RotateError('USAGE', `${output} can only be the last stage of a pipeline.`);
  const refused = pipeline.map(stageName).find((name) => ONE_COLLECTION_ONLY.test(name));
  if (refused) throw unsupported(`The stage ${refused}`, 'Run it on one collection directly.');
}

export interface SplitPipeline {
  /** The leading `$match` stages, as one filter. */
  filter: Document;
  /** The per-document stages after them. */
  each: Document[];
  /** What needs all the documents together. */
  rest: Document[];
}

export function splitPipeline(pipeline: Document[]): SplitPipeline {
  const endOf = (belongs: (stage: Document) => boolean): number => {
    const position = pipeline.findIndex((stage) => !belongs(stage));
    return position < 0 ? pipeline.length : position;
  };
  const matches = endOf((stage) => stageName(stage) === '$match');
  const perDocument = endOf((stage) => PER_DOCUMENT.has(stageName(stage)));
  return {
    filter: pipeline.slice(0, matches).reduce((filter, { $match }) => both(filter, $match), {}),
    each: pipeline.slice(matches, perDocument),
    rest: pipeline.slice(perDocument),
  };
}

export function isBlocking(stages: Document[]): boolean {
  return stages.some((stage) => BLOCKING.has(stageName(stage)));
}

export function isCount(value: unknown, least: number): value is number {
  return Number.isSafeInteger(value) && (value as number) >= least;
}

/** Takes `$sort`, `$skip` and `$limit`, each if it is there, off the front of the stages. */
function takeWindow(stages: Document[]): {
  sort?: Document;
  skip: number;
  limit: number;
  after: Document[];
} {
  const after = [...stages];
  const sort: Document | undefined = after[0]?.$sort && after.shift()!.$sort;
  const skip = isCount(after[0]?.$skip, 0) ? (after.shift()!.$skip as number) : 0;
  const limit = isCount(after[0]?.$limit, 1) ? (after.shift()!.$limit as number) : Infinity;
  return { sort, skip, limit, after };
}

/** Stages for each branch that leave out what the limit at the start of `rest` would. */
export function topOfEach(rest: Document[]): Document[] {
  const { sort, skip, limit } = takeWindow(rest);
  return isCount(skip + limit, 1)
    ? [...(sort ? [{ $sort: sort }] : []), { $limit: skip + limit }]
    : [];
}

/** The find that a pipeline amounts to, if it does. A find can merge, and resume after a change. */
export function asFind(pipeline: Document[]): FindSpec | undefined {
  const { filter, each, rest } = splitPipeline(pipeline);
  const { sort, skip, limit, after } = takeWindow([...each, ...rest]);
  const projection: unknown = after[0]?.$project;
  const isProjection = isPlainObject(projection) && !isEmpty(projection) && !isFindOnly(projection);
  const isPlainSort =
    !sort ||
    (isPlainObject(sort) &&
      !isEmpty(sort) &&
      Object.values(sort).every((direction) => direction === 1 || direction === -1));
  if (after.length > (isProjection ? 1 : 0) || !isPlainSort) return undefined;
  return {
    filter,
    sort: sortOrder(sort),
    skip,
    limit,
    projection: projection as Document | undefined,
  };
}
