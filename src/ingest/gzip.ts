import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

/** Detects gzip by the first two bytes, as standard input has no file name. */
export async function* decompressed(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const chunks = input[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (head.length < 2) {
    const next = await chunks.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  const isGzip = head[0] === 0x1f && head[1] === 0x8b;
  // A failure destroys the last stream too, and so surfaces where that is read.
  try {
    yield* isGzip
      ? pipeline(Readable.from(all()), createGunzip({ chunkSize: 2 ** 18 }), () => {})
      : all();
  } finally {
    // Closes a file whose reader stopped early. Not waited for, as an idle pipe may never answer.
    chunks.return?.().catch(() => {});
  }
}
