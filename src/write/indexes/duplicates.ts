import type { Document } from 'mongodb';
import { duplicateKeyError } from '../../mongo/duplicate-key.js';
import { orderedDocument } from '../../mongo/exact.js';
import type { Index } from '../../mongo/indexes.js';
import { readAll } from '../../query/run/execute.js';
import { Query } from '../../query/run/query.js';
import type { IndexCall } from './call.js';

interface Field {
  position: number;
  steps: string[];
}

/** To an index, an empty array is neither null nor missing. */
const EMPTY_ARRAY = { mongoRotateEmptyArray: true };

function flatMap(input: unknown, as: string, each: unknown): Document {
  const lists = { $map: { input, as, in: each } };
  return {
    $reduce: { input: lists, initialValue: [], in: { $concatArrays: ['$$value', '$$this'] } },
  };
}

/** An expression for the keys within a variable, each an object with a `k<position>` for each field. */
function keysWithin(variable: string, fields: Field[], depth: number): unknown {
  const value = `$$${variable}`;
  const own = fields.find(({ steps }) => steps.length === depth);
  const parts: unknown[] = own ? [[{ [`k${own.position}`]: { $ifNull: [value, null] } }]] : [];
  for (const step of new Set(fields.flatMap(({ steps }) => steps[depth] ?? []))) {
    const element = /^\d+$/.test(step) ? { $arrayElemAt: [value, Number(step)] } : null;
    const child = { $cond: [{ $isArray: value }, element, `${value}.${step}`] };
    const below = fields.filter(({ steps }) => steps[depth] === step);
    parts.push({ $let: { vars: { child }, in: keysOfChild(below, depth + 1) } });
  }
  // Each part is worked out before `pair` is in scope, and fields of one array element stay together.
  return parts.reduce((left, right) =>
    flatMap(left, 'pair', { $map: { input: right, in: { $mergeObjects: ['$$pair', '$$this'] } } }),
  );
}

/** An array gives keys for each element, unless the paths go on by position. */
function keysOfChild(fields: Field[], depth: number): unknown {
  if (fields.every(({ steps }) => /^\d+$/.test(steps[depth] ?? '')))
    return keysWithin('child', fields, depth);
  const branches = [
    { case: { $not: { $isArray: '$$child' } }, then: ['$$child'] },
    { case: { $eq: ['$$child', []] }, then: [EMPTY_ARRAY] },
  ];
  const elements = { $switch: { branches, default: '$$child' } };
  return flatMap(elements, 'element', keysWithin('element', fields, depth));
}

/** Gives one key that two documents share, if there is one. */
function sharedKeyPipeline({ key, sparse, partialFilterExpression }: Index): Document[] {
  const paths = Object.keys(key);
  const fields = paths.map((path, position) => ({ position, steps: path.split('.') }));
  const isPresent = { $or: paths.map((path) => ({ [path]: { $exists: true } })) };
  return [
    { $match: sparse ? isPresent : (partialFilterExpression ?? {}) },
    // One document may have a key several times.
    { $project: { _id: 0, key: { $setUnion: [keysWithin('ROOT', fields, 0)] } } },
    { $unwind: '$key' },
    { $group: { _id: '$key', n: { $sum: 1 } } },
    { $match: { n: { $gt: 1 } } },
    { $limit: 1 },
  ];
}

/** Any other kind cannot be unique, and the server says so when it is built. */
function isOrdinary({ key }: Index): boolean {
  const entries = Object.entries(key);
  return (
    entries.length > 0 &&
    entries.every(([path, way]) => typeof way !== 'string' && !/(^|\.)(\$|\.|$)/.test(path))
  );
}

/** Throws the server's duplicate key error if the series, as one collection, would not allow a unique index. */
export async function refuseDuplicates(call: IndexCall, index: Index): Promise<void> {
  if (!isOrdinary(index)) return;
  const { db, source, timeLimit } = call;
  const query = new Query(db, source, {
    collation: index.collation,
    allowDiskUse: true,
    readPreference: 'primary',
    readConcern: 'local',
    maxTimeMS: timeLimit.left,
    signal: timeLimit.signal,
  });
  const request = { kind: 'union', pipeline: sharedKeyPipeline(index), buffered: true } as const;
  const [shared] = await query.timeLimit.count(() => readAll(query, request));
  if (!shared) return;
  const keyValue = orderedDocument(
    Object.keys(index.key).map((path, position) => {
      const value: Document | null = shared._id[`k${position}`];
      return [path, value?.mongoRotateEmptyArray ? null : value];
    }),
  );
  throw duplicateKeyError(db, source.name, index, keyValue);
}
