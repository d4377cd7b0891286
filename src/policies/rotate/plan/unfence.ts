import type { Plan, Step } from '../../../maintain/job.js';
import { hasFence } from '../../../series/fence.js';
import type { Member } from '../../../series/members.js';

export interface UnfenceStep extends Step {
  action: 'unfence';
  member: Member;
}

/** An archive that is renamed to the live or the unfiled name brings its fence, which refuses new documents. */
export function planUnfencing(
  members: Member[],
  canModify: boolean,
): Pick<Plan<UnfenceStep>, 'steps' | 'attention'> {
  const fenced = members.filter(({ options }) => hasFence(options));
  const fault = ({ name }: Member): string =>
    `"${name}" has an archive's fence, which refuses documents of other periods.`;
  if (!canModify) {
    const attention = fenced.map((member) => ({
      kind: 'drift' as const,
      message: `${fault(member)} Lifting it needs collMod: grant the role in docs/operations.md${member.role === 'live' ? ', or run "mongo-rotate rotate --force"' : ''}.`,
    }));
    return { steps: [], attention };
  }
  const steps = fenced.map((member): UnfenceStep => ({
    action: 'unfence',
    collection: member.name,
    subject: member.id,
    reason: 'it is no longer an archive',
    pending: {
      kind: 'drift',
      message: `${fault(member)} Start the daemon, or run "mongo-rotate rotate".`,
    },
    member,
  }));
  return { steps, attention: [] };
}
