import { RotateError } from '../../../errors.js';

/** A stage that needs all its input gets it in one command, which may have 16 MB. */
export const MOST_COLLECTED = 15 * 2 ** 20;
/** What a query may hold in memory: a sort by anything but the time, or the rows of a grouping. */
export const MOST_HELD = 100 * 2 ** 20;

export function needsRestore(fault: string, advice: string): RotateError {
  return new RotateError(
    'UNSUPPORTED',
    `${fault}. ${advice}, or bring the periods back with "mongo-rotate restore PERIOD".`,
  );
}

export function overLimit(what: string, limit: number): RotateError {
  return needsRestore(
    `With exports, ${what} may have at most ${limit / 2 ** 20} MB, and this query needs more`,
    'Narrow it with a time range, a filter, a projection or a limit',
  );
}
