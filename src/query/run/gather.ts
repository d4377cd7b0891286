import { BATCH_BYTES } from '../../mongo/bulk.js';
import { RawValue } from '../../mongo/raw.js';
import { withoutUnion } from '../plan/gather.js';
import type { GatherPlan } from '../plan/read-plan.js';
import { batchesOf, NeedsFallback, type Batches, type ReadAttempt } from './attempt.js';
import { combine } from './group.js';

/** Fetches each collection's part of the input, and sends it all back for the rest of the pipeline. */
export async function* gather(attempt: ReadAttempt, plan: GatherPlan): Batches {
  let bytes = 0;
  const parts = await attempt.fanOut(plan.commands, async (command) => {
    const cursor = attempt.open<Buffer>(command, true);
    const part = { rows: [] as RawValue[], isEmpty: true };
    do {
      for (const row of await cursor.next()) {
        part.isEmpty = false;
        if ((bytes += row.length + 8) <= BATCH_BYTES) part.rows.push(new RawValue(row));
      }
    } while (!cursor.isExhausted && bytes <= BATCH_BYTES);
    return part;
  });
  if (bytes <= BATCH_BYTES) {
    const rows = parts.flatMap(({ rows }) => rows);
    return yield* combine(attempt, rows, plan.combine, plan.byName);
  }
  const [only, another] = plan.alone.filter((_, position) => !parts[position]!.isEmpty);
  if (!another) return yield* batchesOf(attempt.open(only!));
  if (plan.fallback) throw new NeedsFallback();
  throw withoutUnion(
    attempt,
    `a sort or a pipeline with over ${BATCH_BYTES / 2 ** 20} MB of input`,
    'Narrow it with a filter or a limit',
  );
}
