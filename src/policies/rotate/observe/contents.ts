import type { Request } from '../../../maintain/job.js';
import { NAMEABLE, type Range } from '../../../model/period.js';
import { ALL_TIME } from '../../../model/time-codec.js';
import { isSameUuid } from '../../../mongo/database.js';
import { hasFence } from '../../../series/fence.js';
import { isFencedAt, type Archive, type Member } from '../../../series/members.js';
import { hasDocuments, timeSpan } from '../../../series/stats.js';
import type { ArchiveFacts, ArchivesFacts, Survey, UnfiledFacts } from '../facts.js';
import { expiredFilter, windowStart } from '../retention.js';
import { readScattered } from '../strays.js';
import type { MemberReader } from './reader.js';

/* What the documents of one closed collection say about it. */

type Observation = Pick<ArchivesFacts, 'now' | 'state' | 'open' | 'held'> & {
  reader: MemberReader;
  request: Request;
};

/** An archive with no document this near its period may be somebody else's collection. */
const NEAR_MS = 31 * 86_400_000;

export async function isDoubtful(
  { reader, state, request }: Observation,
  archive: Archive,
): Promise<boolean> {
  const { db, time, naming } = reader.series;
  const { name, period, uuid, options } = archive;
  const isKnown =
    hasFence(options) ||
    archive.expiring ||
    [state.live?.uuid, ...(state.rotated ?? [])].some((own) => isSameUuid(own, uuid));
  // A change of the name format does not vouch for whatever happens to fit the new one.
  const isNewlyNamed =
    !naming.isDefault && naming.formats.length > 1 && naming.formatOf(name) === naming.formats[0];
  const isConfirmed = request.yes || request.unlimited || (request.changeCalendar && !isNewlyNamed);
  if (isKnown || isConfirmed || name === reader.rotation?.to) return false;
  const near = time.inside({ start: period.start - NEAR_MS, end: period.end + NEAR_MS });
  return reader.remembered(
    archive,
    'doubtful',
    [],
    async () => !(await hasDocuments(db, name, near)) && hasDocuments(db, name),
  );
}

async function readSurvey(
  { reader, now, open, held }: Observation,
  archive: Archive,
): Promise<Survey> {
  const { series } = reader;
  const { db, time } = series;
  const { period } = archive;
  const source = { ...archive, name: reader.nameNow(archive) };
  const misplaced = await reader.count(archive, time.outside(period, open));
  const start = windowStart(series, now);
  const expired =
    misplaced > 0 && start !== undefined
      ? await reader.count(
          archive,
          expiredFilter(time, { start: ALL_TIME.start, end: start }, [...held, period]),
        )
      : 0;
  const isOpen = open.start <= period.start && period.end >= open.end;
  const early = misplaced > 0 || isOpen ? {} : await timeSpan(db, source.name, time, open);
  const first = time.stepAt(early.oldest?.getTime() ?? period.start);
  const last = time.stepAt(early.newest?.getTime() ?? period.start);
  const bounds = {
    start: Math.min(period.start, first.start),
    end: Math.max(period.end, last.end),
  };
  const scattered =
    misplaced > 0
      ? await readScattered(series, source, time.outside(period, open), open.start)
      : [];
  return { misplaced, expired, bounds, scattered };
}

export async function addSurvey(observation: Observation, archive: ArchiveFacts): Promise<void> {
  const { reader, request, open, held } = observation;
  const isExact = !archive.isBreached && isFencedAt(archive, archive.period);
  if (!request.refile || isExact || archive.expiring) return;
  const found = await reader.remembered(archive, 'survey', [open, held], () =>
    readSurvey(observation, archive),
  );
  const { documents, bytes } = await reader.sizeOf(archive);
  archive.survey = { ...found, bytes: documents && (bytes * found.misplaced) / documents };
}

/** Retention could delete documents from before `reach`. */
export async function addStrays(
  { reader, held }: Observation,
  archive: ArchiveFacts,
  reach: number,
): Promise<void> {
  const mayHaveStrays = archive.survey
    ? archive.survey.misplaced > 0
    : !archive.fence && archive.toKeep !== undefined;
  if (!mayHaveStrays) return;
  const range = { start: NAMEABLE.start, end: reach };
  const filter = expiredFilter(reader.series.time, range, [...held, archive.period]);
  archive.strays = await reader.remembered(archive, 'strays', filter, () =>
    reader.tally(archive, filter),
  );
}

export async function observeUnfiled(
  { reader, request, state, open, held }: Observation,
  member: Member,
  expired: Range,
): Promise<UnfiledFacts> {
  const { time } = reader.series;
  const offeredUntil = request.unlimited ? undefined : state.offeredUntil?.getTime();
  const untried = { start: offeredUntil ?? NAMEABLE.start, end: open.start };
  return {
    ...member,
    expired,
    expiredPeriods: await reader.tally(member, expiredFilter(time, expired, held)),
    untried,
    toRefile: request.refile ? await reader.count(member, time.inside(untried)) : 0,
  };
}
