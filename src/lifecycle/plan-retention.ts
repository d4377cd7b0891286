import { formatNumber, formatSize, plural } from '../text.js';
import {
  about,
  type ArchiveFacts,
  type ArchivesFacts,
  type ArchivesPlan,
} from './archive-facts.js';
import { emptyPlan, type Request } from './lane.js';
import type { Policy } from './plan-live.js';
import { chooseExpiries, reasonToPause, windowStart, type Expiry } from './retention.js';

function listNames(names: string[]): string {
  return names.length > 40
    ? `${names.slice(0, 20).join(', ')} … ${names.at(-1)} (${formatNumber(names.length)} in all)`
    : names.join(', ');
}

function dropReason(
  { archive, cutoff, bySize }: Expiry<ArchiveFacts>,
  { config, calendar }: Policy,
): string {
  return [
    bySize
      ? `the series is over ${formatSize(config.retention!.maxSize!)}`
      : `it is from before the cut-off, ${calendar.format(cutoff)}`,
    ...(archive.toKeep ? [`${plural(archive.toKeep, 'document')} to move out first`] : []),
    ...(config.exportTo ? ['to be exported first'] : []),
  ].join('; ');
}

export function planRetention(
  facts: ArchivesFacts,
  policy: Policy,
  request: Request,
): ArchivesPlan {
  const { now, state, archives, open, held } = facts;
  const { config, calendar } = policy;
  const collection = config.name;
  const plan: ArchivesPlan = { ...emptyPlan(now), cutoff: windowStart(policy, now) };
  const expiries = chooseExpiries(policy, facts);
  const sweeps = facts.unfiled.filter(({ expiredPeriods }) => expiredPeriods.length > 0);

  for (const archive of archives) {
    if (archive.expiring && !expiries.some((expiry) => expiry.archive === archive)) {
      plan.steps.push({
        action: 'reprieve',
        ...about(archive, 'it is no longer past retention'),
        archive,
      });
    }
  }
  if (!config.retention) return plan;

  const periods = new Set([
    ...expiries.map(({ archive }) => archive.period.key),
    ...sweeps.flatMap(({ expiredPeriods }) => expiredPeriods),
  ]);
  const takesNewest = expiries.some(({ archive, bySize }) => bySize && archive === archives.at(-1));
  const paused = request.yes
    ? undefined
    : (state.paused ?? reasonToPause(policy, facts, periods, takesNewest));
  if (paused) {
    const names = [
      ...expiries.map(({ archive }) => archive.name),
      ...sweeps.map(({ name }) => `old documents in ${name}`),
    ];
    const message = `Retention of "${collection}" is paused: ${paused}. It would drop ${listNames(names) || 'nothing now'}. Confirm with "mongo-rotate prune --yes".`;
    plan.attention.push({ kind: 'paused', message });
    if (!state.paused)
      plan.steps.push({ action: 'pause', collection, reason: paused, set: { paused } });
    return plan;
  }

  for (const expiry of expiries) {
    const { archive, cutoff } = expiry;
    if (archive.toKeep! > config.refileLimit && !request.yes) {
      const message = `The drop of ${archive.name} is paused: ${plural(archive.toKeep!, 'document')} in it must be kept, and refileLimit is ${formatNumber(config.refileLimit)}. Run "mongo-rotate refile".`;
      plan.attention.push({ kind: 'paused', message });
    } else {
      plan.steps.push({
        action: 'drop',
        ...about(archive, dropReason(expiry, policy)),
        archive,
        cutoff,
        open,
      });
    }
  }
  for (const source of sweeps) {
    const reason = `its documents of ${listNames(source.expiredPeriods)} are past retention`;
    plan.steps.push({
      action: 'sweep',
      ...about(source, reason),
      source,
      range: source.expired,
      held,
    });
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
