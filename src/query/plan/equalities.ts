import type { Document } from 'mongodb';
import { entriesOf, isPlainObject } from '../../documents.js';

export function hasOperators(documents: Document | Document[]): boolean {
  return [documents].flat().some((one) => entriesOf(one)[0]?.[0].startsWith('$'));
}

/** The fields that a filter fixes to one value. */
export function equalities(filter: unknown): [string, unknown][] {
  const only = (values: unknown): unknown[] =>
    Array.isArray(values) && values.length === 1 ? values : [];
  const isPattern = (value: unknown): boolean =>
    /RegExp/.test(
      String((value as Document | null)?._bsontype ?? Object.prototype.toString.call(value)),
    );
  return entriesOf(filter).flatMap(([path, condition]): [string, unknown][] => {
    if (path === '$and') return [condition].flat().flatMap(equalities);
    if (path === '$or') return only(condition).flatMap(equalities);
    if (path.startsWith('$')) return [];
    const isOperators =
      isPlainObject(condition) && hasOperators(condition) && !('$ref' in condition);
    if (isOperators && '$eq' in condition) return [[path, condition.$eq]];
    const values = isOperators ? only(condition.$in ?? condition.$all) : [condition];
    return values.filter((value) => !isPattern(value)).map((value) => [path, value]);
  });
}
