import { toFailure } from '../mongo/errors.js';
import { findQuietDaemon } from './heartbeat.js';
import { FULL_PASS, unresolved } from './job.js';
import type { SeriesMaintainer } from './maintainer.js';
import { sampleOtherOffset } from './preflight.js';
import type { Finding, SeriesCheck } from './report.js';

/** Never throws: a failure is part of the result. */
export async function checkSeries(maintainer: SeriesMaintainer): Promise<SeriesCheck> {
  const { name } = maintainer.config;
  const findings: Finding[] = [];
  const add = (level: Finding['level'], message: string): number =>
    findings.push({ level, message });
  try {
    const { series, settings, policy, attention } = await maintainer.open({ writes: true });
    const { db, server, time } = series;
    add('ok', `MongoDB ${server.version} (${server.topology}), database "${db.databaseName}".`);
    add('ok', 'The user may make the changes that the policy needs.');
    if (settings.sampled && (await policy.sampleTime?.(series)))
      add('ok', `Documents have their time in "${time.path}".`);
    const shifted = await sampleOtherOffset(series);
    if (shifted) {
      add(
        'note',
        `Times like ${JSON.stringify(shifted)} are read as written, as if in ${time.zone}, so --from and --to are off by the difference. Set timezone to the zone that they are written in.`,
      );
    }
    for await (const finding of policy.check?.(series) ?? []) findings.push(finding);
    for (const { message } of [...attention, ...(await findQuietDaemon(db, name))])
      add('problem', message);
    for (const job of policy.jobs(series, settings, FULL_PASS)) {
      const plan = await job.plan(FULL_PASS);
      // What the next pass will put right needs nobody.
      for (const item of unresolved(plan))
        add(plan.attention.includes(item) ? 'problem' : 'note', item.message);
      for (const note of [...plan.notes, ...((await job.lookAhead?.(plan)) ?? [])])
        add('note', note);
    }
    return { name, findings };
  } catch (cause) {
    return { name, findings, error: toFailure(cause) };
  }
}
