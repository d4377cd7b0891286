import { planOf, type Request } from '../../../maintain/job.js';
import type { Range } from '../../../model/period.js';
import type { PeriodTally } from '../../../series/stats.js';
import { formatNumber, formatSize, listNames, plural } from '../../../text.js';
import { DELETION_GRACE_MS } from '../../unenforced.js';
import { describeStore } from '../confirmed-policy.js';
import {
  about,
  type ArchiveFacts,
  type ArchivesFacts,
  type ArchivesPlan,
  type DropStep,
} from '../facts.js';
import { windowStart, type Expiry, type Rules } from '../retention.js';
import { findDeletions } from './deletions.js';
import { planExportExpiry } from './keep.js';
import { planPause } from './pause.js';

function keysOf(tallies: PeriodTally[]): string[] {
  return tallies.map(({ period }) => period.key);
}

/** A drop with nothing to move or export first is one step. */
function planDrop(
  { archive, cutoff, bySize }: Expiry<ArchiveFacts>,
  open: Range,
  { config, calendar }: Rules,
): DropStep {
  const step = (action: DropStep['action'], reason: string, verb?: string): DropStep => ({
    action,
    ...about(archive, reason, verb),
    archive,
    cutoff,
    open,
  });
  const stages: DropStep[] = [];
  if (archive.toKeep)
    stages.push(step('rescue', `${plural(archive.toKeep, 'document')} must be kept`, 'refile'));
  if (config.exportTo)
    stages.push(step('export', `to ${describeStore(config.exportTo)}, before it is dropped`));
  if (stages.length > 0 && !archive.expiring)
    stages.unshift(step('retire', 'so that nothing more is written to it', 'rename'));

  const strays = keysOf((archive.strays ?? []).filter(({ period }) => period.start < cutoff));
  const limit = bySize
    ? `the series is over ${formatSize(config.retention!.maxSize!)}`
    : `it is from before the cut-off, ${calendar.format(cutoff)}`;
  const also = strays.length > 0 ? `; its documents of ${listNames(strays)} go with it` : '';
  return { ...step('drop', limit + also), stages };
}

export function planRetention(facts: ArchivesFacts, rules: Rules, request: Request): ArchivesPlan {
  const { now, state, archives, open, held } = facts;
  const { config, calendar } = rules;
  const collection = config.name;
  const plan: ArchivesPlan = planOf(now, { cutoff: windowStart(rules, now) });
  const deletions = findDeletions(facts, rules, request);
  const { now: expiries, sweeps } = deletions;

  for (const archive of archives) {
    if (archive.expiring && !expiries.some((expiry) => expiry.archive === archive)) {
      plan.steps.push({
        action: 'reprieve',
        ...about(archive, 'it is no longer past retention', 'cancel the drop of'),
        archive,
      });
    }
  }
  const { resume } = facts.ttl;
  const dropped = [...expiries, ...deletions.later].map(({ archive }) => archive);
  const exports = planExportExpiry(facts, rules, request, dropped);
  plan.attention.push(...exports.obstacles.attention);
  plan.notes.push(...exports.obstacles.notes);
  const hasLimit = config.retention ?? config.exportTo?.keepPeriods;
  if (!hasLimit && resume.length + exports.steps.length === 0) return plan;
  if (!request.yes && planPause(plan, deletions, exports, facts, rules)) return plan;
  // A wrong clock ends holds early.
  if (request.yes || !facts.clockDoubt) plan.steps.push(...resume);

  for (const expiry of expiries) {
    const { archive } = expiry;
    if (archive.toKeep! > config.refileLimit && !request.yes) {
      const message = `The drop of ${archive.name} is paused: ${plural(archive.toKeep!, 'document')} in it must be kept, and refileLimit is ${formatNumber(config.refileLimit)}. Run "mongo-rotate refile".`;
      plan.attention.push({ kind: 'paused', message });
    } else plan.steps.push(planDrop(expiry, open, rules));
  }
  for (const source of sweeps) {
    const reason = `its documents of ${listNames(keysOf(source.expiredPeriods))} are past retention`;
    plan.steps.push({
      action: 'sweep',
      ...about(source, reason, 'make archives out of'),
      source,
      range: source.expired,
      held,
    });
  }
  for (const expiry of deletions.later)
    plan.steps.push({ ...planDrop(expiry, open, rules), isForecast: true });
  plan.steps.push(...exports.steps);
  const overdueBefore = windowStart(rules, now - DELETION_GRACE_MS) ?? -Infinity;
  const overdue = plan.steps.find(
    (step) => step.action === 'drop' && step.archive.period.end <= overdueBefore,
  );
  if (overdue) {
    const message = `"${collection}" has documents that are overdue for deletion. Start the daemon, or run "mongo-rotate run --once".`;
    overdue.pending = { kind: 'unexpired', message };
  }
  const { key } = calendar.at(now);
  if (state.retainedIn !== key || state.paused) {
    plan.steps.push({
      action: 'record',
      collection,
      reason: `retention ran in ${key}`,
      set: { retainedIn: key },
      unset: ['paused'],
    });
  }
  return plan;
}
