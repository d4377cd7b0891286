import { BSONType as TYPE, type BSONSerializeOptions, type Document } from 'mongodb';
import { serialize } from '../../../mongo/bson.js';
import { elementsOf, type Element } from '../../../mongo/exact.js';
import { hashValue, matchesByHash } from '../../../mongo/value-hash.js';

/** What every match of a filter has. Whatever is not understood is left out. */
export type Requirement =
  | { every: Requirement[] }
  | { any: Requirement[] }
  /** At the path, a value with one of these hashes. */
  | { path: string; hashes: number[] };

/** It reads the filter as the server will get it, whatever classes it was written with. */
export function requiredValues(
  filter: Document,
  collation: Document,
  bson: BSONSerializeOptions = {},
): Requirement {
  const { ignoreUndefined = false, serializeFunctions } = bson;
  const bytes = Buffer.from(serialize(filter, { ignoreUndefined, serializeFunctions }));
  const hasCollation = (collation.locale ?? 'simple') !== 'simple';
  const nameOf = ([, at, length]: Element): string => bytes.toString('utf8', at, at + length);
  const within = ([type, , , at]: Element, expected: number): Element[] | undefined =>
    type === expected ? elementsOf(bytes, at) : undefined;

  function oneOf(path: string, values?: Element[]): Requirement[] {
    return values?.every(([type]) => matchesByHash(type, hasCollation))
      ? [{ path, hashes: values.map((value) => hashValue(bytes, value)) }]
      : [];
  }

  function ofCondition(path: string, condition: Element): Requirement[] {
    const operators = within(condition, TYPE.object);
    if (!operators?.[0] || !nameOf(operators[0]).startsWith('$')) return oneOf(path, [condition]);
    return operators.flatMap((operator) => {
      const name = nameOf(operator);
      if (name === '$eq') return oneOf(path, [operator]);
      return name === '$in' ? oneOf(path, within(operator, TYPE.array)) : [];
    });
  }

  function ofFilter(fields: Element[] = []): Requirement {
    return {
      every: fields.flatMap((field) => {
        const name = nameOf(field);
        if (!name.startsWith('$')) return ofCondition(name, field);
        if (name !== '$and' && name !== '$or') return [];
        const clauses = within(field, TYPE.array)?.map((one) => ofFilter(within(one, TYPE.object)));
        return !clauses?.length ? [] : name === '$and' ? clauses : [{ any: clauses }];
      }),
    };
  }
  return ofFilter(elementsOf(bytes, 0));
}
