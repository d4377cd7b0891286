import type { Range } from '../calendar/period.js';
import { enforcesValidator, hasFence } from '../catalog/fence.js';
import type { Archive, ListedCollection, Member } from '../catalog/members.js';
import type { SeriesState, Settings } from '../catalog/state.js';
import { formatNumber, formatSize, plural } from '../text.js';
import { emptyPlan, type Plan, type RecordStep, type Request, type Step } from './lane.js';
import type { Policy } from './plan-live.js';
import { chooseExpiries, reasonToPause, windowStart, type Expiry } from './retention.js';
import { recordSettings } from './settings.js';

export interface Survey {
  /** Documents that belong elsewhere. Those of a period that is still live do not, yet. */
  misplaced: number;
  /** How many of the misplaced are past retention. */
  expired: number;
  /** About how large the misplaced are. */
  bytes?: number;
  /** A range that covers the period and the documents that stay. */
  bounds: Range;
}

export type ArchiveFacts = Archive & {
  bytes: number;
  /** Absent when its fence says all there is to say. */
  survey?: Survey;
  /** Documents to move out before it could be dropped. */
  toKeep?: number;
};

export type UnfiledFacts = Member & {
  expired: Range;
  expiredPeriods: string[];
  /** The closed periods whose archives have not yet been offered their unfiled documents. */
  unoffered: Range;
  toOffer: number;
};

export interface ArchivesFacts {
  now: number;
  state: SeriesState;
  settings: Settings;
  open: Range;
  held: Range[];
  archives: ArchiveFacts[];
  unfiled: UnfiledFacts[];
  otherBytes: number;
  canModify: boolean;
  viewIsCurrent: boolean;
}

export type ArchivesStep =
  | RecordStep
  | (Step & { action: 'recover' | 'view' })
  | (Step & { action: 'unfence' | 'reprieve'; archive: Archive })
  | (Step & { action: 'fence'; archive: Archive; range: Range })
  | (Step & { action: 'refile'; archive: Archive; open: Range; total: number })
  | (Step & { action: 'offer' | 'sweep'; source: ListedCollection; range: Range; held: Range[] })
  | (Step & { action: 'drop'; archive: Archive; cutoff: number; open: Range });

type ArchivesPlan = Plan<ArchivesStep>;

function about(
  { name, id }: Member,
  reason: string,
): Pick<Step, 'collection' | 'subject' | 'reason'> {
  return { collection: name, subject: id, reason };
}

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

function planRetention(facts: ArchivesFacts, policy: Policy, request: Request): ArchivesPlan {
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

function refileReason({ misplaced, expired, bytes = 0 }: Survey): string {
  // The oplog takes each document once more, and about 400 bytes for its insert and its delete.
  const needs = `needs about ${formatSize(bytes)} of disk before compression and ${formatSize(bytes + 400 * misplaced)} of oplog`;
  const fate = expired > 0 ? `, ${formatNumber(expired)} of them past retention` : '';
  return `${plural(misplaced, 'document')} of other periods${fate}; ${needs}`;
}

function planRefiling(
  facts: ArchivesFacts,
  archives: ArchiveFacts[],
  { config }: Policy,
  request: Request,
): ArchivesPlan {
  const { open } = facts;
  const plan: ArchivesPlan = emptyPlan(facts.now);
  let allowance = request.unlimited ? Infinity : config.refileLimit;
  const fits = (name: string, count: number): boolean => {
    if (count > allowance) {
      plan.notes.push(
        `${name} has ${plural(count, 'misplaced document')}, more than refileLimit allows. Run "mongo-rotate refile".`,
      );
      return false;
    }
    allowance -= count;
    return true;
  };

  for (const archive of archives) {
    const { survey, fence } = archive;
    if (!survey) continue;
    const { misplaced, bounds } = survey;
    if (misplaced > 0) {
      if (fits(archive.name, misplaced)) {
        plan.steps.push({
          action: 'refile',
          ...about(archive, refileReason(survey)),
          archive,
          open,
          total: misplaced,
        });
      }
    } else if (
      facts.canModify &&
      enforcesValidator(archive.options) &&
      (fence?.start !== bounds.start || fence.end !== bounds.end)
    ) {
      plan.steps.push({
        action: 'fence',
        ...about(archive, 'so that reads of other periods can skip it'),
        archive,
        range: bounds,
      });
    }
  }
  const offering = facts.unfiled.filter(({ toOffer }) => toOffer > 0);
  const offered = offering.filter(({ name, toOffer }) => fits(name, toOffer));
  for (const source of offered) {
    const reason = `${plural(source.toOffer, 'document')} of closed periods may fit in archives`;
    plan.steps.push({
      action: 'offer',
      ...about(source, reason),
      source,
      range: source.unoffered,
      held: [],
    });
  }
  if (
    offered.length > 0 &&
    offered.length === offering.length &&
    facts.state.offeredUntil?.getTime() !== open.start
  ) {
    plan.steps.push({
      action: 'record',
      collection: config.name,
      reason: 'the rest stays unfiled',
      set: { offeredUntil: new Date(open.start) },
    });
  }
  return plan;
}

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
