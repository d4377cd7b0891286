import { listNames } from '../../../text.js';
import { unconfirmedChange } from '../confirmed-policy.js';
import type { ArchivesFacts, ArchivesPlan } from '../facts.js';
import { chooseExpiries, reasonToPause, windowStart, type Rules } from '../retention.js';
import { withoutLoneStrays } from '../strays.js';
import type { Deletions } from './deletions.js';
import { lostExports } from './exports.js';
import type { ExportExpiry } from './keep.js';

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

/** Adds what stands in the way of the deletions to the plan. Returns whether anything does. */
export function planPause(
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
