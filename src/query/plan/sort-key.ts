import { MinKey, type Document } from 'mongodb';

/** An empty array sorts between MinKey and null. */
const EMPTY = { key: new MinKey(), empty: true };

function flatMap(input: unknown, each: Document): Document {
  return { $reduce: { input, initialValue: [], in: { $concatArrays: ['$$value', each] } } };
}

/** The values that one step of a path leads to from `$$this`. Null stands for a missing one. */
function stepInto(step: string): Document {
  const field = { $cond: [{ $eq: [{ $type: '$$this' }, 'object'] }, `$$this.${step}`, null] };
  const inArray = /^(0|[1-9]\d{0,8})$/.test(step)
    ? [{ $arrayElemAt: ['$$this', Number(step)] }]
    : { $cond: [{ $eq: ['$$this', []] }, [null], { $map: { input: '$$this', in: field } }] };
  return { $cond: [{ $isArray: '$$this' }, inArray, [field]] };
}

/**
 * An expression for what a field sorts as: the least or greatest of its values where arrays give it
 * several, and null where it has none. Inside a document, `$sort` compares a value just as `$gt` does.
 */
export function sortValue(field: string, direction: 1 | -1): Document {
  const [first, ...steps] = field.split('.');
  const values = steps.reduce<unknown>((all, step) => flatMap(all, stepInto(step)), [`$${first}`]);
  const key = { key: { $ifNull: ['$$this', null] } };
  const elements = {
    $cond: [{ $eq: ['$$this', []] }, [EMPTY], { $map: { input: '$$this', in: key } }],
  };
  const keys = flatMap(values, { $cond: [{ $isArray: '$$this' }, elements, [key]] });
  return {
    $cond: [
      { $isArray: `$${field}` },
      { $first: { $sortArray: { input: keys, sortBy: direction } } },
      { key: { $ifNull: [`$${field}`, null] } },
    ],
  };
}
