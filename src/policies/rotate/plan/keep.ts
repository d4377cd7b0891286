import { planOf, type Attention, type Request } from '../../../maintain/job.js';
import { overlaps, type Range } from '../../../model/period.js';
import { isSameUuid } from '../../../mongo/database.js';
import type { Archive } from '../../../series/members.js';
import { listNames } from '../../../text.js';
import { DELETION_GRACE_MS } from '../../unenforced.js';
import type { AgedExport, ArchivesFacts, ArchivesPlan, DeleteExportStep } from '../facts.js';
import { keepStart, unconfirmedKeep } from '../keep-periods.js';
import type { Rules } from '../retention.js';

/** What `keepPeriods` would delete in one pass, unless retention is paused. */
export interface ExportExpiry {
  /** The exports that are past it and not held, whether or not they wait for a person. */
  due: AgedExport[];
  steps: DeleteExportStep[];
  /** What stands in the way, apart from a pause. */
  obstacles: ArchivesPlan;
}

/** An export whose manifest cannot be read may have documents of any period. */
export function isExportHeld(
  { span, fault }: Pick<AgedExport, 'span' | 'fault'>,
  held: Range[],
): boolean {
  return held.some((range) => fault !== undefined || overlaps(range, span));
}

const namesOf = (exports: AgedExport[]): string => listNames(exports.map(({ name }) => name));

function reasonsToWait(due: AgedExport[], change: string | undefined): string[] {
  const found = due.filter(({ record }) => !record || record.found);
  const faulty = due.filter(({ fault }) => fault);
  return [
    change ?? '',
    found[0]
      ? `${namesOf(found)} came from the store's own list, so any holds are unknown here`
      : '',
    faulty[0]
      ? `the manifest of ${namesOf(faulty)} cannot be read (${faulty[0].fault}), so newer documents cannot be ruled out`
      : '',
  ].filter(Boolean);
}

/** `dropped` are the archives that the pass drops, and so exports. */
export function planExportExpiry(
  facts: ArchivesFacts,
  rules: Rules,
  { yes }: Request,
  dropped: Archive[],
): ExportExpiry {
  const { now, held, store: { aged = [], halfDeleted = [], failure } = {} } = facts;
  const { config, calendar, naming } = rules;
  const start = keepStart(rules, now) ?? -Infinity;
  const obstacles: ArchivesPlan = planOf(now);
  const flag = (kind: Attention['kind'], message: string): number =>
    obstacles.attention.push({ kind, message });
  const unheld = aged.filter((one) => !isExportHeld(one, held));
  const strangers = unheld.filter(({ record, fault }) => !record && fault);
  const due = unheld.filter((one) => one.span.end <= start && !strangers.includes(one));

  if (failure && start > -Infinity)
    flag('unexpired', `keepPeriods of "${config.name}" cannot be applied. ${failure}`);
  for (const { place } of strangers) {
    flag(
      'unexpired',
      `${place.location} is named like an export that is past keepPeriods, but has no record and no readable manifest, so it is left alone. Delete it, or move it away.`,
    );
  }
  const mixed = unheld.filter(({ span }) => span.start < start && span.end > start);
  if (mixed.length > 0) {
    flag(
      'unexpired',
      `The export of ${namesOf(mixed)} is past keepPeriods, but stays, as it has documents from ${calendar.format(start)} or later. To part them, restore and refile it, remove the export, and release the period.`,
    );
  }

  const last = facts.settings.keptExports ?? facts.state.settings?.keptExports;
  const change = yes ? undefined : unconfirmedKeep(config, last);
  const allowed = !change
    ? start
    : change.periods
      ? keepStart(rules, now, change.periods)!
      : -Infinity;
  const isAffected = due.some(({ span }) => span.end > allowed);
  const reasons = yes ? [] : reasonsToWait(due, isAffected ? change?.description : undefined);
  if (reasons.length > 0) {
    flag(
      'paused',
      `The expiry of the exports of "${config.name}" is paused: ${reasons.join('; ')}. It would delete the exports of ${namesOf(due)}. Confirm with "mongo-rotate prune --yes".`,
    );
  } else if (change) {
    obstacles.notes.push(
      `The expiry of the exports of "${config.name}" has changed: ${change.description}. The first deletion that this affects will wait for "mongo-rotate prune --yes", which you may run now.`,
    );
  }

  const step = (collection: string, reason: string): DeleteExportStep => ({
    action: 'delete-export',
    collection,
    reason,
    summary: `delete the export of ${collection}: ${reason}`,
  });
  const reason = (): string =>
    `it is from before the cut-off of keepPeriods, ${calendar.format(start)}`;
  const steps = halfDeleted
    .filter((one) => !isExportHeld(one, held))
    .map((target): DeleteExportStep => ({
      ...step(target.name, 'its deletion was left unfinished'),
      target,
    }));
  if (reasons.length > 0) return { due, steps, obstacles };

  const overdueBefore = keepStart(rules, now - DELETION_GRACE_MS) ?? -Infinity;
  const isCopyOf = ({ record }: AgedExport, { uuid }: Archive): boolean =>
    isSameUuid(uuid, record?.source);
  for (const target of due.filter((one) => !dropped.some((archive) => isCopyOf(one, archive))))
    // Late documents may be exported under the same name later in the pass.
    steps.push({
      ...step(target.name, reason()),
      target,
      subject: target.record?.source?.toHexString(),
    });
  const overdue = steps.find(({ target }) => target!.span.end <= overdueBefore);
  if (overdue) {
    const message = `"${config.name}" has exports that are overdue for deletion. Start the daemon, or run "mongo-rotate run --once".`;
    overdue.pending = { kind: 'unexpired', message };
  }
  for (const { name } of dropped.filter(({ period }) => period.end <= allowed))
    steps.push({ ...step(naming.expiring(name, false), reason()), isForecast: true });
  return { due, steps, obstacles };
}
