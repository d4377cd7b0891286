import { planOf, type Request } from '../../../maintain/job.js';
import { listNames } from '../../../text.js';
import type { ArchivesFacts, ArchivesPlan } from '../facts.js';

/** The exports that are gone, have no archive to be made again from, and that nobody has written off. */
export function lostExports({ exports }: ArchivesFacts): string[] {
  return exports
    .filter(({ missing, isOnlyCopy, writtenOff }) => missing && isOnlyCopy && !writtenOff)
    .map(({ _id }) => _id);
}

export function planExports(facts: ArchivesFacts, series: string, request: Request): ArchivesPlan {
  const plan: ArchivesPlan = planOf(facts.now);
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
