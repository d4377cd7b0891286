import { hash } from 'node:crypto';
import type { Calendar, Period } from '../model/period.js';
import type { Hold, SeriesState } from './state.js';

/** The name of the hold that a restore places. */
export const RESTORED = 'restored';

/** A hold without a name is known by its terms, so that placing it twice places it once. */
export function holdName({ name, reason, until }: Hold): string {
  if (name !== undefined) return name;
  if (reason === RESTORED && !until) return RESTORED;
  return `hold-${hash('sha256', JSON.stringify([reason, until])).slice(0, 6)}`;
}

export function activeHolds({ holds = [] }: Pick<SeriesState, 'holds'>, now: number): Hold[] {
  return holds.filter(({ until }) => !until || until.getTime() > now);
}

export function heldPeriods(
  calendar: Calendar,
  state: Pick<SeriesState, 'holds'>,
  now: number,
): Period[] {
  // A hold that was placed before the series' unit was recorded must count all the same.
  const lenient = calendar.withAllUnits();
  const keys = new Set(activeHolds(state, now).map(({ period }) => period));
  return [...keys].flatMap((key) => lenient.parse(key) ?? []);
}
