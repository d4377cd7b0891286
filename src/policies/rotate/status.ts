import pLimit from 'p-limit';
import type { CollectionStatus, SeriesStatus } from '../../maintain/report.js';
import { overlaps } from '../../model/period.js';
import { ALL_TIME } from '../../model/time-codec.js';
import { activeHolds, heldPeriods, holdName, isHeldIn } from '../../series/holds.js';
import { listMembers, type Member } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import type { SeriesState } from '../../series/state.js';
import { readStats, timeSpan } from '../../series/stats.js';
import { exportStatus } from './export-status.js';
import { describeLookalikes } from './lookalikes.js';
import { expiredFilter, expiryDate, windowStart } from './retention.js';

export async function rotationStatus(
  series: Series,
  state: SeriesState,
  now: number,
): Promise<Partial<SeriesStatus>> {
  const { db, config, calendar, time } = series;
  const members = await listMembers(series);
  const held = heldPeriods(calendar, state, now);
  const cutoff = windowStart(series, now);
  const limit = pLimit(4);
  const countIn = async (where: Member[], filter: object): Promise<number> => {
    const counts = await limit.map(where, ({ name }) => db.collection(name).countDocuments(filter));
    return counts.reduce((sum, count) => sum + count, 0);
  };

  const collections = await limit.map(members.all, async (member): Promise<CollectionStatus> => {
    const { name, role } = member;
    const basics = {
      name,
      role,
      ...(await readStats(db, name)),
      ...(await timeSpan(db, name, series.time, ALL_TIME)),
    };
    if (member.role !== 'archive')
      return { ...basics, period: role === 'live' ? state.live?.period : undefined };
    const { period } = member;
    return {
      ...basics,
      period: period.key,
      fenced: Boolean(member.fence),
      held: isHeldIn(held, period),
      dropsAt: expiryDate(calendar, period, config.retention?.periods),
    };
  });
  const expired = cutoff === undefined ? undefined : { start: ALL_TIME.start, end: cutoff };
  return {
    collections,
    notes: await describeLookalikes(series, state),
    holds: activeHolds(state, now).map((hold) => ({ ...hold, name: holdName(hold) })),
    exports: await exportStatus(series, members, held),
    pastRetention: expired
      ? await countIn(
          members.all.filter(({ fence }) => !fence || overlaps(fence, expired)),
          expiredFilter(time, expired, held),
        )
      : 0,
    undated: await countIn(members.unfiled, time.outside(ALL_TIME)),
  };
}
