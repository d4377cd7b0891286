import { hash } from 'node:crypto';
import { overlaps, type Calendar, type Period, type Range } from '../model/period.js';
import type { Member } from './members.js';
import type { SeriesId, SeriesShape } from './series.js';
import { openRange, type Hold, type SeriesState } from './state.js';
import { hasDocuments } from './stats.js';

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
  const anyUnit = calendar.withAllUnits();
  const keys = new Set(activeHolds(state, now).map(({ period }) => period));
  return [...keys].flatMap((key) => anyUnit.parse(key) ?? []);
}

/** Whether any part of a range is in one of the held periods. */
export function isHeldIn(held: Range[], range: Range): boolean {
  return held.some((period) => overlaps(period, range));
}

/** Whether a collection has held documents, or is where they are written. */
export async function hasHeldDocuments(
  { db, calendar, time }: SeriesId & SeriesShape,
  member: Member,
  state: SeriesState,
  now: number,
): Promise<boolean> {
  const held = heldPeriods(calendar, state, now);
  if (member.role === 'archive' && isHeldIn(held, member.period)) return true;
  if (member.role === 'live' && isHeldIn(held, openRange(calendar, state, now))) return true;
  if (held.length === 0 || (member.fence && !isHeldIn(held, member.fence))) return false;
  return hasDocuments(db, member.name, { $or: held.map((period) => time.inside(period)) });
}
