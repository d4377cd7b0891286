import { isText, OWN_FIELD, type Index } from './indexes.js';

/* Indexes for collections that must take any document. */

/** The same index, made so that it neither rejects a duplicate nor deletes a document. */
export function permissive({ unique, prepareUnique, expireAfterSeconds, ...index }: Index): Index {
  return index;
}

const NO_LANGUAGE = 'mongo_rotate_language';

/** Only a plain index on one field, with no array position in its path, has keys for any value. */
export function takesAnyValue(index: Index): boolean {
  if (isText(index)) return index.language_override === NO_LANGUAGE;
  const [[path, kind], ...others] = Object.entries(index.key) as [
    [string, unknown],
    ...[string, unknown][],
  ];
  return (
    others.every(([other]) => other === OWN_FIELD) &&
    typeof kind === 'number' &&
    !/\.\d+(\.|$)/.test(path)
  );
}

/** An index on a field that no document has. `position` sets it apart from the collection's others. */
export function nameOnly({ name }: Index, position: number): Index {
  return { key: { [`${OWN_FIELD}_${position}`]: 1 }, name };
}

/** A position that none of a collection's stand-ins has. */
export function freePosition(indexes: Index[]): number {
  let position = 0;
  while (indexes.some(({ key }) => `${OWN_FIELD}_${position}` in key)) position++;
  return position;
}

export function isStandIn({ key, language_override }: Index): boolean {
  return language_override === NO_LANGUAGE || /^mongo_rotate_\d+$/.test(Object.keys(key)[0]!);
}

/**
 * What takes the place of an index that could refuse a document. A text index still serves
 * `$text`, in its default language. Any other keeps only its name, so that it can be hinted.
 */
export function standIn(index: Index, position: number): Index {
  if (takesAnyValue(index)) return index;
  if (!isText(index)) return nameOnly(index, position);
  const key = Object.entries(index.key).filter(
    ([path, kind]) => kind === 'text' || path === '_ftsx',
  );
  return { ...index, key: Object.fromEntries(key), language_override: NO_LANGUAGE };
}
