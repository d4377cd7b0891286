import type { Request } from '../../../maintain/job.js';
import type { PeriodTally } from '../../../series/stats.js';
import type { ArchiveFacts, ArchivesFacts, UnfiledFacts } from '../facts.js';
import { chooseExpiries, windowStart, type Expiry, type Rules } from '../retention.js';
import { scatteredPeriods } from '../strays.js';

/** All that one pass would delete. */
export interface Deletions {
  now: Expiry<ArchiveFacts>[];
  sweeps: UnfiledFacts[];
  /** The drops that follow once this pass has moved documents to their own periods. */
  later: Expiry<ArchiveFacts>[];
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
  const olderStrays = gathered.slice(0, -1).map(({ key }) => unfiled.get(key)!);
  for (const { period } of olderStrays) unfiled.delete(period.key);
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
  const newest = gathered.at(-1);
  if (newest) {
    const home = byKey.get(newest.key)!;
    if (left.includes(home)) home.strays = [...olderStrays, ...(home.strays ?? [])];
    else {
      const name = rules.naming.freePart(newest, facts.taken);
      left.push({ name, id: name, period: newest, bytes: 0, strays: olderStrays } as ArchiveFacts);
    }
  }
  return left.sort((a, b) => a.period.start - b.period.start);
}

export function findDeletions(facts: ArchivesFacts, rules: Rules, request: Request): Deletions {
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
