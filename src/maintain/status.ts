import pLimit from 'p-limit';
import type { SeriesConfig } from '../config/schema.js';
import { auditExports } from '../export/audit.js';
import { overlaps } from '../model/period.js';
import { ALL_TIME } from '../model/time-codec.js';
import { retryOnLayoutChange, toFailure } from '../mongo/errors.js';
import { countSurplus, type Surplus } from '../policies/keep-last/policy.js';
import { expiredFilter, windowStart } from '../policies/rotate/retention.js';
import { ttlStatus, type TtlStatus } from '../policies/ttl.js';
import { activeHolds, heldPeriods, holdName } from '../series/holds.js';
import { listMembers, type Member } from '../series/members.js';
import { isRotating, type AnySeries, type Series } from '../series/series.js';
import { readRepairedState } from '../series/state-backup.js';
import type { Hold, SeriesState } from '../series/state.js';
import { readStats, timeSpan, type Stats } from '../series/stats.js';
import { findQuietDaemon } from './heartbeat.js';
import { FULL_PASS } from './job.js';
import type { SeriesMaintainer, SeriesReport } from './maintainer.js';
import { unresolved } from './runner.js';

export interface CollectionStatus extends Stats {
  name: string;
  role: Member['role'];
  period?: string;
  oldest?: Date;
  newest?: Date;
  fenced?: boolean;
  held?: boolean;
  /** When `retention.periods` lets it go. */
  dropsAt?: Date;
}

export interface SeriesStatus extends Omit<SeriesReport, 'steps'> {
  /** The policy's limits, as configured or recorded. */
  limits: Record<string, unknown>;
  collections: CollectionStatus[];
  /** The errors that the last passes ended with. */
  failures: string[];
  holds?: (Hold & { name: string })[];
  exports?: { name: string; period: string; location: string; documents: number; missing?: true }[];
  /** Documents that are past retention, not held, and still there. */
  pastRetention?: number;
  /** Unfiled documents with no time, which never expire. */
  undated?: number;
  ttl?: TtlStatus;
  surplus?: Surplus;
}

async function rotationStatus(
  series: Series,
  state: SeriesState,
  now: number,
): Promise<Partial<SeriesStatus>> {
  const { db, config, calendar, time } = series;
  const members = await listMembers(db, series);
  const held = heldPeriods(calendar, state, now);
  const periods = config.retention?.periods;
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
      held: held.some((range) => overlaps(range, period)),
      dropsAt: periods
        ? new Date(calendar.shift(calendar.at(period.end - 1), periods).end)
        : undefined,
    };
  });
  const expired = cutoff === undefined ? undefined : { start: ALL_TIME.start, end: cutoff };
  const exports = await auditExports(series, members);
  return {
    collections,
    holds: activeHolds(state, now).map((hold) => ({ ...hold, name: holdName(hold) })),
    exports: exports
      .filter(({ missing, writtenOff }) => !(missing && writtenOff))
      .map(({ _id: name, period, location, documents, missing }) => ({
        name,
        period,
        location,
        documents: documents!,
        ...(missing && { missing }),
      })),
    pastRetention: expired
      ? await countIn(
          members.all.filter(({ fence }) => !fence || overlaps(fence, expired)),
          expiredFilter(time, expired, held),
        )
      : 0,
    undated: await countIn(members.unfiled, time.outside(ALL_TIME)),
  };
}

async function policyStatus(
  series: AnySeries,
  state: SeriesState,
  now: number,
): Promise<Partial<SeriesStatus>> {
  if (isRotating(series)) return rotationStatus(series, state, now);
  const { db, name, config } = series;
  const range = config.policy === 'ttl' ? await timeSpan(db, name, series.time, ALL_TIME) : {};
  return {
    collections: [{ name, role: 'live', ...(await readStats(db, name)), ...range }],
    ...(config.policy === 'ttl' && { ttl: await ttlStatus({ ...series, config }, now) }),
    ...(config.policy === 'keepLast' && { surplus: await countSurplus({ ...series, config }) }),
  };
}

function emptyStatus({
  name,
  policy,
  timezone,
  indexes,
  stated,
  ...limits
}: SeriesConfig): SeriesStatus {
  return {
    name,
    policy,
    timezone,
    limits,
    collections: [],
    attention: [],
    notes: [],
    failures: [],
  };
}

/** Never throws: a failure is part of the status. */
export async function readStatus(maintainer: SeriesMaintainer): Promise<SeriesStatus> {
  try {
    const opened = await maintainer.open({ writes: false });
    const { series } = opened;
    const status = { ...emptyStatus(maintainer.config), attention: [...opened.attention] };
    for (const job of maintainer.jobs(opened, FULL_PASS)) {
      const plan = await job.plan(FULL_PASS);
      status.attention.push(...unresolved(plan));
      status.notes.push(...plan.notes);
      status.now ??= new Date(plan.now);
      if (plan.nextRotation !== undefined) status.nextRotation = new Date(plan.nextRotation);
      if (plan.cutoff !== undefined) status.cutoff = new Date(plan.cutoff);
    }
    const state = await readRepairedState(series.db, series.name);
    status.attention.push(...(await findQuietDaemon(series.db, series.name)));
    status.failures = Object.values(state.failures ?? {});
    return {
      ...status,
      ...(await retryOnLayoutChange(() => policyStatus(series, state, status.now!.getTime()))),
    };
  } catch (cause) {
    return { ...emptyStatus(maintainer.config), error: toFailure(cause) };
  }
}
