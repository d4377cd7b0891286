import { types } from 'node:util';
import { orderedDocument } from '../../mongo/exact.js';

/** These are not sent as BSON. */
const KEPT_OPTIONS = ['signal', 'readPreference', 'readConcern'];

function copy(value: unknown, ancestors: unknown[]): unknown {
  // The driver reports a cycle, when it is sent.
  if (typeof value !== 'object' || value === null || ancestors.includes(value)) return value;
  if ('_bsontype' in value || types.isRegExp(value)) return value;
  const path = [...ancestors, value];
  const { toBSON } = value as { toBSON?: () => unknown };
  if (typeof toBSON === 'function') return copy(toBSON.call(value), path);
  if (types.isDate(value)) return new Date(value.getTime());
  if (types.isUint8Array(value)) return Buffer.from(value);
  if (Array.isArray(value)) return value.map((element) => copy(element, path));
  if (types.isMap(value)) return new Map([...value].map(([key, item]) => [key, copy(item, path)]));
  return orderedDocument(Object.entries(value).map(([key, item]) => [key, copy(item, path)]));
}

/**
 * The driver sends a filter, pipeline or update once. Here it goes into many commands over time,
 * so they use a copy, which a caller who reuses the original cannot change.
 */
export function copyOf<T>(value: T): T {
  return copy(value, []) as T;
}

export function copyOfOptions<T extends object>(options: T): T {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [
      name,
      KEPT_OPTIONS.includes(name) ? value : copyOf(value),
    ]),
  ) as T;
}
