import { isDeepStrictEqual } from 'node:util';
import { emptyPlan, type Request } from '../../../maintain/job.js';
import { recordSettings } from '../../../maintain/settings.js';
import { hasFence } from '../../../series/fence.js';
import { plural } from '../../../text.js';
import {
  about,
  type ArchivesFacts,
  type ArchivesPlan,
  type ArchivesStep,
} from '../observe/facts.js';
import { planExports } from './exports.js';
import type { Policy } from './live.js';
import { planRefiling } from './refiling.js';
import { planRetention } from './retention.js';
import { planUnfencing } from './unfence.js';

/** What to do with the closed collections: refile, fence and drop them. */
export function planArchives(facts: ArchivesFacts, policy: Policy, request: Request): ArchivesPlan {
  const { now, state } = facts;
  const { config } = policy;
  const unfencing = planUnfencing(facts.unfiled, facts.canModify);
  const first: ArchivesStep[] = [
    ...unfencing.steps,
    ...recordSettings(config, facts.settings, state, request),
    ...facts.ttl.suspend,
  ];
  const exports = planExports(facts, config.name, request);
  first.push(...exports.steps);
  if (state.batch || state.mover || state.loading?.length) {
    first.push({
      action: 'recover',
      collection: config.name,
      reason: 'a move or a load was left unfinished',
    });
  }
  for (const archive of facts.archives) {
    const fault = archive.isBreached
      ? 'a document has got past its fence'
      : hasFence(archive.options) && !archive.fence && 'its fence cannot be trusted';
    if (facts.canModify && fault)
      first.push({ action: 'unfence', ...about(archive, fault), member: archive });
  }
  const { scanned } = facts;
  if (scanned && !isDeepStrictEqual(scanned, state.scanned ?? []))
    first.push({
      action: 'record',
      collection: config.name,
      reason: 'fences were checked',
      set: { scanned },
    });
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
    retention.steps.flatMap((step) =>
      step.action === 'drop' && !step.isForecast ? step.archive : [],
    ),
  );
  const staying = facts.archives.filter((archive) => !dropped.has(archive));
  const refiling: ArchivesPlan = request.refile
    ? planRefiling(facts, staying, policy, request)
    : emptyPlan(now);
  return {
    ...retention,
    steps: [...first, ...refiling.steps, ...retention.steps],
    attention: [
      ...facts.doubtful.map(({ name, documents }) => ({
        kind: 'paused' as const,
        message: `${name} is named like an archive of "${config.name}", but with ${plural(documents, 'document')} it has none from around that period, so it is left alone. If it is no archive, rename it. If it is, run "mongo-rotate refile".`,
      })),
      ...exports.attention,
      ...retention.attention,
      ...refiling.attention,
      ...unfencing.attention,
    ],
    notes: [...refiling.notes, ...retention.notes],
  };
}
