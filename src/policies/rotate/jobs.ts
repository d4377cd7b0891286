import type { RotateConfig } from '../../config/schema.js';
import { discardLoading } from '../../export/load.js';
import { writeExportRecord, writeOff } from '../../export/records.js';
import { settleRewrite } from '../../export/rewrite.js';
import { stopExpiry } from '../../export/stores/database.js';
import { discardUnfinished } from '../../export/unfinished.js';
import { planOf, type Job, type Request, type Step } from '../../maintain/job.js';
import { mend } from '../../maintain/mend.js';
import type { Maintained } from '../../maintain/policy.js';
import { retryOnLayoutChange } from '../../mongo/errors.js';
import { changeLayout } from '../../series/change-layout.js';
import type { Series } from '../../series/series.js';
import type { Settings } from '../../series/state.js';
import { configureView } from '../../series/view.js';
import { buildArchiveIndex } from './archive-indexes.js';
import type { ArchivesPlan, ArchivesStep } from './facts.js';
import { applyTtl } from './held-ttl.js';
import { recordWithNotice } from './name-formats.js';
import { observeArchives } from './observe/archives.js';
import { observeLive } from './observe/live.js';
import { planArchives } from './plan/archives.js';
import { planLive, type LiveStep, type SwapStep } from './plan/live.js';
import { deleteExport } from './steps/delete-export.js';
import { cancelDrop, dropper } from './steps/drop.js';
import { fence, unfence } from './steps/fence.js';
import { expireUnfiled, refileArchive, refileUnfiled } from './steps/refile.js';
import { createLive, discardStandby, readyStandby } from './steps/standby.js';
import { swap } from './steps/swap.js';

/** An archive is fenced soon after its rotation, and known by that from then on. */
const ROTATIONS_KEPT = 20;

export function liveJob(series: Series, settings: Settings): Job<LiveStep> {
  // `force` asks for one rotation, and the job plans again after it.
  let hasRotated = false;
  return {
    name: 'live',
    async plan(request) {
      const facts = await retryOnLayoutChange(() => observeLive(series, settings, request));
      const plan = planLive(facts, series, { ...request, force: request.force && !hasRotated });
      return request.rotate
        ? plan
        : planOf(plan.now, { steps: plan.steps.filter(({ action }) => action === 'mend') });
    },
    async apply(step, lease) {
      switch (step.action) {
        case 'rotate':
        case 'set-aside':
          await lease.update({
            $push: { rotated: { $each: [step.uuid], $slice: -ROTATIONS_KEPT } },
          });
          return swap(series, step, lease).then((outcome) => {
            hasRotated ||= step.action === 'rotate';
            return outcome;
          });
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
          return recordWithNotice(series, step, lease);
      }
    },
  };
}

export function archivesJob(
  series: Maintained<RotateConfig>,
  settings: Settings,
): Job<ArchivesStep> {
  const { calendar, scans, clock } = series;
  const drop = dropper(series);
  async function plan(request: Request, assumed?: Step[]): Promise<ArchivesPlan> {
    const rotation = assumed?.find((step): step is SwapStep => step.action === 'rotate');
    const facts = await retryOnLayoutChange(() =>
      observeArchives(series, settings, request, scans, rotation),
    );
    if (facts.state.paused || (request.yes && !request.dryRun)) clock.forgetJumps();
    return planArchives({ ...facts, clockDoubt: clock.doubt }, series, request);
  }
  return {
    name: 'archives',
    independentSteps: true,
    plan,
    async lookAhead({ now, steps, attention }) {
      if (attention.length > 0 || steps.some(({ action }) => action === 'drop')) return [];
      const at = calendar.at(now).end;
      const next = await plan({ prune: true, at });
      return next.attention.map(({ message }) => `On ${calendar.format(at)}: ${message}`);
    },
    async apply(step, lease, { rate }) {
      if (step.subject) scans.forget(step.subject);
      switch (step.action) {
        case 'refile':
          return refileArchive(series, step, rate);
        case 'offer':
          return refileUnfiled(series, step, rate);
        case 'sweep':
          return expireUnfiled(series, step, rate);
        case 'fence':
          return fence(series, step.archive, step.range, lease);
        case 'unfence':
          return unfence(series, step.member, lease);
        case 'index':
          return buildArchiveIndex(series, step, lease);
        case 'retire':
        case 'rescue':
        case 'export':
        case 'drop':
          return drop(step, lease);
        case 'reprieve':
          return cancelDrop(series, step.archive);
        case 'suspend-ttl':
        case 'resume-ttl':
          return applyTtl(series, step, lease);
        case 'remove-ttl':
          return stopExpiry(series, step.copy);
        case 'list-exports':
          for (const entry of step.records) await writeExportRecord(series, entry);
          return;
        case 'delete-export':
          return deleteExport(series, step.target!, lease);
        case 'discard-export':
          return discardUnfinished(series, step.archive, lease);
        case 'write-off':
          return writeOff(series.db, step.names);
        case 'recover':
          await changeLayout(series, 'recover', () => discardLoading(series, lease));
          return settleRewrite(series, lease);
        case 'view':
          return configureView(series);
        default:
          return recordWithNotice(series, step, lease);
      }
    },
  };
}
