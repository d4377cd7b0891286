import type { Request } from '../../../maintain/job.js';
import { NAMEABLE } from '../../../model/period.js';
import { shardsToSpreadOver } from '../../../mongo/sharding.js';
import {
  ancestorOf,
  formerLive,
  readDesiredDefinition,
} from '../../../series/desired-definition.js';
import { listMembers, type Member } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import { readRepairedState } from '../../../series/state-backup.js';
import type { Settings } from '../../../series/state.js';
import { edgeTime, hasDocuments, readStats } from '../../../series/stats.js';
import { recordedPeriod, type LiveFacts } from '../plan/live.js';

/** Only what the plan can use, as these queries scan a collection that has no time index yet. */
async function observeTimes(
  { db, calendar, time }: Series,
  live: Member,
  recorded: ReturnType<typeof recordedPeriod>,
  now: number,
): Promise<{ newest?: number; newestClosed?: number }> {
  const current = calendar.at(now);
  if (recorded && recorded.end >= current.start) return {};
  const newestBefore = (end: number): Promise<number | undefined> =>
    edgeTime(db, live.name, time, { start: NAMEABLE.start, end }, -1);
  const newest = await newestBefore(now + 1);
  const isClosed = newest === undefined || newest < current.start;
  return { newest, newestClosed: isClosed ? newest : await newestBefore(current.start) };
}

export async function observeLive(
  series: Series,
  settings: Settings,
  request: Request,
): Promise<LiveFacts> {
  const { db, name } = series;
  const [now, state] = await Promise.all([
    request.at ?? series.now(),
    readRepairedState({ db, name }),
  ]);
  const members = await listMembers(series);
  const { desired, live: definition } = await readDesiredDefinition(series, members, state);
  const ancestor = ancestorOf(members, state);
  const facts: LiveFacts = {
    now,
    state,
    settings,
    desired,
    archives: members.archives,
    taken: members.taken,
    member: members.live,
    former: formerLive(members, state),
    ancestor: ancestor?.name,
    canModify: series.server.can('collMod'),
  };
  if (!members.live || !definition) return facts;

  const { uuid } = members.live;
  const [{ documents, bytes }, filled, times, unspread] = await Promise.all([
    readStats(db, name),
    hasDocuments(db, name),
    observeTimes(series, members.live, recordedPeriod(state, series, now), now),
    ancestor && definition.sharding
      ? shardsToSpreadOver(db, members.live, definition.sharding)
      : [],
  ]);
  const live = {
    uuid,
    definition,
    documents,
    bytes,
    empty: !filled,
    unspread: unspread.length > 0,
  };
  return { ...facts, live: { ...live, ...times } };
}
