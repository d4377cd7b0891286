import { decodeScalar, elementsOf, isNested, TYPE, type Element } from './exact.js';
import { isRawValue } from './raw.js';

/* Walks raw BSON without decoding it, for work that is done on every document of an export. */

/** By type, the length of a value. Negative where it varies. */
const FIXED_LENGTHS = Object.assign(new Int8Array(256).fill(-1), {
  ...{ [TYPE.int]: 4, [TYPE.objectId]: 12, [TYPE.bool]: 1, [TYPE.decimal]: 16 },
  ...{ [TYPE.double]: 8, [TYPE.date]: 8, [TYPE.long]: 8, [TYPE.timestamp]: 8 },
  ...{ [TYPE.null]: 0, [TYPE.undefined]: 0, [TYPE.maxKey]: 0, [TYPE.minKey & 0xff]: 0 },
}) as Int8Array;

/** The length of the value at `at`. */
export function lengthOf(bytes: Buffer, type: number, at: number): number {
  const fixed = FIXED_LENGTHS[type]!;
  if (fixed >= 0) return fixed;
  if (type === TYPE.regex) return bytes.indexOf(0, bytes.indexOf(0, at) + 1) + 1 - at;
  const stated =
    bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
  switch (type) {
    case TYPE.string:
    case TYPE.symbol:
    case TYPE.javascript:
      return stated + 4;
    case TYPE.object:
    case TYPE.array:
    case TYPE.javascriptWithScope:
      return stated;
    case TYPE.binData:
      return stated + 5;
    case TYPE.dbPointer:
      return stated + 16;
    default:
      throw new Error('it is not BSON');
  }
}

/** Where the value begins, for the element that begins at `at`. */
export function valueAt(bytes: Buffer, at: number): number {
  while (bytes[++at]);
  return at + 1;
}

/** Whether the element that begins at `at`, with its value at `value`, has this name. */
export function isNamed(bytes: Buffer, at: number, value: number, name: Buffer): boolean {
  if (value - at - 2 !== name.length) return false;
  for (let position = 0; position < name.length; position++)
    if (bytes[at + 1 + position] !== name[position]) return false;
  return true;
}

/** `inArray` if the path has led through an array, or to one. */
export type Visitor = (bytes: Buffer, element: Element, inArray: boolean) => void;

interface Step {
  name: Buffer;
  visitors: Visitor[];
  next: Step[];
}

/** Finds all that a query could compare at some paths, in one pass. No step may be a number. */
export class PathScanner {
  readonly #first: Step[] = [];

  on(path: string, visitor: Visitor): this {
    let step = { next: this.#first } as Step;
    for (const name of path.split('.').map((text) => Buffer.from(text))) {
      const { next } = step;
      if (!next.some((known) => known.name.equals(name)))
        next.push({ name, visitors: [], next: [] });
      step = next.find((known) => known.name.equals(name))!;
    }
    step.visitors.push(visitor);
    return this;
  }

  scan(bytes: Buffer, start = 0, steps = this.#first, inArray = false): void {
    for (let at = start + 4; bytes[at];) {
      const type = bytes[at]!;
      const value = valueAt(bytes, at);
      const length = lengthOf(bytes, type, value);
      for (const step of steps)
        if (isNamed(bytes, at, value, step.name))
          this.#visit(bytes, [type, 0, 0, value, length], step, inArray);
      at = value + length;
    }
  }

  #visit(bytes: Buffer, element: Element, step: Step, inArray: boolean): void {
    const type = element[0];
    for (const visitor of step.visitors) visitor(bytes, element, inArray);
    if (type === TYPE.object && step.next.length > 0)
      this.scan(bytes, element[3], step.next, inArray);
    if (type !== TYPE.array) return;
    for (const item of elementsOf(bytes, element[3])) this.#visit(bytes, item, step, true);
  }
}

/** The value that was found, or an empty array for anything but a single ordinary one. */
export function singleValue(bytes: Buffer, element: Element, inArray: boolean): unknown {
  const value = inArray || isNested(element) ? [] : decodeScalar(bytes, element);
  return isRawValue(value) ? [] : value;
}

/** Reads `singleValue` at a path of each document that it is given. Undefined if there is none. */
export function singleValueAt(path: string): (document: Buffer) => unknown {
  let found: unknown;
  const scanner = new PathScanner().on(path, (bytes, element, inArray) => {
    found = found === undefined ? singleValue(bytes, element, inArray) : [];
  });
  return (document) => {
    found = undefined;
    scanner.scan(document);
    return found;
  };
}

export function hasNumericStep(path: string): boolean {
  return /(^|\.)\d+(\.|$)/.test(path);
}
