import type { Document } from 'mongodb';
import { rootsOf } from '../../documents.js';
import { fieldsOf } from './pipeline.js';

export type SortKeys = [path: string, direction: 1 | -1][];

/** Undefined unless the sort is by named fields only. The server is uneven about array positions. */
export function sortKeysOf(sort: unknown): SortKeys | undefined {
  const keys = Array.isArray(sort) ? [] : fieldsOf(sort);
  const isPlain = keys.every(
    ([path, direction]) =>
      (direction === 1 || direction === -1) && !/(^|\.)(\$|\d*(\.|$))/.test(String(path)),
  );
  return isPlain && keys.length > 0 ? (keys as SortKeys) : undefined;
}

/**
 * An accumulator that chooses values by an order. Each value travels as an entry: an array of it and
 * of the top-level fields that it is sorted by. The server can then choose again among the entries.
 */
export interface Ranking {
  /** The row field with the entry, or with a list of entries. */
  name: string;
  isList: boolean;
  keys: SortKeys;
}

function sortRoots(keys: SortKeys): string[] {
  return rootsOf(keys.map(([path]) => path));
}

export function entryOf(value: unknown, keys: SortKeys): unknown[] {
  return [value, ...sortRoots(keys).map((root) => `$${root}`)];
}

export function valueOf({ name, isList }: Ranking): Document {
  const input = `$${name}`;
  return isList ? { $map: { input, in: { $first: '$$this' } } } : { $first: input };
}

/** The order of the entries, once each has a row. Ties keep the order that they came in. */
export function entryOrder(keys: SortKeys): Document {
  const roots = sortRoots(keys);
  const paths = keys.map(([path, direction]) => {
    const [root, ...steps] = path.split('.');
    return [[`by${roots.indexOf(root!)}`, ...steps].join('.'), direction] as const;
  });
  return { ...Object.fromEntries(paths), place: 1, turn: 1 };
}

/** Stages that give each entry a row of its own. The row says whose it is by a field `<name>Has`. */
export function entryRows(rankings: Ranking[], fields: string[]): Document[] {
  if (rankings.length === 0) return [];
  const others = fields.filter((field) => !rankings.some(({ name }) => name === field));
  const entries = rankings.map(({ name, isList, keys }) => {
    const by = sortRoots(keys).map(
      (_, at) => [`by${at}`, { $arrayElemAt: ['$$this', at + 1] }] as const,
    );
    const row = { [name]: '$$this', [`${name}Has`]: true, ...Object.fromEntries(by) };
    return { $map: { input: isList ? `$${name}` : [`$${name}`], in: row } };
  });
  const rest =
    others.length > 0 ? [Object.fromEntries(others.map((field) => [field, `$${field}`]))] : [];
  return [
    { $group: { _id: '$_id', rows: { $push: { $concatArrays: [rest, ...entries] } } } },
    { $unwind: { path: '$rows', includeArrayIndex: 'place' } },
    { $unwind: { path: '$rows', includeArrayIndex: 'turn' } },
    { $replaceWith: { $mergeObjects: ['$rows', { _id: '$_id', place: '$place', turn: '$turn' }] } },
  ];
}
