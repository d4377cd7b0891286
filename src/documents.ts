import type { Document } from 'mongodb';

export function isPlainObject(value: unknown): value is Document {
  if (typeof value !== 'object' || value === null || 'toBSON' in value) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function entriesOf(fields: unknown): [string, unknown][] {
  return fields instanceof Map
    ? [...(fields as Map<string, unknown>)]
    : Object.entries(fields ?? {});
}

export function pathsOverlap(a: string, b: string): boolean {
  return a === b || a.startsWith(`${b}.`) || b.startsWith(`${a}.`);
}

/** The top-level fields of some paths. */
export function rootsOf(paths: string[]): string[] {
  return [...new Set(paths.map((path) => path.split('.')[0]!))];
}

/** Removes a path, given as its steps, looking through arrays as the server does. */
export function unset(value: unknown, [step, ...rest]: string[]): void {
  if (Array.isArray(value)) for (const element of value) unset(element, [step!, ...rest]);
  else if (!isPlainObject(value)) return;
  else if (rest.length > 0) unset(value[step!], rest);
  else delete value[step!];
}
