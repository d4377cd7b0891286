import { emptyPlan, type Request } from '../../../maintain/job.js';
import type { PeriodTally } from '../../../series/stats.js';
import { formatNumber, formatSize, listNames, plural } from '../../../text.js';
import { unconfirmedChange } from '../confirmed-policy.js';
import {
  about,
  type ArchiveFacts,
  type ArchivesFacts,
  type ArchivesPlan,
  type UnfiledFacts,
} from '../observe/facts.js';
import {
  chooseExpiries,
  DELETION_GRACE_MS,
  reasonToPause,
  windowStart,
  type Expiry,
} from '../retention.js';
import { scatteredPeriods, withoutLoneStrays } from '../strays.js';
import { lostExports } from './exports.js';
import type { Policy } from './live.js';

/** All that one pass would delete. */
interface Deletions {
  now: Expiry<ArchiveFacts>[];
  sweeps: UnfiledFacts[];
  /** The drops that follow once this pass has moved documents to their own periods. */
  later: Expiry<ArchiveFacts>[];
}

function keysOf(tallies: PeriodTally[]): string[] {
  return tallies.map(({ period }) => period.key);
}

function willRefile({ survey }: ArchiveFacts, { config }: Policy, request: Request): boolean {
  return Boolean(survey && (request.unlimited || survey.misplaced <= config.refileLimit));
}

/** The archives that are left once `dropped` are gone and the pass has refiled and swept. */
function afterMoves(
  facts: ArchivesFacts,
  dropped: ArchiveFacts[],
  policy: Policy,
  request: Request,
): ArchiveFacts[] {
  const left = facts.archives.filter((one) => !dropped.includes(one)).map((one) => ({ ...one }));
  const arrivals: (PeriodTally & { bytes?: number })[] = [];
  const unfiled = new Map<string, PeriodTally>();
  function addUnfiled({ period, documents }: PeriodTally): void {
    const before = unfiled.get(period.key)?.documents ?? 0;
    unfiled.set(period.key, { period, documents: before + documents });
  }
  facts.unfiled.flatMap(({ expiredPeriods }) => expiredPeriods).forEach(addUnfiled);
  const start = windowStart(policy, facts.now) ?? -Infinity;
  for (const source of left.filter((archive) => willRefile(archive, policy, request))) {
    const average = source.documents && source.bytes / source.documents;
    const scattered = new Set(source.survey!.scattered.map(({ key }) => key));
    for (const tally of source.strays ?? []) {
      const bytes = tally.documents * average;
      if (scattered.has(tally.period.key) && tally.period.end <= start) addUnfiled(tally);
      else arrivals.push({ ...tally, bytes });
      source.bytes -= bytes;
    }
    source.strays = [];
  }
  // A sweep puts strays in one archive, named for the newest.
  const gathered = scatteredPeriods(
    [...unfiled.values()].filter(({ period }) => period.end <= start),
  );
  const passengers = gathered.slice(0, -1).map(({ key }) => unfiled.get(key)!);
  for (const { period } of passengers) unfiled.delete(period.key);
  arrivals.push(...unfiled.values());

  const byKey = new Map([...dropped, ...left].map((archive) => [archive.period.key, archive]));
  for (const { period, documents, bytes = 0 } of arrivals) {
    const home = byKey.get(period.key);
    if (home && !dropped.includes(home)) home.bytes += bytes;
    if (home) continue;
    const name = policy.naming.freePart(period, facts.taken);
    left.push({ name, id: name, period, bytes, ownDocuments: documents } as ArchiveFacts);
    byKey.set(period.key, left.at(-1)!);
  }
  const carrier = gathered.at(-1);
  if (carrier) {
    const home = byKey.get(carrier.key)!;
    if (left.includes(home)) home.strays = [...passengers, ...(home.strays ?? [])];
    else {
      const name = policy.naming.freePart(carrier, facts.taken);
      left.push({ name, id: name, period: carrier, bytes: 0, strays: passengers } as ArchiveFacts);
    }
  }
  return left.sort((a, b) => a.period.start - b.period.start);
}

function findDeletions(facts: ArchivesFacts, policy: Policy, request: Request): Deletions {
  // An archive's size says little until it has been refiled.
  const isSettled = !facts.archives.some(
    (archive) => archive.strays?.length && willRefile(archive, policy, request),
  );
  const now = chooseExpiries(policy, facts).filter(({ bySize }) => isSettled || !bySize);
  const archives = afterMoves(
    facts,
    now.map(({ archive }) => archive),
    policy,
    request,
  );
  return {
    now,
    sweeps: facts.unfiled.filter(({ expiredPeriods }) => expiredPeriods.length > 0),
    later: chooseExpiries(policy, { ...facts, archives }),
  };
}

/** Whether a policy would make all of these deletions too. */
function isCovered({ now, later }: Deletions, facts: ArchivesFacts, policy: Policy): boolean {
  const start = windowStart(policy, facts.now) ?? -Infinity;
  const cutoffs = new Map(
    chooseExpiries(policy, facts).map(({ archive, cutoff }) => [archive, cutoff]),
  );
  return [...now, ...later].every(({ archive, cutoff }) => {
    const strays = (archive.strays ?? []).filter(({ period }) => period.start < cutoff);
    const allowed = cutoffs.get(archive) ?? start;
    return [archive, ...strays].every(({ period }) => period.end <= allowed);
  });
}

function dropReason(
  { archive, cutoff, bySize }: Expiry<ArchiveFacts>,
  { config, calendar }: Policy,
): string {
  const strays = keysOf((archive.strays ?? []).filter(({ period }) => period.start < cutoff));
  return [
    bySize
      ? `the series is over ${formatSize(config.retention!.maxSize!)}`
      : `it is from before the cut-off, ${calendar.format(cutoff)}`,
    ...(strays.length > 0 ? [`its documents of ${listNames(strays)} go with it`] : []),
    ...(archive.toKeep ? [`${plural(archive.toKeep, 'document')} to move out first`] : []),
    ...(config.exportTo ? ['to be exported first'] : []),
  ].join('; ');
}

/** Adds what stands in the way of the deletions to the plan. Returns whether anything does. */
function planPause(
  plan: ArchivesPlan,
  deletions: Deletions,
  facts: ArchivesFacts,
  policy: Policy,
): boolean {
  const { state, archives } = facts;
  const collection = policy.config.name;
  const drops = [...deletions.now, ...deletions.later];
  const real = withoutLoneStrays(
    drops.map(({ archive }) => archive),
    archives,
  );
  // Strays alone count as one period, so that pauseAbove: 0 and a wrong clock still stop them.
  const periods = new Set(real.map(({ period }) => period.key)).size || Math.min(1, drops.length);
  const takesNewest = drops.some(
    ({ archive, bySize }) => bySize && archive.id === archives.at(-1)?.id,
  );
  const suspicion = reasonToPause(policy, facts, periods, takesNewest);
  const change = unconfirmedChange(policy, state.settings);
  const changeWaits =
    change &&
    drops.length > 0 &&
    !(change.confirmed && isCovered(deletions, facts, change.confirmed));
  // A change waits only for as long as it stands. Any other pause is recorded, and lasts.
  const clockDoubt = drops.length > 0 ? facts.clockDoubt : undefined;
  const lasting = state.paused ?? clockDoubt ?? (changeWaits ? undefined : suspicion);
  const reasons = [lasting ?? suspicion, changeWaits && change.description].filter(Boolean);
  if (reasons.length === 0) {
    if (change) {
      plan.notes.push(
        `Retention of "${collection}" has changed: ${change.description}. The first drop that this affects will wait for "mongo-rotate prune --yes", which you may run now.`,
      );
    }
    return lostExports(facts).length > 0;
  }
  const names = drops
    .sort((a, b) => a.archive.period.start - b.archive.period.start)
    .map(({ archive }) => archive.name);
  const message = `Retention of "${collection}" is paused: ${reasons.join('; ')}. It would drop ${listNames(names) || 'nothing now'}. Confirm with "mongo-rotate prune --yes".`;
  plan.attention.push({ kind: 'paused', message });
  if (lasting && !state.paused)
    plan.steps.push({ action: 'pause', collection, reason: lasting, set: { paused: lasting } });
  return true;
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
  const deletions = findDeletions(facts, policy, request);
  const { now: expiries, sweeps } = deletions;

  for (const archive of archives) {
    if (archive.expiring && !expiries.some((expiry) => expiry.archive === archive)) {
      plan.steps.push({
        action: 'reprieve',
        ...about(archive, 'it is no longer past retention'),
        archive,
      });
    }
  }
  const { resume } = facts.ttl;
  if (!config.retention && resume.length === 0) return plan;
  if (!request.yes && planPause(plan, deletions, facts, policy)) return plan;
  // A wrong clock ends holds early.
  if (request.yes || !facts.clockDoubt) plan.steps.push(...resume);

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
    const reason = `its documents of ${listNames(keysOf(source.expiredPeriods))} are past retention`;
    plan.steps.push({
      action: 'sweep',
      ...about(source, reason),
      source,
      range: source.expired,
      held,
    });
  }
  for (const expiry of deletions.later) {
    const { archive, cutoff } = expiry;
    const step = about(archive, dropReason(expiry, policy));
    plan.steps.push({ action: 'drop', ...step, archive, cutoff, open, isForecast: true });
  }
  const overdueBefore = windowStart(policy, now - DELETION_GRACE_MS) ?? -Infinity;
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
