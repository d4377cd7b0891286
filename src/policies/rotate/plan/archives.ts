import { planOf, type Attention, type Request } from '../../../maintain/job.js';
import { isEqual } from '../../../mongo/bson.js';
import { hasFence } from '../../../series/fence.js';
import { wasInterrupted } from '../../../series/state.js';
import { plural } from '../../../text.js';
import { planArchiveIndexes } from '../archive-indexes.js';
import { about, type ArchivesFacts, type ArchivesPlan, type ArchivesStep } from '../facts.js';
import type { Rules } from '../retention.js';
import { recordRotation } from '../settings.js';
import { planExports } from './exports.js';
import { planRefiling } from './refiling.js';
import { planRetention } from './retention.js';
import { planUnfencing } from './unfence.js';

/** What to do with the closed collections: refile, fence, drop and index them. */
export function planArchives(facts: ArchivesFacts, rules: Rules, request: Request): ArchivesPlan {
  const { now, state } = facts;
  const { config } = rules;
  const unfencing = planUnfencing(facts.unfiled, facts.canModify);
  const first: ArchivesStep[] = [
    ...recordRotation(config, facts.settings, state, request),
    ...facts.ttl.suspend,
  ];
  const exports = planExports(facts, config.name, request);
  if (wasInterrupted(state)) {
    const work = state.rewriting ? 'erase' : 'move or load';
    first.push({
      action: 'recover',
      collection: config.name,
      reason: `${state.rewriting ? 'an erase' : 'a move or a load'} was left unfinished`,
      summary: `clean up after an interrupted ${work} in ${config.name}`,
    });
  }
  for (const archive of facts.archives) {
    const fault = archive.isBreached
      ? 'a document has got past its fence'
      : hasFence(archive.options) && !archive.fence && 'its fence cannot be trusted';
    if (facts.canModify && fault)
      first.push({
        action: 'unfence',
        ...about(archive, fault),
        member: archive,
        canWait: !archive.isBreached,
      });
  }
  const { scanned } = facts;
  if (scanned && !isEqual(scanned, state.scanned ?? []))
    first.push({
      action: 'record',
      collection: config.name,
      reason: 'fences were checked',
      set: { scanned },
    });
  if (!facts.viewIsCurrent) {
    const collection = config.view ?? state.view!;
    const verb = !config.view ? 'remove' : config.view === state.view ? 'update' : 'create';
    const summary = `${verb} the view ${collection}`;
    first.push({ action: 'view', collection, reason: 'it does not match the series', summary });
  }

  const retention: ArchivesPlan = request.prune
    ? planRetention(facts, rules, request)
    : planOf(now);
  const dropped = new Set(
    retention.steps.flatMap((step) =>
      step.action === 'drop' && !step.isForecast ? step.archive : [],
    ),
  );
  const staying = facts.archives.filter((archive) => !dropped.has(archive));
  const refiling: ArchivesPlan = request.refile
    ? planRefiling(facts, staying, rules, request)
    : planOf(now);
  const doubts = facts.doubtful.map(({ name, documents }): Attention => ({
    kind: 'paused',
    message: `${name} is named like an archive of "${config.name}", but with ${plural(documents, 'document')} it has none from around that period, so it is left alone. If it is no archive, rename it. If it is, run "mongo-rotate refile".`,
  }));
  // Builds come last, so that no drop waits for them.
  const indexing = facts.missingIndexes ? planArchiveIndexes(facts.missingIndexes, state) : {};
  return planOf(
    now,
    unfencing,
    { steps: first, attention: doubts },
    exports,
    refiling,
    retention,
    indexing,
  );
}
