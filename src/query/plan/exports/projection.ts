import type { Document } from 'mongodb';
import { isPlainObject } from '../../../documents.js';
import { isEmpty } from '../targets.js';
import { flatten, isFindOnly, isFindSlice, isInclusion } from '../projection.js';
import { needsRestore } from './limits.js';

const FIRST = '__mongoRotateFirst';

/** No expression takes a filter, so each element is made a document and matched in a lookup. */
function firstMatching(field: string, condition: Document): Document[] {
  const elements = { $cond: [{ $isArray: `$${field}` }, `$${field}`, []] };
  const pipeline = [
    { $documents: { $map: { input: '$$elements', in: { v: ['$$this'] } } } },
    { $match: { v: condition } },
    { $limit: 1 },
  ];
  return [
    { $lookup: { let: { elements }, pipeline, as: FIRST } },
    // As in a find, the field comes last.
    { $unset: field },
    { $replaceWith: { $mergeObjects: ['$$ROOT', { [field]: { $first: `$${FIRST}.v` } }] } },
    { $unset: FIRST },
  ];
}

/** What a find's `$slice` makes of a value, at the rest of its path. It looks into arrays on the way. */
function sliced(value: string, [step, ...rest]: string[], slice: number | number[]): Document {
  if (step === undefined)
    return { $cond: [{ $isArray: value }, { $slice: [value, ...[slice].flat()] }, value] };
  const within = (object: string): Document => ({
    $cond: [
      { $eq: [{ $type: object }, 'object'] },
      { $mergeObjects: [object, { [step]: sliced(`${object}.${step}`, rest, slice) }] },
      object,
    ],
  });
  const as = `element${rest.length}`;
  return {
    $cond: [
      { $isArray: value },
      { $map: { input: value, as, in: within(`$$${as}`) } },
      within(value),
    ],
  };
}

/** A find's projection as stages, for documents that are in no collection. */
export function projectionStages(projection?: Document): Document[] {
  if (!projection) return [];
  if (!isFindOnly(projection)) return [{ $project: projection }];
  const entries = flatten(projection);
  const isMatch = (value: unknown): boolean => isPlainObject(value) && '$elemMatch' in value;
  const plain = entries.filter(([, value]) => !isFindSlice(value) && !isMatch(value));
  if (isFindOnly(Object.fromEntries(plain)))
    throw needsRestore('A projection with $meta or .$ cannot run on an export', 'Use $elemMatch');
  const special = entries.filter((entry) => !plain.includes(entry)) as [string, Document][];
  const includes = isInclusion(Object.fromEntries([...plain, ...special]));
  const kept = includes ? special.map(([path]) => [path, 1] as const) : [];
  const $project = Object.fromEntries([...plain, ...kept]);
  return [
    ...(isEmpty($project) ? [] : [{ $project }]),
    ...special.flatMap(([path, value]) => {
      if (isMatch(value)) return firstMatching(path, value);
      const [field, ...steps] = path.split('.');
      return { $set: { [field!]: sliced(`$${field}`, steps, value.$slice) } };
    }),
  ];
}
