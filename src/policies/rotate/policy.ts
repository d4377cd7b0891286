import type { RotateConfig } from '../../config/schema.js';
import { RotateError } from '../../errors.js';
import type { Job } from '../../maintain/job.js';
import type { Policy } from '../../maintain/policy.js';
import { sampleTimeField } from '../../maintain/preflight.js';
import { ALL_TIME } from '../../model/time-codec.js';
import { SHARD_ACTIONS } from '../../mongo/sharding.js';
import { heldPeriods } from '../../series/holds.js';
import type { Series } from '../../series/series.js';
import { readState } from '../../series/state.js';
import { formatNumber } from '../../text.js';
import { reportingUnenforced, type Enforcement } from '../unenforced.js';
import { checkRotation } from './check.js';
import { archivesJob, liveJob } from './jobs.js';
import { namingFor } from './name-formats.js';
import { rotationProbes } from './probes.js';
import { acceptSettings, calendarFor, fillIn } from './settings.js';
import { rotationStatus } from './status.js';

/** This many late documents may wait in the live collection for the rotation. */
const FEW_LATE = 1000;

function enforcement({ db, name, config, calendar, time }: Series): Enforcement {
  const few = Math.min(FEW_LATE, config.refileLimit);
  return {
    async findOverdue({ now, cutoff }, hasOver) {
      const held = heldPeriods(calendar, await readState({ db, name }), now);
      const unheld = time.outside(...held, { start: cutoff, end: ALL_TIME.end });
      if (!(await hasOver(few, cutoff, unheld))) return undefined;
      return `"${name}" has over ${formatNumber(few)} documents past retention, which stay until it is rotated. To delete them now, run "mongo-rotate rotate --force", then "refile" and "prune".`;
    },
  };
}

export const rotatePolicy: Policy<RotateConfig> = {
  fillIn,
  requirements({ name, shardKey }, { topology }) {
    if (!shardKey) return [];
    if (topology === 'sharded') return SHARD_ACTIONS;
    throw new RotateError(
      'CONFIG',
      `"${name}" has a shardKey, but the server is a ${topology}. Connect to mongos, or remove shardKey.`,
    );
  },
  calendar: calendarFor,
  naming: namingFor,
  accept: acceptSettings,
  sampleTime: sampleTimeField,
  // Two jobs with a lease each, so that no refile or export holds up a rotation.
  jobs(series, settings, { rotate, refile, prune, yes }) {
    const jobs: Job[] = [];
    // A TTL index that has just been confirmed is made at once.
    if (rotate || (yes && settings.ttlIndexes)) jobs.push(liveJob(series, settings));
    if (refile || prune)
      jobs.push(reportingUnenforced(series, enforcement(series), archivesJob(series, settings)));
    return jobs;
  },
  probes: rotationProbes,
  status: rotationStatus,
  check: checkRotation,
};
