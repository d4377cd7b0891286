import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { Calendar, type Period } from '../model/period.js';
import { serverTime } from '../mongo/server.js';
import type { Layout } from '../query/plan/layout.js';
import { both } from '../query/plan/targets.js';
import { appendHistory } from '../series/history.js';
import { activeHolds, heldPeriods, holdName, RESTORED } from '../series/holds.js';
import { repairState } from '../series/state-backup.js';
import type { Hold, SeriesState } from '../series/state.js';
import { listNames } from '../text.js';
import type { WriteCall } from './call.js';
import type { Statement } from './options.js';

export interface Holds {
  holds: Hold[];
  periods: Period[];
  now: number;
}

/** The holds that stand in the way of a delete. Undefined if there are none. */
export async function readHolds(
  { source }: WriteCall,
  { shape }: Layout,
): Promise<Holds | undefined> {
  const state = await source.repairedState();
  if (!state.holds?.length) return undefined;
  const found = holdsAgainstDeletes(shape.calendar, state, await serverTime(source.layouts.db));
  return found.periods.length > 0 ? found : undefined;
}

export function holdsAgainstDeletes(calendar: Calendar, state: SeriesState, now: number): Holds {
  // A restored period is held only against retention: it may have been restored to be erased from.
  const holds = activeHolds(state, now).filter((hold) => holdName(hold) !== RESTORED);
  return { holds, periods: heldPeriods(calendar, { holds }, now), now };
}

/** The holds on some periods, by their keys. */
export function listHolds(holds: Hold[], keys: string[]): string {
  return listNames(
    holds
      .filter(({ period }) => keys.includes(period))
      .map((hold) => `${hold.period} ("${holdName(hold)}")`),
  );
}

/**
 * Throws HELD if a delete would reach a held period, unless it may override the hold.
 * Returns the delete's filter, narrowed so that it spares what comes into a held period meanwhile.
 */
export async function respectHolds(
  call: WriteCall,
  { shape: { name, time } }: Layout,
  { holds, periods, now }: Holds,
  statement: Statement,
): Promise<Document> {
  const { db } = call.source.layouts;
  const { q } = statement;
  const reached = new Set<string>();
  for (const period of periods)
    if (await call.findOne({ filter: both(q, time.inside(period)) }, statement))
      reached.add(period.key);
  const list = listHolds(holds, [...reached]);
  if (reached.size > 0 && !call.options.overrideHolds) {
    throw new RotateError(
      'HELD',
      `This delete matches held documents of "${name}": ${list}. Nothing was deleted. Narrow the filter, release the hold, or pass overrideHolds: true.`,
    );
  }
  if (reached.size > 0) {
    await repairState({ db, name });
    const detail = `override ${name}: a delete was let into ${list}`;
    await appendHistory({ db, name }, { at: new Date(now), action: 'override', detail });
  }
  const spared = periods.filter(({ key }) => !reached.has(key));
  return spared.length > 0 ? both(q, time.outside(...spared)) : q;
}
