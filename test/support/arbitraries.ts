import fc from 'fast-check';
import { repetitions } from './repetitions.js';

/** SEED tries other cases than the usual ones. */
export const SEEDED = { seed: Number(process.env.SEED ?? 1) };
export const MANY = { ...SEEDED, numRuns: repetitions(500, 2000) };

export const AWKWARD_ZONES = [
  'UTC',
  'America/Chicago',
  'America/Asuncion',
  'America/Havana',
  'America/St_Johns',
  'Australia/Lord_Howe',
  'Asia/Kathmandu',
  'Pacific/Kiritimati',
];

const HOUR = 3_600_000;

/** Mostly on the quarter hour, give or take a millisecond, where boundaries are. */
export const instants = fc
  .tuple(fc.integer({ min: 0, max: 30 * 8766 * 4 }), fc.constantFrom(-1, 0, 1, 54_321))
  .map(([quarters, offset]) => Date.UTC(2005, 0) + (quarters * HOUR) / 4 + offset);

export const textOf = (characters, maxLength = 20) =>
  fc.string({ unit: fc.constantFrom(...characters), maxLength });

/** The text with one character changed, added or removed. */
export const damaged = (text) =>
  fc
    .tuple(fc.nat(text.length - 1), fc.nat(1), fc.string({ maxLength: 1 }))
    .map(([at, cut, added]) => text.slice(0, at) + added + text.slice(at + cut));

/** What `read` returns or throws. */
export function outcome(read) {
  try {
    return read();
  } catch (error) {
    return error;
  }
}
