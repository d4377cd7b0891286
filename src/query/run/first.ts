import type { FirstPlan } from '../plan/read-plan.js';
import { NeedsFallback, type Batch, type Batches, type ReadAttempt } from './attempt.js';

async function find(attempt: ReadAttempt, { commands }: FirstPlan): Promise<Batch | undefined> {
  const cursors = commands.map((command) => attempt.open(command));
  for (const cursor of cursors) cursor.prefetch();
  for (const [position, { members }] of commands.entries()) {
    const documents = await cursors[position]!.next();
    if (documents.length > 0)
      return { documents, from: members.length === 1 ? members[0] : undefined };
  }
  return undefined;
}

export async function* firstMatch(attempt: ReadAttempt, plan: FirstPlan): Batches {
  const found = await attempt.firstMatch(() => find(attempt, plan));
  if (found) yield found;
  else if (plan.fallback) throw new NeedsFallback();
}
