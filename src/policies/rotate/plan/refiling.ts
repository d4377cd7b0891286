import { planOf, type Request } from '../../../maintain/job.js';
import { enforcesValidator } from '../../../series/fence.js';
import { isFencedAt } from '../../../series/members.js';
import { formatNumber, formatSize, plural } from '../../../text.js';
import {
  about,
  type ArchiveFacts,
  type ArchivesFacts,
  type ArchivesPlan,
  type Survey,
} from '../facts.js';
import type { Rules } from '../retention.js';

function refileReason({ misplaced, expired, bytes = 0 }: Survey): string {
  // The oplog takes each document once more, and about 400 bytes for its insert and its delete.
  const needs = `needs about ${formatSize(bytes)} of disk before compression and ${formatSize(bytes + 400 * misplaced)} of oplog`;
  const fate = expired > 0 ? `, ${formatNumber(expired)} of them past retention` : '';
  return `${plural(misplaced, 'document')} of other periods${fate}; ${needs}`;
}

export function planRefiling(
  facts: ArchivesFacts,
  archives: ArchiveFacts[],
  { config }: Rules,
  request: Request,
): ArchivesPlan {
  const { open } = facts;
  const plan: ArchivesPlan = planOf(facts.now);
  let allowance = request.unlimited ? Infinity : config.refileLimit;
  const fits = (name: string, count: number): boolean => {
    if (count > allowance) {
      plan.notes.push(
        `${name} has ${plural(count, 'misplaced document')}, more than refileLimit allows. Run "mongo-rotate refile".`,
      );
      return false;
    }
    allowance -= count;
    return true;
  };

  for (const archive of archives) {
    const { survey } = archive;
    if (!survey) continue;
    const { misplaced, bounds } = survey;
    if (misplaced > 0) {
      if (fits(archive.name, misplaced)) {
        plan.steps.push({
          action: 'refile',
          ...about(archive, refileReason(survey)),
          archive,
          open,
          total: misplaced,
          scattered: survey.scattered,
        });
      } else if (request.prune && survey.expired > 0 && misplaced > config.refileLimit) {
        const message = `${archive.name} has ${plural(survey.expired, 'document')} past retention, which refileLimit keeps from being deleted. Run "mongo-rotate refile".`;
        plan.attention.push({ kind: 'unexpired', message });
      }
    } else if (
      facts.canModify &&
      enforcesValidator(archive.options) &&
      !isFencedAt(archive, bounds)
    ) {
      plan.steps.push({
        action: 'fence',
        ...about(archive, 'so that reads of other periods can skip it'),
        archive,
        range: bounds,
        canWait: true,
      });
    }
  }
  const waiting = facts.unfiled.filter(({ toRefile }) => toRefile > 0);
  const refiled = waiting.filter(({ name, toRefile }) => fits(name, toRefile));
  for (const source of refiled) {
    const reason = `${plural(source.toRefile, 'document')} of closed periods may fit in archives`;
    plan.steps.push({
      action: 'offer',
      ...about(source, reason, 'refile'),
      source,
      range: source.untried,
      held: [],
    });
  }
  if (
    refiled.length > 0 &&
    refiled.length === waiting.length &&
    facts.state.offeredUntil?.getTime() !== open.start
  ) {
    plan.steps.push({
      action: 'record',
      collection: config.name,
      reason: 'the rest stays unfiled',
      set: { offeredUntil: new Date(open.start) },
    });
  }
  return plan;
}
