import pLimit from 'p-limit';
import { RotateError } from '../../errors.js';
import type { Attention, RecordStep, Step } from '../../maintain/job.js';
import { overlaps } from '../../model/period.js';
import { isEqual } from '../../mongo/bson.js';
import { hasHeldDocuments, heldPeriods } from '../../series/holds.js';
import type { Lease } from '../../series/leases.js';
import type { Member, Members } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import type { Hold, SeriesState } from '../../series/state.js';
import {
  isSuspended,
  ownExpiry,
  readTtlIndexes,
  setTtl,
  suspendedSeconds,
} from '../../series/ttl.js';
import { formatDuration } from '../../text.js';

/* MongoDB's TTL monitor knows nothing of holds, so a TTL is suspended wherever held documents are. */

export interface TtlStep extends Step {
  action: 'suspend-ttl' | 'resume-ttl';
  member: Member;
  index: string;
  /** The index's own expiry. */
  seconds: number;
  /** The holds that the step was planned on. */
  holds: Hold[];
}

export interface TtlPlan {
  suspend: TtlStep[];
  resume: (TtlStep | RecordStep)[];
}

export async function planTtl(
  series: Series,
  members: Members,
  state: SeriesState,
  now: number,
): Promise<TtlPlan> {
  const plan: TtlPlan = { suspend: [], resume: [] };
  const { holds = [], suspendedTtl } = state;
  const held = heldPeriods(series.calendar, state, now);
  const isConcerned = ({ fence }: Member): boolean =>
    Boolean(suspendedTtl) || held.some((period) => !fence || overlaps(fence, period));
  const found = await pLimit(4).map(members.all.filter(isConcerned), async (member) => {
    const indexes = await readTtlIndexes(series.db, member);
    const isHeld = indexes.length > 0 && (await hasHeldDocuments(series, member, state, now));
    return indexes.map((index) => ({ member, index, isHeld }));
  });

  for (const { member, index, isHeld } of found.flat()) {
    const seconds = isSuspended(index) ? ownExpiry(state, member, index) : index.expireAfterSeconds;
    if (isSuspended(index) === isHeld || seconds === undefined) continue;
    const { name: collection } = member;
    const subject = `${member.id} ${index.name}`;
    const step = { collection, subject, member, index: index.name, seconds, holds };
    const danger = `TTL index ${index.name} would delete held documents`;
    if (isHeld) {
      const message = `In ${collection}, ${danger}. Start the daemon, or run "mongo-rotate prune".`;
      const pending: Attention = { kind: 'drift', message };
      const summary = `suspend TTL index ${index.name} of ${collection}, which has held documents`;
      plan.suspend.push({ ...step, action: 'suspend-ttl', reason: danger, summary, pending });
    } else {
      const reason = `nothing in it is held, so TTL index ${index.name} again deletes documents after ${formatDuration(seconds * 1000)}`;
      const summary = `resume expiry in ${collection}: ${reason}`;
      plan.resume.push({ ...step, action: 'resume-ttl', reason, summary });
    }
  }
  const isInUse = found.flat().some(({ index, isHeld }) => isHeld || isSuspended(index));
  if (suspendedTtl && !isInUse) {
    const reason = 'no TTL is suspended';
    plan.resume.push({
      action: 'record',
      collection: series.name,
      reason,
      unset: ['suspendedTtl'],
    });
  }
  return plan;
}

export async function applyTtl(series: Series, step: TtlStep, lease: Lease): Promise<void> {
  const { member, index, seconds } = step;
  if (!series.server.can('collMod')) {
    throw new RotateError(
      'PRIVILEGE',
      step.action === 'suspend-ttl'
        ? `The hold stands, but in ${member.name} ${step.reason}, and the user lacks collMod to suspend it. Grant the role in docs/operations.md, or drop the index.`
        : `TTL index ${index} of ${member.name} stays suspended, as the user lacks collMod. Grant the role in docs/operations.md.`,
    );
  }
  if (step.action === 'suspend-ttl') {
    await lease.update({ $push: { suspendedTtl: { collection: member.uuid, index, seconds } } });
    return setTtl(series, member, index, suspendedSeconds(index));
  }
  if (!isEqual(lease.state.holds ?? [], step.holds))
    throw new RotateError('LAYOUT_CHANGED', 'The holds have changed meanwhile. Try again.');
  return setTtl(series, member, index, seconds);
}
