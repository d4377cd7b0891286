import { RotateError } from '../../errors.js';
import { oneOff, type Attention, type Job, type Plan, type Step } from '../../maintain/job.js';
import { periodsLacking, rangeKey, type Period } from '../../model/period.js';
import { activeHolds, hasHeldDocuments, holdName } from '../../series/holds.js';
import type { Lease } from '../../series/leases.js';
import { listMembers } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { readRepairedState } from '../../series/state-backup.js';
import type { Hold } from '../../series/state.js';
import { listNames } from '../../text.js';
import { applyTtl, planTtl, type TtlStep } from './held-ttl.js';

// Both jobs take an `edit` lease, which cannot fall between a drop's last look at the holds and the drop.

type HoldStep = TtlStep | (Step & { action: 'hold' | 'release'; add: Hold[]; remove: Hold[] });

/** One update, which holds that others place at the same moment survive. */
export async function changeHolds(lease: Lease, add: Hold[], remove: Hold[]): Promise<void> {
  const cond = { $not: { $in: ['$$this', { $literal: [...remove, ...add] }] } };
  const others = { $filter: { input: { $ifNull: ['$holds', []] }, cond } };
  await lease.update([{ $set: { holds: { $concatArrays: [others, { $literal: add }] } } }]);
}

function holdsJob(
  series: Series,
  plan: (now: number) => Promise<Partial<Plan<HoldStep>>>,
): Job<HoldStep> {
  return oneOff(series, 'edit', plan, (step, lease) =>
    'add' in step ? changeHolds(lease, step.add, step.remove) : applyTtl(series, step, lease),
  );
}

function describeHold({ calendar }: Series, hold: Hold): string {
  const { until, reason } = hold;
  const words = [until && `until ${calendar.format(until.getTime())}`, reason && `(${reason})`];
  return [`"${holdName(hold)}"`, ...words].filter(Boolean).join(' ');
}

function describeHolds(series: Series, holds: Hold[]): string {
  return listNames([...new Set(holds.map((hold) => describeHold(series, hold)))]);
}

export function holdJob(
  series: Series,
  periods: Period[],
  terms: Omit<Hold, 'period'>,
): Job<HoldStep> {
  const { db, name, calendar } = series;
  const { until } = terms;
  const asked = { period: periods[0]!.key, ...terms };
  const keys = new Set(periods.map(({ key }) => key));
  const endOf = (hold: Hold): number => hold.until?.getTime() ?? Infinity;
  return holdsJob(series, async (now) => {
    if (endOf(asked) <= now) {
      throw new RotateError(
        'USAGE',
        `A hold until ${calendar.format(until!.getTime())} has already ended. Give a later date.`,
      );
    }
    const [state, members] = await Promise.all([
      readRepairedState({ db, name }),
      listMembers(series),
    ]);
    const namesakes = (state.holds ?? []).filter(
      (hold) => keys.has(hold.period) && holdName(hold) === holdName(asked),
    );
    // A hold that stands under this name can only be made longer.
    const standing = activeHolds({ holds: namesakes }, now);
    const holds = [...keys].map((period): Hold => {
      const earlier = standing.find((hold) => hold.period === period);
      if (!earlier) return { ...asked, period };
      return { ...earlier, until: endOf(asked) > endOf(earlier) ? until : earlier.until };
    });
    const after = { ...state, holds: [...(state.holds ?? []), ...holds] };
    const { suspend } = await planTtl(series, members, after, now);
    const notes: string[] = [];
    const attention: Attention[] = [];
    if (standing.some((hold) => endOf(asked) < endOf(hold)))
      notes.push('That hold already lasts longer, and stays so. To shorten it, release it first.');
    const closed = periods.filter(({ end }) => end <= now);
    const gaps = periodsLacking(closed, members.archives);
    if (gaps.length > 0) {
      const [has, its] = gaps.length > 1 ? ['have', 'their'] : ['has', 'its'];
      notes.push(
        `${listNames(gaps)} ${has} no archive. The hold covers ${its} exports and ${its} documents in other collections, if there are any.`,
      );
    }
    const { live } = members;
    if (live?.options.capped && (await hasHeldDocuments(series, live, { ...state, holds }, now))) {
      const message = `"${name}" is capped, and no hold can stop a cap from deleting. Run "mongo-rotate rotate --force" to put its documents out of reach.`;
      attention.push({ kind: 'drift', message });
    }
    const reason = `keep ${rangeKey(periods)} under ${describeHolds(series, holds)}`;
    const step: HoldStep = {
      action: 'hold',
      collection: name,
      reason,
      add: holds,
      remove: namesakes,
    };
    return { steps: [step, ...suspend], notes, attention };
  });
}

export function releaseJob(series: Series, periods: Period[], wanted?: string): Job<HoldStep> {
  const key = rangeKey(periods);
  const keys = new Set(periods.map((period) => period.key));
  const { db, name } = series;
  return holdsJob(series, async (now) => {
    const state = await readRepairedState({ db, name });
    const ofPeriod = (state.holds ?? []).filter(({ period }) => keys.has(period));
    if (ofPeriod.length === 0) return { notes: [`${key} is not held.`] };
    const active = activeHolds({ holds: ofPeriod }, now);
    const names = new Set(active.map(holdName));
    const staying = active.filter((hold) =>
      wanted === undefined ? names.size > 1 : holdName(hold) !== wanted,
    );
    const list = describeHolds(series, staying);
    if (active.length > 0 && staying.length === active.length) {
      throw new RotateError(
        'USAGE',
        `${key} is held under ${list}. Nothing was released; say which hold is meant, with --name.`,
      );
    }
    const remove = ofPeriod.filter((hold) => !staying.includes(hold));
    const holds = state.holds!.filter((hold) => !remove.includes(hold));
    const { resume } = await planTtl(series, await listMembers(series), { ...state, holds }, now);
    const reason =
      staying.length > 0
        ? `"${wanted}" has ended; ${listNames([...new Set(staying.map(({ period }) => period))])} is still held under ${list}`
        : `${key} is no longer held`;
    return {
      steps: [
        { action: 'release', collection: name, reason, add: [], remove },
        ...resume.filter((step): step is TtlStep => step.action === 'resume-ttl' && !state.paused),
      ],
    };
  });
}
