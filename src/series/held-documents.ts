import { overlaps, type Range } from '../model/period.js';
import { openRange } from './filing.js';
import { heldPeriods } from './holds.js';
import type { Member } from './members.js';
import type { AnySeries } from './series.js';
import type { SeriesState } from './state.js';
import { hasDocuments } from './stats.js';

/** Whether a collection has held documents, or is where they are written. */
export async function hasHeldDocuments(
  { db, calendar, time }: AnySeries,
  member: Member,
  state: SeriesState,
  now: number,
): Promise<boolean> {
  const held = heldPeriods(calendar, state, now);
  const meets = (range: Range): boolean => held.some((period) => overlaps(period, range));
  if (member.role === 'archive' && meets(member.period)) return true;
  if (member.role === 'live' && meets(openRange(calendar, state, now))) return true;
  if (held.length === 0 || (member.fence && !meets(member.fence))) return false;
  return hasDocuments(db, member.name, { $or: held.map((period) => time.inside(period)) });
}
