import type { Cursor } from '../../mongo/batch-cursor.js';
import type { ConcatenatePlan } from '../plan/read-plan.js';
import { batchesOf, ReadAttempt, type Batches } from './attempt.js';

/** How many collections may have a reply waiting. */
const MOST_AHEAD = 4;

export async function* concatenate(attempt: ReadAttempt, plan: ConcatenatePlan): Batches {
  const { commands, limit } = plan;
  if (plan.buffered) {
    const batches = await attempt.fanOut(commands, async (command) => ({
      documents: await attempt.open(command).toArray(),
      from: command.members[0],
    }));
    return yield* batches.filter(({ documents }) => documents.length > 0);
  }
  const cursors: Cursor[] = [];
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
