import { hash } from 'node:crypto';
import { serialize } from '../mongo/bson.js';
import { listCollections } from '../mongo/collections.js';
import { union } from '../mongo/union.js';
import { listIndexes } from '../series/definition.js';
import { toMembers } from '../series/members.js';
import { HISTORY } from '../series/state-backup.js';
import { readState, STATE } from '../series/state.js';
import { FULL_PASS, type Plan } from './job.js';
import type { Opened } from './maintainer.js';
import type { SeriesReport } from './report.js';

/*
 * Most passes have nothing to do. Once a whole plan has found that, later passes only take a
 * fingerprint of what the plan rested on, in three commands, until that changes or work falls due.
 */

/** Everything is planned again after this long, for what no fingerprint shows. */
const LONGEST_IDLE_MS = 60 * 60_000;
/** So that the series of a fleet do not all do that in the same minute. */
const SPREAD_MS = 15 * 60_000;

interface Fingerprint {
  digest: string;
  serverTime: number;
}

export interface Idle {
  opened: Opened;
  digest: string;
  since: number;
  until: number;
  report: SeriesReport;
}

async function takeFingerprint(
  { series, policy }: Opened,
  { cutoff }: SeriesReport,
): Promise<Fingerprint> {
  const { db, name, naming, config } = series;
  const view = 'view' in config && config.view ? [{ name: config.view }] : [];
  const listing = await listCollections(db, { $or: [naming.filter, ...view] });
  const members = toMembers(series, listing);
  const indexes = members.live ? await listIndexes(db, name) : [];
  const own = { $match: { _id: name } };
  const branches = [
    ...(policy.probes?.(series, { members, indexes, cutoff: cutoff?.getTime() }) ?? []),
    { name: HISTORY, stages: [own, { $project: { 'state.revision': 1, format: 1 } }] },
    { name: STATE, stages: [own, { $unset: 'daemonSeenAt' }, { $set: { now: '$$NOW' } }] },
  ];
  const { name: first, stages } = union(
    branches.map((one, probe) => ({ ...one, stages: [...one.stages, { $set: { probe } }] })),
  );
  const rows = await db.collection(first).aggregate(stages, { batchSize: 100_000 }).toArray();
  const { now, ...state } = rows.find((row) => row.now) ?? {};
  // Neither a listing nor a cluster's rows come in a fixed order.
  const parts = [...listing, ...indexes, ...rows.filter((row) => !row.now), state]
    .map((part) => hash('sha256', serialize(part)))
    .sort();
  return { digest: hash('sha256', parts.join()), serverTime: (now as Date).getTime() };
}

/** Plans the whole series, and says for how long it is idle, if it is. `report` is its last pass. */
export async function findIdle(opened: Opened, report: SeriesReport): Promise<Idle | undefined> {
  const { series, policy, settings } = opened;
  // It comes first, so that it misses no change that the plans have missed.
  const { digest } = await takeFingerprint(opened, report);
  const plans: Plan[] = [];
  for (const job of policy.jobs(series, settings, FULL_PASS)) plans.push(await job.plan(FULL_PASS));
  if ([opened, ...plans].some(({ attention }) => attention.length > 0)) return undefined;
  if (plans.some(({ steps }) => steps.length > 0)) return undefined;

  const since = plans[0]!.now;
  const { holds = [] } = await readState(series);
  const nextRotation = plans[0]!.nextRotation;
  const deadlines = [
    since + LONGEST_IDLE_MS - Math.random() * SPREAD_MS,
    series.calendar.at(since).end,
    ...plans.flatMap((plan) => [plan.nextRotation, plan.nextStep]),
    ...holds.map(({ until }) => until?.getTime()),
  ];
  return {
    opened,
    digest,
    since,
    until: Math.min(...deadlines.filter((at): at is number => at !== undefined && at > since)),
    report: {
      ...report,
      steps: [],
      notes: plans.flatMap(({ notes }) => notes),
      nextRotation: nextRotation === undefined ? undefined : new Date(nextRotation),
    },
  };
}

/** The report of a pass with nothing to do, if that is still so. `clock` replaces the server's. */
export async function confirmIdle(
  { opened, digest, since, until, report }: Idle,
  clock?: () => Date,
): Promise<SeriesReport | undefined> {
  const fingerprint = await takeFingerprint(opened, report);
  const now = clock?.().getTime() ?? fingerprint.serverTime;
  return fingerprint.digest === digest && now >= since && now < until
    ? { ...report, now: new Date(now) }
    : undefined;
}
