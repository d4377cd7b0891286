import { openStore } from '../export/stores/open.js';
import { toFailure } from '../mongo/errors.js';
import { windowStart } from '../policies/rotate/retention.js';
import type { Definition } from '../series/definition.js';
import { readDesiredDefinition } from '../series/desired-definition.js';
import { listMembers } from '../series/members.js';
import { isRotating, type Series } from '../series/series.js';
import { readState } from '../series/state.js';
import { isSuspended, ttlIndexesOf } from '../series/ttl.js';
import { formatDuration } from '../text.js';
import { findQuietDaemon } from './heartbeat.js';
import { FULL_PASS } from './job.js';
import type { Opened, SeriesMaintainer, SeriesReport } from './maintainer.js';
import { sampleTimeField } from './preflight.js';
import { unresolved } from './runner.js';

export interface Finding {
  /** A `problem` needs a person; a `note` is only worth knowing. */
  level: 'ok' | 'note' | 'problem';
  message: string;
}

export interface SeriesCheck extends Pick<SeriesReport, 'name' | 'error'> {
  findings: Finding[];
}

function* judgeDefinition(
  series: Series,
  { options, indexes, sharding }: Definition,
  now: number,
): Generator<Finding> {
  const { calendar, time } = series;
  const start = windowStart(series, now);
  const longestKept = start === undefined ? Infinity : calendar.at(now).end - start;
  for (const index of ttlIndexesOf(options, indexes)) {
    const { name, expireAfterSeconds: seconds } = index;
    if (!isSuspended(index) && seconds * 1000 < longestKept) {
      const message = `TTL index ${name} stays with each archive, and deletes unheld documents after ${formatDuration(seconds * 1000)}, whatever retention says. Drop it to let retention decide.`;
      yield { level: 'problem', message };
    }
  }
  if (options.capped) {
    yield {
      level: 'problem',
      message:
        'The collection is capped, so MongoDB deletes its oldest documents before they are archived. Use policy: capped, or an ordinary collection.',
    };
  }
  const [field, kind] = Object.entries(sharding?.key ?? {})[0] ?? [];
  if (kind !== 'hashed' && (field === time.path || field === '_id')) {
    const message = `The shard key begins with ${field}, which only grows, so all inserts go to one shard. Hash it, or put a field with many values first.`;
    yield { level: 'note', message };
  }
}

async function* checkRotation(series: Series): AsyncGenerator<Finding> {
  const { db, config, server } = series;
  const [now, state, members] = await Promise.all([
    series.now(),
    readState(db, series.name),
    listMembers(db, series),
  ]);
  yield* judgeDefinition(
    series,
    (await readDesiredDefinition(series, members, state)).desired,
    now,
  );
  if (!server.can('collMod')) {
    yield {
      level: 'note',
      message:
        'The user lacks collMod, so archives are not fenced (reads ask every one), and a unique index that duplicates have got past is not restored until the next rotation.',
    };
  }
  if (!config.exportTo) return;
  await (await openStore(series)).checkWritable();
  yield { level: 'ok', message: 'Exports can be written.' };
}

async function* checkPlans(maintainer: SeriesMaintainer, opened: Opened): AsyncGenerator<Finding> {
  const { db, name, calendar } = opened.series;
  for (const { message } of [...opened.attention, ...(await findQuietDaemon(db, name))])
    yield { level: 'problem', message };
  for (const job of maintainer.jobs(opened, FULL_PASS)) {
    const plan = await job.plan(FULL_PASS);
    // What the next pass will put right needs nobody.
    for (const attention of unresolved(plan)) {
      yield {
        level: plan.attention.includes(attention) ? 'problem' : 'note',
        message: attention.message,
      };
    }
    for (const message of plan.notes) yield { level: 'note', message };
    if (job.name !== 'archives' || plan.attention.length > 0) continue;

    const at = calendar.at(plan.now).end;
    const droppedNow = plan.steps.some(({ action }) => action === 'drop');
    const coming = droppedNow ? [] : (await job.plan({ prune: true, at })).attention;
    for (const { message } of coming)
      yield { level: 'note', message: `On ${calendar.format(at)}: ${message}` };
  }
}

/** Never throws: a failure is part of the result. */
export async function checkSeries(maintainer: SeriesMaintainer): Promise<SeriesCheck> {
  const { name } = maintainer.config;
  const findings: Finding[] = [];
  const ok = (message: string): number => findings.push({ level: 'ok', message });
  try {
    const opened = await maintainer.open({ writes: true });
    const { series, settings } = opened;
    ok(
      `MongoDB ${series.server.version} (${series.server.topology}), database "${series.db.databaseName}".`,
    );
    ok('The user may make the changes that the policy needs.');
    if (settings.sampled && (await sampleTimeField(series)))
      ok(`Documents have their time in "${series.time.path}".`);
    if (isRotating(series))
      for await (const finding of checkRotation(series)) findings.push(finding);
    for await (const finding of checkPlans(maintainer, opened)) findings.push(finding);
    return { name, findings };
  } catch (cause) {
    return { name, findings, error: toFailure(cause) };
  }
}
