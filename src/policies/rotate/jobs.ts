import { discardLoading } from '../../export/load.js';
import { writeOff } from '../../export/records.js';
import { stopExpiry } from '../../export/stores/database.js';
import type { Clock } from '../../maintain/clock.js';
import { emptyPlan, record, type Job } from '../../maintain/job.js';
import { mend } from '../../maintain/mend.js';
import type { ScanCache } from '../../maintain/scan-cache.js';
import { retryOnLayoutChange } from '../../mongo/errors.js';
import { withMoveLock } from '../../series/moves/move.js';
import { refile, type Filed } from '../../series/moves/refile.js';
import type { Series } from '../../series/series.js';
import type { Settings } from '../../series/state.js';
import { configureView } from '../../series/view.js';
import { plural } from '../../text.js';
import { applyTtl } from './held-ttl.js';
import { observeArchives } from './observe/archives.js';
import type { ArchivesStep } from './observe/facts.js';
import { observeLive } from './observe/live.js';
import { planArchives } from './plan/archives.js';
import { planLive, type LiveStep, type SwapStep } from './plan/live.js';
import { expiredFilter, windowStart } from './retention.js';
import { drop, reprieve } from './steps/drop.js';
import { fence, unfence } from './steps/fence.js';
import { createLive, discardStandby, readyStandby } from './steps/standby.js';
import { swap } from './steps/swap.js';
import { readScattered } from './strays.js';

/** An archive is fenced soon after its rotation, and known by that from then on. */
const ROTATIONS_KEPT = 20;

// Two jobs with a lease each, so that no refile or export holds up a rotation.

export function liveJob(series: Series, settings: Settings): Job<LiveStep> {
  return {
    name: 'live',
    async plan(request) {
      const facts = await retryOnLayoutChange(() => observeLive(series, settings, request));
      const plan = planLive(facts, series, request);
      return request.rotate
        ? plan
        : { ...emptyPlan(plan.now), steps: plan.steps.filter(({ action }) => action === 'mend') };
    },
    async apply(step, lease) {
      switch (step.action) {
        case 'rotate':
        case 'set-aside':
          await lease.update({
            $push: { rotated: { $each: [step.uuid], $slice: -ROTATIONS_KEPT } },
          });
          return swap(series, step, lease);
        case 'unfence':
          return unfence(series, step.member, lease);
        case 'mend':
          return mend(series, step, lease);
        case 'create':
          return createLive(series, lease);
        case 'standby':
          return void (await readyStandby(series, lease));
        case 'discard':
          return discardStandby(series, lease);
        default:
          return record(step, lease);
      }
    },
  };
}

function describeFiled({ archived, unfiled }: Filed): string {
  return `${plural(archived, 'document')} moved to archives${unfiled > 0 ? `, ${unfiled} to the unfiled` : ''}`;
}

export function archivesJob(
  series: Series,
  settings: Settings,
  scans: ScanCache,
  clock: Clock,
): Job<ArchivesStep> {
  const { time } = series;
  return {
    name: 'archives',
    independentSteps: true,
    async plan(request, assumed) {
      const rotation = assumed?.find((step): step is SwapStep => step.action === 'rotate');
      const facts = await retryOnLayoutChange(() =>
        observeArchives(series, settings, request, scans, rotation),
      );
      if (facts.state.paused || (request.yes && !request.dryRun)) clock.forgetJumps();
      return planArchives({ ...facts, clockDoubt: clock.doubt }, series, request);
    },
    async apply(step, lease, { rate }) {
      if (step.subject) scans.forget(step.subject);
      switch (step.action) {
        case 'refile': {
          const { archive, open, total, scattered } = step;
          const filter = time.outside(archive.period, open);
          const rules = { closedUntil: open.start, rate, total, scattered };
          return describeFiled(await refile(series, archive, filter, rules));
        }
        case 'offer':
        case 'sweep': {
          const { source, range, held } = step;
          const filter = expiredFilter(time, range, held);
          // Swept documents become an archive, to be exported and dropped like any other.
          const lenient = step.action === 'sweep';
          // Only retention by age is sure to drop an archive of strays whole.
          const until = lenient
            ? (windowStart(series, await series.now()) ?? -Infinity)
            : range.end;
          const scattered = await readScattered(series, source, filter, until);
          const rules = { closedUntil: range.end, rate, lenient, scattered };
          return describeFiled(await refile(series, source, filter, rules));
        }
        case 'fence':
          return fence(series, step.archive, step.range, lease);
        case 'unfence':
          return unfence(series, step.member, lease);
        case 'drop':
          return drop(series, step, lease);
        case 'reprieve':
          return reprieve(series, step.archive);
        case 'suspend-ttl':
        case 'resume-ttl':
          return applyTtl(series, step, lease);
        case 'remove-ttl':
          return stopExpiry(series, step.copy);
        case 'write-off':
          return writeOff(series.db, step.names);
        case 'recover':
          return withMoveLock(series, () => discardLoading(series, lease));
        case 'view':
          return configureView(series);
        default:
          return record(step, lease);
      }
    },
  };
}
