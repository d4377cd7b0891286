import type { Period } from '../calendar/period.js';
import type { Claim } from '../catalog/claims.js';
import { listMembers, type Archive } from '../catalog/members.js';
import type { Series } from '../catalog/series.js';
import { readState, type ClaimKind, type Hold } from '../catalog/state.js';
import { exportArchive } from '../cold/export.js';
import { restore, slotsToRestore } from '../cold/restore.js';
import { openStore } from '../cold/store.js';
import { RotateError } from '../errors.js';
import { plural } from '../text.js';
import { emptyPlan, type Lane, type Plan, type Step } from './lane.js';

/** A lane for work that a person asks for: once a step has been done, nothing more is planned. */
function oneOff<S extends Step>(
  series: Series,
  name: ClaimKind,
  plan: (now: number) => Promise<Partial<Plan<S>>>,
  apply: Lane<S>['apply'],
): Lane<S> {
  let begun = false;
  return {
    name,
    manual: true,
    async plan() {
      const now = await series.now();
      return { ...emptyPlan<S>(now), ...(!begun && (await plan(now))) };
    },
    async apply(...work) {
      const outcome = await apply(...work);
      begun = true;
      return outcome;
    },
  };
}

/** Replaces the period's hold, or removes it, in one update that others' holds survive. */
async function setHold(claim: Claim, period: string, hold?: Hold): Promise<void> {
  const others = {
    $filter: { input: { $ifNull: ['$holds', []] }, cond: { $ne: ['$$this.period', period] } },
  };
  await claim.update([
    { $set: { holds: { $concatArrays: [others, { $literal: hold ? [hold] : [] }] } } },
  ]);
}

// An `edit` claim cannot fall between a drop's last look at the holds and the drop itself.

export function holdLane(series: Series, hold: Hold): Lane {
  const { name, calendar } = series;
  const { period, reason, until } = hold;
  const plan = async (now: number): Promise<Partial<Plan>> => {
    if (until && until.getTime() <= now) {
      throw new RotateError(
        'USAGE',
        `A hold until ${calendar.format(until.getTime())} has already ended. Give a later date.`,
      );
    }
    const { archives } = await listMembers(series.db, series);
    const words = [
      period,
      until && `until ${calendar.format(until.getTime())}`,
      reason && `(${reason})`,
    ];
    const isMissing =
      calendar.parse(period)!.end <= now &&
      !archives.some((archive) => archive.period.key === period);
    return {
      steps: [
        { action: 'hold', collection: name, reason: `keep ${words.filter(Boolean).join(' ')}` },
      ],
      notes: isMissing
        ? [
            `${period} has no archive. The hold covers its documents in other collections, if there are any.`,
          ]
        : [],
    };
  };
  return oneOff(series, 'edit', plan, (_step, claim) => setHold(claim, period, hold));
}

export function releaseLane(series: Series, { key }: Period): Lane {
  const plan = async (): Promise<Partial<Plan>> => {
    const { holds = [] } = await readState(series.db, series.name);
    return holds.some(({ period }) => period === key)
      ? {
          steps: [
            { action: 'release', collection: series.name, reason: `${key} is no longer held` },
          ],
        }
      : { notes: [`${key} is not held.`] };
  };
  return oneOff(series, 'edit', plan, (_step, claim) => setHold(claim, key));
}

export function exportLane(series: Series, period: Period): Lane<Step & { archive: Archive }> {
  const plan = async (): Promise<Partial<Plan<Step & { archive: Archive }>>> => {
    await openStore(series);
    const archives = (await listMembers(series.db, series)).archives.filter(
      (archive) => archive.period.key === period.key,
    );
    if (archives.length === 0) {
      throw new RotateError(
        'USAGE',
        `"${series.name}" has no archive of ${period.key}. "mongo-rotate status" lists its periods.`,
      );
    }
    return {
      steps: archives.map((archive) => ({
        action: 'export',
        collection: archive.name,
        reason: 'as asked',
        archive,
      })),
    };
  };
  return oneOff(series, 'archives', plan, async ({ archive }, claim) => {
    const { documents, location } = await exportArchive(
      series,
      await openStore(series),
      archive,
      claim,
      { provisional: false },
    );
    return `${plural(documents, 'document')} verified at ${location}`;
  });
}

export function restoreLane(series: Series, period: Period): Lane {
  const slots = async (): ReturnType<typeof slotsToRestore> =>
    slotsToRestore(series, await openStore(series), period);
  const plan = async (): Promise<Partial<Plan>> => {
    const parts = await slots();
    const reason = `from ${parts.map(({ location }) => location).join(', ')}`;
    return {
      steps: [{ action: 'restore', collection: parts.map(({ name }) => name).join(', '), reason }],
    };
  };
  return oneOff(series, 'archives', plan, async (_step, claim) =>
    restore(series, period, await slots(), claim, () => {
      const earlier = claim.state.holds?.find((hold) => hold.period === period.key && !hold.until);
      return setHold(claim, period.key, earlier ?? { period: period.key, reason: 'restored' });
    }),
  );
}
