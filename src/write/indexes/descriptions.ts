import { types } from 'node:util';
import type { Document, IndexSpecification } from 'mongodb';
import { copyOf } from '../../mongo/copy.js';
import { orderedDocument } from '../../mongo/exact.js';
import { defaultIndexName, type Index } from '../../mongo/indexes.js';

/* The driver's helpers cannot name a collection by UUID, so their arguments are read here as they would be. */

/** The driver drops any other field without a word, and Mongoose relies on that. */
const INDEX_OPTIONS = new Set([
  'background',
  'unique',
  'name',
  'partialFilterExpression',
  'sparse',
  'hidden',
  'expireAfterSeconds',
  'storageEngine',
  'collation',
  'version',
  'weights',
  'default_language',
  'language_override',
  'textIndexVersion',
  '2dsphereIndexVersion',
  'bits',
  'min',
  'max',
  'bucketSize',
  'wildcardProjection',
]);

const SERVER_NAMES = new Map([
  ['version', 'v'],
  ['defaultLanguage', 'default_language'],
  ['languageOverride', 'language_override'],
]);

type Entry = [string, unknown];

function keyEntries(given: unknown): Entry[] {
  if (typeof given === 'string') return [[given, 1]];
  if (Array.isArray(given)) return [[given[0] as string, (given[1] as unknown) ?? 1]];
  return types.isMap(given) ? ([...given] as Entry[]) : Object.entries(given ?? {});
}

/** Reads every form of key that the driver does. */
function indexKey(given: IndexSpecification): Document {
  const isPair =
    Array.isArray(given) &&
    given.length === 2 &&
    (typeof given[1] === 'number' || ['2d', '2dsphere', 'text'].includes(given[1]));
  return orderedDocument((Array.isArray(given) && !isPair ? given : [given]).flatMap(keyEntries));
}

export function describeIndex(
  description: Document & { key: IndexSpecification; name?: string },
  keepsUnknown = false,
): Index {
  const key = indexKey(description.key);
  const options = Object.entries(description)
    .filter(([name, value]) => value !== undefined && (keepsUnknown || INDEX_OPTIONS.has(name)))
    .map(([name, value]): Entry => [SERVER_NAMES.get(name) ?? name, copyOf(value)]);
  return { ...Object.fromEntries(options), key, name: description.name ?? defaultIndexName(key) };
}
