import { planOf, type Request } from '../../../maintain/job.js';
import type { Range } from '../../../model/period.js';
import type { PeriodTally } from '../../../series/stats.js';
import { formatNumber, formatSize, listNames, plural } from '../../../text.js';
import { DELETION_GRACE_MS } from '../../unenforced.js';
import { describeStore, unconfirmedChange } from '../confirmed-policy.js';
import {
  about,
  type ArchiveFacts,
  type ArchivesFacts,
  type ArchivesPlan,
  type DropStep,
  type UnfiledFacts,
} from '../facts.js';
import {
  chooseExpiries,
  reasonToPause,
  windowStart,
  type Expiry,
  type Rules,
} from '../retention.js';
import { scatteredPeriods, withoutLoneStrays } from '../strays.js';
import { lostExports } from './exports.js';
import { planExportExpiry, type ExportExpiry } from './keep.js';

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

function willRefile({ survey }: ArchiveFacts, { config }: Rules, request: Request): boolean {
  return Boolean(survey && (request.unlimited || survey.misplaced <= config.refileLimit));
}

/** The archives that are left once `dropped` are gone and the pass has refiled and swept. */
function afterMoves(
  facts: ArchivesFacts,
  dropped: ArchiveFacts[],
  rules: Rules,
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
  const start = windowStart(rules, facts.now) ?? -Infinity;
  for (const source of left.filter((archive) => willRefile(archive, rules, request))) {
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
    const name = rules.naming.freePart(period, facts.taken);
    left.push({ name, id: name, period, bytes, ownDocuments: documents } as ArchiveFacts);
    byKey.set(period.key, left.at(-1)!);
  }
  const carrier = gathered.at(-1);
  if (carrier) {
    const home = byKey.get(carrier.key)!;
    if (left.includes(home)) home.strays = [...passengers, ...(home.strays ?? [])];
    else {
      const name = rules.naming.freePart(carrier, facts.taken);
      left.push({ name, id: name, period: carrier, bytes: 0, strays: passengers } as ArchiveFacts);
    }
  }
  return left.sort((a, b) => a.period.start - b.period.start);
}

function findDeletions(facts: ArchivesFacts, rules: Rules, request: Request): Deletions {
  // An archive's size says little until it has been refiled.
  const isSettled = !facts.archives.some(
    (archive) => archive.strays?.length && willRefile(archive, rules, request),
  );
  const now = chooseExpiries(rules, facts).filter(({ bySize }) => isSettled || !bySize);
  const archives = afterMoves(
    facts,
    now.map(({ archive }) => archive),
    rules,
    request,
  );
  return {
    now,
    sweeps: facts.unfiled.filter(({ expiredPeriods }) => expiredPeriods.length > 0),
    later: chooseExpiries(rules, { ...facts, archives }),
  };
}

/** Whether a policy would make all of these deletions too. */
function isCovered({ now, later }: Deletions, facts: ArchivesFacts, rules: Rules): boolean {
  const start = windowStart(rules, facts.now) ?? -Infinity;
  const cutoffs = new Map(
    chooseExpiries(rules, facts).map(({ archive, cutoff }) => [archive, cutoff]),
  );
  return [...now, ...later].every(({ archive, cutoff }) => {
    const strays = (archive.strays ?? []).filter(({ period }) => period.start < cutoff);
    const allowed = cutoffs.get(archive) ?? start;
    return [archive, ...strays].every(({ period }) => period.end <= allowed);
  });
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

/** Adds what stands in the way of the deletions to the plan. Returns whether anything does. */
function planPause(
  plan: ArchivesPlan,
  deletions: Deletions,
  exports: ExportExpiry,
  facts: ArchivesFacts,
  rules: Rules,
): boolean {
  const { state, archives } = facts;
  const collection = rules.config.name;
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
  const expired = exports.steps.flatMap(({ target }) => target ?? []);
  const exportPeriods = new Set(expired.map(({ period }) => period.key)).size;
  const suspicion = reasonToPause(rules, facts, Math.max(periods, exportPeriods), takesNewest);
  const { adoptedExpired } = facts.settings;
  const change = unconfirmedChange(rules, state.settings && { ...state.settings, adoptedExpired });
  const changeWaits =
    change &&
    drops.length > 0 &&
    !(change.confirmed && isCovered(deletions, facts, change.confirmed));
  // A change waits only for as long as it stands. Any other pause is recorded, and lasts.
  const clockDoubt = drops.length + exports.due.length > 0 ? facts.clockDoubt : undefined;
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
  const also =
    expired.length > 0
      ? `, and delete the exports of ${listNames(expired.map(({ name }) => name))}`
      : '';
  const message = `Retention of "${collection}" is paused: ${reasons.join('; ')}. It would drop ${listNames(names) || 'nothing now'}${also}. Confirm with "mongo-rotate prune --yes".`;
  plan.attention.push({ kind: 'paused', message });
  if (lasting && !state.paused)
    plan.steps.push({ action: 'pause', collection, reason: lasting, set: { paused: lasting } });
  return true;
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
