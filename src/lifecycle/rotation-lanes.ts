import type { Series } from '../catalog/series.js';
import { lookingAgain } from '../catalog/server-errors.js';
import type { Settings } from '../catalog/state.js';
import { configureView } from '../catalog/view.js';
import { stopExpiry } from '../cold/audit.js';
import { writeOff } from '../cold/ledger.js';
import { discardLoading } from '../cold/load.js';
import { plural } from '../text.js';
import type { ArchivesStep } from './archive-facts.js';
import type { Clock } from './clock.js';
import { applyTtl } from './held-ttl.js';
import { emptyPlan, record, type Lane } from './lane.js';
import { type Memo } from './memo.js';
import { observeArchives } from './observe-archives.js';
import { observeLive } from './observe-live.js';
import { planArchives } from './plan-archives.js';
import { planLive, type LiveStep, type SwapStep } from './plan-live.js';
import { expiredFilter, windowStart } from './retention.js';
import { drop, reprieve } from './steps/drop.js';
import { fence, unfence } from './steps/fence.js';
import { fileAway, type Filed } from './steps/file-away.js';
import { mend } from './steps/mend.js';
import { withMoveTurn } from './steps/move.js';
import { createLive, discardStandby, readyStandby } from './steps/standby.js';
import { swap } from './steps/swap.js';
import { readScattered } from './strays.js';

/** An archive is fenced soon after its rotation, and known by that from then on. */
const ROTATIONS_KEPT = 20;

// Two lanes with a lease each, so that no refile or export holds up a rotation.

export function liveLane(series: Series, settings: Settings): Lane<LiveStep> {
  return {
    name: 'live',
    async plan(request) {
      const facts = await lookingAgain(() => observeLive(series, settings, request));
      const plan = planLive(facts, series, request);
      return request.rotate
        ? plan
        : { ...emptyPlan(plan.now), steps: plan.steps.filter(({ action }) => action === 'mend') };
    },
    async apply(step, claim) {
      switch (step.action) {
        case 'rotate':
        case 'set-aside':
          await claim.update({
            $push: { rotated: { $each: [step.uuid], $slice: -ROTATIONS_KEPT } },
          });
          return swap(series, step, claim);
        case 'unfence':
          return unfence(series, step.member, claim);
        case 'mend':
          return mend(series, step, claim);
        case 'create':
          return createLive(series, claim);
        case 'standby':
          return void (await readyStandby(series, claim));
        case 'discard':
          return discardStandby(series, claim);
        default:
          return record(step, claim);
      }
    },
  };
}

function describeFiled({ archived, unfiled }: Filed): string {
  return `${plural(archived, 'document')} moved to archives${unfiled > 0 ? `, ${unfiled} to the unfiled` : ''}`;
}

export function archivesLane(
  series: Series,
  settings: Settings,
  memo: Memo,
  clock: Clock,
): Lane<ArchivesStep> {
  const { time } = series;
  return {
    name: 'archives',
    independentSteps: true,
    async plan(request, assumed) {
      const rotation = assumed?.find((step): step is SwapStep => step.action === 'rotate');
      const facts = await lookingAgain(() =>
        observeArchives(series, settings, request, memo, rotation),
      );
      if (facts.state.paused || (request.yes && !request.dryRun)) clock.forgetJumps();
      return planArchives({ ...facts, clockDoubt: clock.doubt }, series, request);
    },
    async apply(step, claim, { rate }) {
      if (step.subject) memo.forget(step.subject);
      switch (step.action) {
        case 'refile': {
          const { archive, open, total, scattered } = step;
          const filter = time.outside(archive.period, open);
          const rules = { closedUntil: open.start, rate, total, scattered };
          return describeFiled(await fileAway(series, archive, filter, rules));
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
          return describeFiled(await fileAway(series, source, filter, rules));
        }
        case 'fence':
          return fence(series, step.archive, step.range, claim);
        case 'unfence':
          return unfence(series, step.member, claim);
        case 'drop':
          return drop(series, step, claim);
        case 'reprieve':
          return reprieve(series, step.archive);
        case 'suspend-ttl':
        case 'resume-ttl':
          return applyTtl(series, step, claim);
        case 'remove-ttl':
          return stopExpiry(series, step.copy);
        case 'write-off':
          return writeOff(series.db, step.names);
        case 'recover':
          return withMoveTurn(series, () => discardLoading(series, claim));
        case 'view':
          return configureView(series);
        default:
          return record(step, claim);
      }
    },
  };
}
