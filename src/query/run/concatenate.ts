import { BatchCursor } from '../../mongo/batch-cursor.js';
import type { Command } from '../plan/commands.js';
import type { ConcatenatePlan } from '../plan/read-plan.js';
import { batchesOf, ReadAttempt, type Batches } from './attempt.js';
import { mapConcurrently } from './concurrently.js';

/** How many collections may have a reply waiting. */
const MOST_AHEAD = 4;

/** The results of a request's commands so far, by the state's version and the collection's id. */
export type Answers = Map<string, unknown>;

/**
 * Runs the commands side by side, and gives their results in order. A rotation renames collections
 * but moves no document, so a later attempt reuses what an earlier one read by UUID.
 */
export async function fanOut<T>(
  attempt: ReadAttempt,
  commands: Command[],
  answers: Answers,
  ask: (command: Command) => Promise<T>,
): Promise<T[]> {
  // The live collection goes first, while it still has its name.
  const results = await mapConcurrently(commands.toReversed(), async (command) => {
    const { id, role } = command.members[0]!;
    if (command.byName?.length) {
      const answer = await ask(command);
      if (role === 'live') await attempt.confirmNames();
      return answer;
    }
    const key = `${attempt.layout.version} ${id}`;
    if (!answers.has(key)) answers.set(key, await ask(command));
    return answers.get(key) as T;
  });
  await attempt.confirm();
  return results.reverse();
}

export async function* concatenate(
  attempt: ReadAttempt,
  plan: ConcatenatePlan,
  answers: Answers,
): Batches {
  const { commands, limit } = plan;
  if (plan.buffered) {
    const batches = await fanOut(attempt, commands, answers, async (command) => ({
      documents: await attempt.open(command).toArray(),
      from: command.members[0],
    }));
    return yield* batches.filter(({ documents }) => documents.length > 0);
  }
  const cursors: BatchCursor[] = [];
  for (const [position, { members }] of commands.entries()) {
    // A limit is often met by the first collection, so look ahead only as far as we have come.
    const ahead = Math.min(MOST_AHEAD, limit === undefined ? Infinity : position + 1);
    for (const next of commands.slice(cursors.length, position + ahead)) {
      cursors.push(attempt.open(next));
      cursors.at(-1)!.prefetch();
    }
    yield* batchesOf(cursors[position]!, members[0]);
  }
}
