import type { Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import type { Definition } from '../catalog/definition.js';
import { findIndex, indexSatisfies, SIMPLE_COLLATION, type Index } from '../catalog/indexes.js';

/** What a collection lacks, compared with what it should be. */
export interface Gaps {
  /** Options that collMod can set. */
  options: Document;
  /** The names of options that only a new collection can have. */
  fixedOptions: string[];
  missingIndexes: Index[];
  /** Present, but with other options than those wanted. */
  differingIndexes: { stored: Index; wanted: Index }[];
}

const CHANGEABLE = [
  'validator',
  'validationLevel',
  'validationAction',
  'changeStreamPreAndPostImages',
];

// The server does not list an option that has its default value.
const DEFAULTS = [undefined, false, {}, { enabled: false }, SIMPLE_COLLATION, 'strict', 'error'];

export function findGaps(actual: Definition, wanted: Definition, canModify: boolean): Gaps {
  const lacking = Object.entries(wanted.options).filter(
    ([name, value]) =>
      actual.options[name] === undefined &&
      !DEFAULTS.some((usual) => isDeepStrictEqual(usual, value)),
  );
  const isChangeable = ([name]: [string, unknown]): boolean =>
    canModify && CHANGEABLE.includes(name);
  return {
    options: Object.fromEntries(lacking.filter(isChangeable)),
    fixedOptions: lacking.filter((option) => !isChangeable(option)).map(([name]) => name),
    missingIndexes: wanted.indexes.filter((index) => !findIndex(actual.indexes, index)),
    differingIndexes: wanted.indexes.flatMap((index) => {
      const stored = findIndex(actual.indexes, index);
      return stored && !indexSatisfies(stored, index) ? [{ stored, wanted: index }] : [];
    }),
  };
}
