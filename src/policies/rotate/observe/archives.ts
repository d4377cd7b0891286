import { auditExports } from '../../../export/audit.js';
import { findUnfinished } from '../../../export/unfinished.js';
import type { Request } from '../../../maintain/job.js';
import type { ScanCache } from '../../../maintain/scan-cache.js';
import { NAMEABLE } from '../../../model/period.js';
import { heldPeriods } from '../../../series/holds.js';
import { listMembers, type Archive, type Member, type Members } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import { readRepairedState } from '../../../series/state-backup.js';
import { openRange, type Settings } from '../../../series/state.js';
import type { Size } from '../../../series/stats.js';
import { viewIsCurrent } from '../../../series/view.js';
import { findMissingIndexes } from '../archive-indexes.js';
import type { ArchiveFacts, ArchivesFacts } from '../facts.js';
import { planTtl } from '../held-ttl.js';
import { keepOf } from '../keep-periods.js';
import type { SwapStep } from '../plan/live.js';
import { chooseExpiries, keptFilter, windowStart } from '../retention.js';
import { addStrays, addSurvey, isDoubtful, observeUnfiled } from './contents.js';
import { observeStore } from './exports.js';
import { observeFences } from './fences.js';
import { MemberReader } from './reader.js';

/** The members as they will be once a planned rotation has happened. */
function afterRotation(series: Series, members: Members, { to }: SwapStep): Members {
  const archive = { ...members.live!, ...series.naming.parse(to), name: to } as Archive;
  const archives = [...members.archives, archive].sort((a, b) => a.period.start - b.period.start);
  return { ...members, archives, live: undefined, all: [...archives, ...members.unfiled] };
}

export async function observeArchives(
  series: Series,
  settings: Settings,
  request: Request,
  scans: ScanCache,
  rotation?: SwapStep,
): Promise<ArchivesFacts> {
  const { config, calendar, time } = series;
  const [now, state] = await Promise.all([request.at ?? series.now(), readRepairedState(series)]);
  const actual = await listMembers(series);
  const members = rotation && actual.live ? afterRotation(series, actual, rotation) : actual;
  const open = rotation ? calendar.at(now) : openRange(calendar, state, now);
  const held = heldPeriods(calendar, state, now);
  const reader = new MemberReader(series, scans, rotation);
  const observation = { reader, request, now, state, open, held };

  const verdicts = await Promise.all(members.archives.map((one) => isDoubtful(observation, one)));
  const doubtful = await Promise.all(
    members.archives
      .filter((_, position) => verdicts[position])
      .map(async (archive) => ({ name: archive.name, ...(await reader.sizeOf(archive)) })),
  );
  const fences = request.refile
    ? await observeFences(series, actual.archives, state, scans)
    : undefined;
  for (const id of fences?.breached ?? []) scans.forget(id);

  const sized = request.prune && config.retention?.maxSize !== undefined;
  const weigh = async (member: Member): Promise<Size> =>
    sized ? reader.sizeOf(member) : { bytes: 0, documents: 0 };
  const archives: ArchiveFacts[] = await Promise.all(
    members.archives
      .filter((_, position) => !verdicts[position])
      .map(async (one) => ({
        ...one,
        ...(await weigh(one)),
        isBreached: fences?.breached.has(one.id),
      })),
  );
  const others = await Promise.all(members.all.filter(({ role }) => role !== 'archive').map(weigh));
  const otherBytes = others.reduce((sum, { bytes }) => sum + bytes, 0);
  const expiries = request.prune ? chooseExpiries(series, { now, archives, otherBytes, held }) : [];

  await Promise.all([
    ...expiries.map(async ({ archive, cutoff }) => {
      const filter = keptFilter(time, cutoff, held);
      archive.toKeep = await reader.remembered(archive, 'kept', filter, () =>
        reader.count(archive, filter),
      );
    }),
    ...archives.map((archive) => addSurvey(observation, archive)),
  ]);

  // Retention by size may reach any closed period.
  const reach = request.prune && (sized ? open.start : windowStart(series, now));
  if (reach) await Promise.all(archives.map((archive) => addStrays(observation, archive, reach)));

  for (const { archive } of expiries) {
    const others = (archive.strays ?? []).reduce((sum, { documents }) => sum + documents, 0);
    archive.ownDocuments = (await reader.sizeOf(archive)).documents - others;
  }

  const cutoffs = [request.prune ? windowStart(series, now) : undefined, expiries.at(-1)?.cutoff];
  const expired = {
    start: NAMEABLE.start,
    end: Math.min(open.start, Math.max(...cutoffs.map((cutoff) => cutoff ?? NAMEABLE.start))),
  };
  const unfiled = await Promise.all(
    members.unfiled.map((member) => observeUnfiled(observation, member, expired)),
  );

  const hasExports = request.prune && (config.exportTo ?? state.settings?.exportTo);
  const exports = hasExports ? await auditExports(series, actual) : [];
  const store = hasExports ? await observeStore(series, actual, exports, now) : undefined;
  // A first keepPeriods that reaches no export yet needs no confirmation.
  const isHarmless = !state.settings?.keptExports && store?.aged.length === 0 && !store.failure;

  const dropped = state.paused ? [] : expiries.map(({ archive }) => archive.id);
  const staying = actual.archives.filter(({ id }) => !dropped.includes(id));
  const unfinished = request.prune && config.exportTo ? await findUnfinished(series, staying) : [];

  const indexed = [
    ...staying.filter(
      ({ name, expiring }) => !expiring && !doubtful.some((one) => one.name === name),
    ),
    ...actual.unfiled,
  ];

  return {
    now,
    state,
    settings: isHarmless ? { ...settings, keptExports: keepOf(config) } : settings,
    open,
    held,
    archives,
    unfiled,
    doubtful,
    taken: members.taken,
    otherBytes,
    exports,
    store,
    halfExported: unfinished.map(({ archive }) => archive),
    ttl: await planTtl(series, actual, state, now),
    missingIndexes: request.refile ? await findMissingIndexes(reader, indexed, state) : undefined,
    scanned: fences?.scanned,
    canModify: series.server.can('collMod'),
    viewIsCurrent: await viewIsCurrent(series, actual, state.view),
  };
}
