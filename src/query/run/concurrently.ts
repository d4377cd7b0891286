import pLimit from 'p-limit';
import { CONCURRENCY } from '../plan/bundles.js';

export function mapConcurrently<A, B>(items: A[], work: (item: A) => Promise<B>): Promise<B[]> {
  return items.length > CONCURRENCY
    ? pLimit(CONCURRENCY).map(items, work)
    : Promise.all(items.map(work));
}
