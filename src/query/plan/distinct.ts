import type { Document } from 'mongodb';

/** A step that is a number picks an element of an array. Any other looks into each element. */
function stepInto(step: string): Document[] {
  const field = { $cond: [{ $eq: [{ $type: '$v' }, 'object'] }, `$v.${step}`, '$$REMOVE'] };
  if (!/^\d{1,9}$/.test(step)) return [{ $unwind: '$v' }, { $replaceWith: { v: field } }];
  const element = { $arrayElemAt: ['$v', Number(step)] };
  return [{ $replaceWith: { v: { $cond: [{ $isArray: '$v' }, element, field] } } }];
}

/** Stages that give, each as `v`, the values that the `distinct` command finds at a path. */
export function valuesAt(path: string): Document[] {
  const [first, ...steps] = path.split('.');
  return [
    { $replaceWith: { v: `$$ROOT.${first}` } },
    ...steps.flatMap(stepInto),
    { $unwind: { path: '$v', preserveNullAndEmptyArrays: true } },
    { $match: { v: { $exists: true } } },
  ];
}
