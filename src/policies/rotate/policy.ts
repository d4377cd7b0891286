import type { RotateConfig } from '../../config/schema.js';
import { RotateError } from '../../errors.js';
import type { Job } from '../../maintain/job.js';
import type { Policy } from '../../maintain/policy.js';
import { sampleTimeField } from '../../maintain/preflight.js';
import { SHARD_ACTIONS } from '../../mongo/sharding.js';
import { reportingUnenforced } from '../unenforced.js';
import { acceptSettings, calendarFor, fillIn } from './accept.js';
import { checkRotation } from './check.js';
import { enforcement } from './enforcement.js';
import { archivesJob, liveJob } from './jobs.js';
import { namingFor } from './name-formats.js';
import { rotationProbes } from './probes.js';
import { rotationStatus } from './status.js';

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
