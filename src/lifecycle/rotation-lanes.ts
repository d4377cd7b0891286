import type { Series } from '../catalog/series.js';
import { lookingAgain } from '../catalog/server-errors.js';
import type { Settings } from '../catalog/state.js';
import { configureView } from '../catalog/view.js';
import { discardLoading } from '../cold/load.js';
import { plural } from '../text.js';
import type { ArchivesStep } from './archive-facts.js';
import { record, type Lane } from './lane.js';
import { type Memo } from './memo.js';
import { observeArchives } from './observe-archives.js';
import { observeLive } from './observe-live.js';
import { planArchives } from './plan-archives.js';
import { planLive, type LiveStep, type SwapStep } from './plan-live.js';
import { expiredFilter } from './retention.js';
import { drop, reprieve } from './steps/drop.js';
import { fence, unfence } from './steps/fence.js';
import { fileAway, type Filed } from './steps/file-away.js';
import { mend } from './steps/mend.js';
import { withMoveTurn } from './steps/move.js';
import { createLive, discardStandby, readyStandby } from './steps/standby.js';
import { swap } from './steps/swap.js';

// Two lanes with a lease each, so that no refile or export holds up a rotation.

export function liveLane(series: Series, settings: Settings): Lane<LiveStep> {
  return {
    name: 'live',
    plan: async (request) =>
      planLive(await lookingAgain(() => observeLive(series, settings, request)), series, request),
    async apply(step, claim) {
      switch (step.action) {
        case 'rotate':
        case 'set-aside':
          return swap(series, step, claim);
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

export function archivesLane(series: Series, settings: Settings, memo: Memo): Lane<ArchivesStep> {
  const { time } = series;
  return {
    name: 'archives',
    independentSteps: true,
    async plan(request, assumed) {
      const rotation = assumed?.find((step): step is SwapStep => step.action === 'rotate');
      return planArchives(
        await lookingAgain(() => observeArchives(series, settings, request, memo, rotation)),
        series,
        request,
      );
    },
    async apply(step, claim, { rate }) {
      if (step.subject) memo.forget(step.subject);
      switch (step.action) {
        case 'refile': {
          const { archive, open, total } = step;
          const rules = { closedUntil: open.start, rate, total };
          return describeFiled(
            await fileAway(series, archive, time.outside(archive.period, open), rules),
          );
        }
        case 'offer':
        case 'sweep': {
          // Swept documents become an archive, to be exported and dropped like any other.
          const rules = { closedUntil: step.range.end, rate, lenient: step.action === 'sweep' };
          return describeFiled(
            await fileAway(series, step.source, expiredFilter(time, step.range, step.held), rules),
          );
        }
        case 'fence':
          return fence(series, step.archive, step.range, claim);
        case 'unfence':
          return unfence(series, step.archive, claim);
        case 'drop':
          return drop(series, step, claim);
        case 'reprieve':
          return reprieve(series, step.archive);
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
