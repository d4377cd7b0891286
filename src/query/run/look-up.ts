import type { Document } from 'mongodb';
import { FROM } from '../plan/find.js';
import { keyedProjection, type KeyedProjection } from '../plan/projection.js';
import type { Batch, Batches } from './attempt.js';
import { identityOf } from './returned-ids.js';

/** Puts the documents that a look-up has found in the order of their sorted keys. */
export async function inSortedOrder(
  sorted: Document[],
  batches: Batches | Batch[],
  keys: KeyedProjection,
): Promise<Document[]> {
  const found = new Map<string, Batch[]>();
  for await (const { from, documents } of batches) {
    for (const document of documents) {
      const identity = identityOf(document, keys);
      found.set(identity, [...(found.get(identity) ?? []), { from, documents: [document] }]);
      keys.strip?.(document);
    }
  }
  const bare = keyedProjection(undefined, keys.time);
  return sorted.flatMap((document) => {
    // Several collections may have this `_id` and time. A refile may also have moved it since.
    const candidates = found.get(identityOf(document, bare)) ?? [];
    const position = candidates.findIndex(({ from }) => from!.id === document[FROM]);
    return candidates.splice(position, 1)[0]?.documents ?? [];
  });
}
