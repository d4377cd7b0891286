import { Readable } from 'node:stream';

/** Maps in order, with `concurrency` items under way or waiting for the consumer. */
export function mapAhead<A, B>(
  items: Iterable<A> | AsyncIterable<A>,
  concurrency: number,
  work: (item: A) => Promise<B>,
): AsyncIterable<B> {
  const options = { concurrency, highWaterMark: 0 } as { concurrency: number };
  return Readable.from(items, { highWaterMark: 1 }).map(work, options) as AsyncIterable<B>;
}
