import type { ExportRecord } from '../../../export/records.js';
import { planOf, type Request } from '../../../maintain/job.js';
import { listNames } from '../../../text.js';
import { about, type ArchivesFacts, type ArchivesPlan, type ArchivesStep } from '../facts.js';
import { isExportHeld } from './keep.js';

/** The exports that are gone, have no archive to be made again from, and that nobody has written off. */
export function lostExports({ exports, store, held }: ArchivesFacts): string[] {
  // One that is past keepPeriods is no loss: a bucket's own rules may have got there first.
  const expired = store?.aged.filter((one) => !isExportHeld(one, held)).map(({ name }) => name);
  return exports
    .filter(({ _id, deleting }) => !deleting && !expired?.includes(_id))
    .filter(({ missing, isOnlyCopy, writtenOff }) => missing && isOnlyCopy && !writtenOff)
    .map(({ _id }) => _id);
}

/** Brings the records in line with the store. */
function planListing(
  { exports, store }: ArchivesFacts,
  collection: string,
  { yes }: Request,
): ArchivesStep[] {
  if (!store || store.failure) return [];
  const { unrecorded, aged, halfDeleted } = store;
  const steps: ArchivesStep[] = [];
  function add(records: ExportRecord[], reason: string, summary: (names: string) => string): void {
    if (records.length === 0) return;
    const names = listNames(records.map(({ _id }) => _id));
    steps.push({
      action: 'list-exports',
      collection,
      subject: reason,
      reason,
      summary: summary(names),
      records,
    });
  }
  const recorded = exports.map(({ missing, isOnlyCopy, expiring, ...record }) => record);
  add(
    unrecorded.map((record) => ({ ...record, found: !yes })),
    'the store has exports that are not recorded',
    (names) => `record the exports of ${names}, which are in the store`,
  );
  add(
    recorded.filter(({ found }) => yes && found).map((record) => ({ ...record, found: false })),
    'exports that were found in the store are confirmed',
    (names) => `accept the exports of ${names} as this database's own`,
  );
  const doomed = [...aged, ...halfDeleted].map(({ name }) => name);
  add(
    recorded
      .filter(({ _id, deleting }) => deleting && !doomed.includes(_id))
      .map((record) => ({ ...record, deleting: undefined })),
    'exports are no longer past keepPeriods',
    (names) => `cancel the deletion of the exports of ${names}`,
  );
  return steps;
}

export function planExports(facts: ArchivesFacts, series: string, request: Request): ArchivesPlan {
  const plan: ArchivesPlan = planOf(facts.now, { steps: planListing(facts, series, request) });
  for (const copy of facts.exports.flatMap(({ expiring }) => expiring ?? [])) {
    const danger = `TTL index ${copy.indexes.join(', ')} would delete from this export`;
    const message = `In ${copy.location}, ${danger}. Start the daemon, or run "mongo-rotate prune".`;
    plan.steps.push({
      action: 'remove-ttl',
      collection: copy.location,
      reason: danger,
      summary: `stop TTL index ${copy.indexes.join(', ')} deleting from the export ${copy.location}`,
      pending: { kind: 'drift', message },
      copy,
    });
  }
  for (const archive of facts.halfExported ?? []) {
    const step = about(archive, 'it was left unfinished', 'discard the export of');
    plan.steps.push({ action: 'discard-export', ...step, archive });
  }
  const names = lostExports(facts);
  if (names.length === 0) return plan;
  const missing = `the exports of ${listNames(names)} are missing`;
  if (request.yes) {
    const summary = `accept that ${missing}`;
    plan.steps.push({ action: 'write-off', collection: series, reason: missing, summary, names });
  } else {
    const { location } = facts.exports.find(({ _id }) => _id === names[0])!;
    const message = `Drops of "${series}" wait, as ${missing} (${location}, for one). Mount them or put them back; if they were removed on purpose, confirm with "mongo-rotate prune --yes".`;
    plan.attention.push({ kind: 'paused', message });
  }
  return plan;
}
