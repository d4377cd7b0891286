import type { Document } from 'mongodb';
import pLimit from 'p-limit';
import type { Bundle } from '../plan/bundles.js';
import { targetsToScan, type Target } from '../plan/targets.js';
import type { Query } from './query.js';
import type { Read } from './read.js';

/** How many commands a query has under way at once. */
export const WIDTH = 8;

/** How to read some targets: the bundles that they make, and the work on each. */
export interface Division<T> {
  bundles: Bundle[];
  ask: (bundle: Bundle) => Promise<T>;
}

interface Answered<T> {
  ids: string[];
  answer: T;
}

export function mapAtWidth<A, B>(items: A[], work: (item: A) => Promise<B>): Promise<B[]> {
  return items.length > WIDTH ? pLimit(WIDTH).map(items, work) : Promise.all(items.map(work));
}

/** The answers that still count: each covers only targets, and no target is covered twice. */
function usable<T>(earlier: Answered<T>[], open: Set<string>): Answered<T>[] {
  return earlier.filter(({ ids }) => {
    if (!ids.every((id) => open.has(id))) return false;
    for (const id of ids) open.delete(id);
    return true;
  });
}

/**
 * Asks the collections apart, several at once, and gives the answers oldest first. A rotation
 * renames collections but moves no document, so the answers that are in stay good through it.
 */
export function fanOut<T>(
  query: Query,
  filter: Document,
  divide: (read: Read, targets: Target[]) => Division<T>,
): Promise<T[]> {
  let known = { version: -1, answers: [] as Answered<T>[] };
  return query.whole(async (read) => {
    const { layout } = read;
    if (known.version !== layout.version) known = { version: layout.version, answers: [] };
    const { answers } = known;
    const targets = targetsToScan(layout, filter, query.options.hint);
    const open = new Set(targets.map(({ member }) => member.id));
    const kept = usable(answers, open);
    const { bundles, ask } = divide(
      read,
      targets.filter(({ member }) => open.has(member.id)),
    );
    // The live collection goes first, while it still has its name.
    const fresh = await mapAtWidth(bundles.toReversed(), async (bundle) => {
      const answered = { ids: bundle.map(({ member }) => member.id), answer: await ask(bundle) };
      answers.push(answered);
      return answered;
    });
    const byFirst = new Map([...kept, ...fresh].map(({ ids, answer }) => [ids[0], answer]));
    return targets
      .filter(({ member }) => byFirst.has(member.id))
      .map(({ member }) => byFirst.get(member.id)!);
  });
}
