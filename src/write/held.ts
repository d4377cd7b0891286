import type { Db, Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { overlaps, type Period } from '../model/period.js';
import { serverTime } from '../mongo/server.js';
import type { Layout } from '../query/plan/layout.js';
import { both, targetsOf, type Target } from '../query/plan/targets.js';
import { appendHistory } from '../series/history.js';
import { activeHolds, heldPeriods, holdName, RESTORED } from '../series/holds.js';
import { readRepairedState, repairState } from '../series/state-backup.js';
import { listNames } from '../text.js';

/**
 * Throws HELD if a delete would reach a held period, unless it may override the hold.
 * Returns the delete's filter, narrowed so that it spares what comes into a held period meanwhile.
 */
export async function respectHolds(
  db: Db,
  layout: Layout,
  filter: Document,
  { overrideHolds }: { overrideHolds?: boolean },
  hasMatch: (target: Target) => Promise<boolean>,
): Promise<Document> {
  const { name, calendar, time } = layout.shape;
  const state = await readRepairedState({ db, name });
  if (!state.holds?.length) return filter;
  const now = await serverTime(db);
  // A restored period is held only against retention: it may have been restored to be erased from.
  const holds = activeHolds(state, now).filter((hold) => holdName(hold) !== RESTORED);
  const held = heldPeriods(calendar, { holds }, now);
  if (held.length === 0) return filter;

  const targets = targetsOf(layout, filter);
  async function isReached(period: Period): Promise<boolean> {
    for (const { member } of targets) {
      if (member.fence && !overlaps(member.fence, period)) continue;
      if (await hasMatch({ member, filter: both(filter, time.inside(period)) })) return true;
    }
    return false;
  }
  const reached = new Set<string>();
  for (const period of held) if (await isReached(period)) reached.add(period.key);
  const list = listNames(
    holds
      .filter(({ period }) => reached.has(period))
      .map((hold) => `${hold.period} ("${holdName(hold)}")`),
  );
  if (reached.size > 0 && !overrideHolds) {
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
  const spared = held.filter(({ key }) => !reached.has(key));
  return spared.length > 0 ? both(filter, time.outside(...spared)) : filter;
}
