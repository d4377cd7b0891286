import { retryOnLayoutChange, toFailure } from '../mongo/errors.js';
import { readRepairedState } from '../series/state-backup.js';
import { forecast } from './forecast.js';
import { findQuietDaemon } from './heartbeat.js';
import { FULL_PASS, unresolved } from './job.js';
import type { SeriesMaintainer } from './maintainer.js';
import type { SeriesStatus } from './report.js';

function configured({ config }: SeriesMaintainer): SeriesStatus {
  const { name, policy, timezone, indexes, stated, ...limits } = config;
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
    const { series, settings, policy } = opened;
    const status = { ...configured(maintainer), attention: [...opened.attention] };
    const jobs = policy.jobs(series, settings, FULL_PASS);
    for (const job of jobs) {
      const plan = await job.plan(FULL_PASS);
      status.attention.push(...unresolved(plan));
      status.notes.push(...plan.notes);
      status.now ??= new Date(plan.now);
      if (plan.nextRotation !== undefined) status.nextRotation = new Date(plan.nextRotation);
      if (plan.cutoff !== undefined) status.cutoff = new Date(plan.cutoff);
    }
    const state = await readRepairedState(series);
    status.attention.push(...(await findQuietDaemon(series.db, series.name)));
    // A job of an earlier policy never runs again, and so never clears its failure.
    status.failures = jobs.flatMap(({ name }) => state.failures?.[name] ?? []);
    const own = await retryOnLayoutChange(() =>
      policy.status(series, state, status.now!.getTime()),
    );
    const facts = { ...status, ...own, notes: [...status.notes, ...(own.notes ?? [])] };
    return { ...facts, forecast: await forecast(series, facts, status.now!.getTime()) };
  } catch (cause) {
    return { ...configured(maintainer), error: toFailure(cause) };
  }
}
