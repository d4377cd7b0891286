import type { Document } from 'mongodb';
import pLimit from 'p-limit';
import { auditExports } from '../../../export/audit.js';
import type { Request } from '../../../maintain/job.js';
import type { ScanCache } from '../../../maintain/scan-cache.js';
import { NAMEABLE } from '../../../model/period.js';
import { ALL_TIME } from '../../../model/time-codec.js';
import { isSameUuid } from '../../../mongo/database.js';
import { hasFence } from '../../../series/fence.js';
import { heldPeriods } from '../../../series/holds.js';
import { listMembers, type Archive, type Member, type Members } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import { readRepairedState } from '../../../series/state-backup.js';
import { openRange, type Settings } from '../../../series/state.js';
import {
  hasDocuments,
  readStats,
  tallyByPeriod,
  timeSpan,
  type Stats,
  type PeriodTally,
} from '../../../series/stats.js';
import { viewIsCurrent } from '../../../series/view.js';
import type { ArchiveFacts, ArchivesFacts, Survey, UnfiledFacts } from '../facts.js';
import { planTtl } from '../held-ttl.js';
import type { SwapStep } from '../plan/live.js';
import { chooseExpiries, expiredFilter, keptFilter, windowStart } from '../retention.js';
import { readScattered } from '../strays.js';
import { observeFences } from './fences.js';

/** An archive with no document this near its period may be somebody else's collection. */
const NEAR_MS = 31 * 86_400_000;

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
  const { db, config, calendar, time } = series;
  const [now, state] = await Promise.all([request.at ?? series.now(), readRepairedState(series)]);
  const actual = await listMembers(series);
  const members = rotation && actual.live ? afterRotation(series, actual, rotation) : actual;
  const open = rotation ? calendar.at(now) : openRange(calendar, state, now);
  const held = heldPeriods(calendar, state, now);
  const limit = pLimit(4);

  const nameNow = ({ name }: Member): string => (name === rotation?.to ? series.name : name);
  const stats = new Map<string, Promise<Stats>>();
  async function sizeOf(member: Member): Promise<{ documents: number; bytes: number }> {
    if (!stats.has(member.id)) stats.set(member.id, limit(readStats, db, nameNow(member)));
    const { documents, bytes } = await stats.get(member.id)!;
    return { documents, bytes };
  }

  async function remembered<T>(
    member: Member,
    topic: string,
    inputs: unknown,
    read: () => Promise<T>,
  ): Promise<T> {
    return scans.recall(member.id, topic, [await sizeOf(member), inputs], () => limit(read));
  }

  const count = (member: Member, filter: Document): Promise<number> =>
    db.collection(nameNow(member)).countDocuments(filter);

  async function survey(archive: Archive): Promise<Survey> {
    const { period } = archive;
    const misplaced = await count(archive, time.outside(period, open));
    const start = windowStart(series, now);
    const expired =
      misplaced > 0 && start !== undefined
        ? await count(
            archive,
            expiredFilter(time, { start: ALL_TIME.start, end: start }, [...held, period]),
          )
        : 0;
    const isOpen = open.start <= period.start && period.end >= open.end;
    const early = misplaced > 0 || isOpen ? {} : await timeSpan(db, nameNow(archive), time, open);
    const first = early.oldest?.getTime() ?? period.start;
    const last = early.newest?.getTime() ?? period.start;
    // An ObjectId's time is a whole second.
    const bounds = { start: Math.min(period.start, first), end: Math.max(period.end, last + 1000) };
    const source = { ...archive, name: nameNow(archive) };
    const scattered =
      misplaced > 0
        ? await readScattered(series, source, time.outside(period, open), open.start)
        : [];
    return { misplaced, expired, bounds, scattered };
  }

  const tally = (member: Member, filter: Document): Promise<PeriodTally[]> =>
    tallyByPeriod(db, series, nameNow(member), filter);

  async function isDoubtful(archive: Archive): Promise<boolean> {
    const { name, period, uuid, options } = archive;
    const isKnown =
      hasFence(options) ||
      archive.expiring ||
      [state.live?.uuid, ...(state.rotated ?? [])].some((own) => isSameUuid(own, uuid));
    const isConfirmed = request.yes || request.unlimited || request.changeCalendar;
    if (isKnown || isConfirmed || name === rotation?.to) return false;
    const near = time.inside({ start: period.start - NEAR_MS, end: period.end + NEAR_MS });
    return remembered(
      archive,
      'doubtful',
      [],
      async () => !(await hasDocuments(db, name, near)) && hasDocuments(db, name),
    );
  }

  const verdicts = await Promise.all(members.archives.map(isDoubtful));
  const doubtful = await Promise.all(
    members.archives
      .filter((_, position) => verdicts[position])
      .map(async (archive) => ({ name: archive.name, ...(await sizeOf(archive)) })),
  );
  const fences = request.refile
    ? await observeFences(series, actual.archives, state, scans)
    : undefined;
  for (const id of fences?.breached ?? []) scans.forget(id);

  const sized = request.prune && config.retention?.maxSize !== undefined;
  const weigh = async (member: Member): ReturnType<typeof sizeOf> =>
    sized ? sizeOf(member) : { bytes: 0, documents: 0 };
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
      archive.toKeep = await remembered(archive, 'kept', filter, () => count(archive, filter));
    }),
    ...archives.map(async (archive) => {
      const { fence, period } = archive;
      const isExact =
        !archive.isBreached && fence?.start === period.start && fence.end === period.end;
      if (!request.refile || isExact || archive.expiring) return;
      const found = await remembered(archive, 'survey', [open, held], () => survey(archive));
      const { documents, bytes } = await sizeOf(archive);
      archive.survey = { ...found, bytes: documents && (bytes * found.misplaced) / documents };
    }),
  ]);

  // Retention by size may reach any closed period.
  const reach = request.prune && (sized ? open.start : windowStart(series, now));
  await Promise.all(
    archives.map(async (archive) => {
      const mayHaveStrays = archive.survey
        ? archive.survey.misplaced > 0
        : !archive.fence && archive.toKeep !== undefined;
      if (!reach || !mayHaveStrays) return;
      const filter = expiredFilter(time, { start: NAMEABLE.start, end: reach }, [
        ...held,
        archive.period,
      ]);
      archive.strays = await remembered(archive, 'strays', filter, () => tally(archive, filter));
    }),
  );

  for (const { archive } of expiries) {
    const others = (archive.strays ?? []).reduce((sum, { documents }) => sum + documents, 0);
    archive.ownDocuments = (await sizeOf(archive)).documents - others;
  }

  const cutoffs = [request.prune ? windowStart(series, now) : undefined, expiries.at(-1)?.cutoff];
  const expired = {
    start: NAMEABLE.start,
    end: Math.min(open.start, Math.max(...cutoffs.map((cutoff) => cutoff ?? NAMEABLE.start))),
  };
  const offeredUntil = request.unlimited ? undefined : state.offeredUntil?.getTime();
  const untried = { start: offeredUntil ?? NAMEABLE.start, end: open.start };
  const unfiled: UnfiledFacts[] = await Promise.all(
    members.unfiled.map(async (member) => ({
      ...member,
      expired,
      expiredPeriods: await tally(member, expiredFilter(time, expired, held)),
      untried,
      toRefile: request.refile ? await count(member, time.inside(untried)) : 0,
    })),
  );

  return {
    now,
    state,
    settings,
    open,
    held,
    archives,
    unfiled,
    doubtful,
    taken: members.taken,
    otherBytes,
    exports:
      request.prune && (config.exportTo ?? state.settings?.exportTo)
        ? await auditExports(series, actual)
        : [],
    ttl: await planTtl(series, actual, state, now),
    scanned: fences?.scanned,
    canModify: series.server.can('collMod'),
    viewIsCurrent: await viewIsCurrent(series, actual, state.view),
  };
}
