import type { Document } from 'mongodb';
import { isEqual } from '../mongo/bson.js';
import { findIndex, indexSatisfies, SIMPLE_COLLATION, type Index } from '../mongo/indexes.js';
import type { Definition } from '../series/definition.js';

/** What a collection lacks, compared with what it should be. */
interface DefinitionDiff {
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

export function definitionDiff(
  actual: Definition,
  wanted: Definition,
  canModify: boolean,
): DefinitionDiff {
  const lacking = Object.entries(wanted.options).filter(
    ([name, value]) =>
      actual.options[name] === undefined && !DEFAULTS.some((usual) => isEqual(usual, value)),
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
