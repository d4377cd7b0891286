import { hasFence } from '../catalog/fence.js';
import {
  about,
  type ArchivesFacts,
  type ArchivesPlan,
  type ArchivesStep,
} from './archive-facts.js';
import { emptyPlan, type Request } from './lane.js';
import type { Policy } from './plan-live.js';
import { planRefiling } from './plan-refiling.js';
import { planRetention } from './plan-retention.js';
import { recordSettings } from './settings.js';

/** What to do with the closed collections: refile, fence and drop them. */
export function planArchives(facts: ArchivesFacts, policy: Policy, request: Request): ArchivesPlan {
  const { now, state } = facts;
  const { config } = policy;
  const first: ArchivesStep[] = recordSettings(config, facts.settings, state);
  if (state.batch || state.mover || state.loading?.length) {
    first.push({
      action: 'recover',
      collection: config.name,
      reason: 'a move or a load was left unfinished',
    });
  }
  for (const archive of facts.archives) {
    if (facts.canModify && hasFence(archive.options) && !archive.fence) {
      first.push({ action: 'unfence', ...about(archive, 'its fence cannot be trusted'), archive });
    }
  }
  if (!facts.viewIsCurrent) {
    first.push({
      action: 'view',
      collection: config.view ?? state.view!,
      reason: 'it does not match the series',
    });
  }

  const retention: ArchivesPlan = request.prune
    ? planRetention(facts, policy, request)
    : emptyPlan(now);
  const dropped = new Set(
    retention.steps.flatMap((step) => (step.action === 'drop' ? step.archive : [])),
  );
  const staying = facts.archives.filter((archive) => !dropped.has(archive));
  const refiling: ArchivesPlan = request.refile
    ? planRefiling(facts, staying, policy, request)
    : emptyPlan(now);
  return {
    ...retention,
    steps: [...first, ...refiling.steps, ...retention.steps],
    notes: refiling.notes,
  };
}
