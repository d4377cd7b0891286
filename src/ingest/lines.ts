import { isUtf8 } from 'node:buffer';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

export const LONGEST_LINE = 16 * 2 ** 20;
const NEWLINE = 0x0a;

/** A line's text, or why it has none. */
export type Line = string | { unreadable: string };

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

function decode(bytes: Buffer): Line[] {
  if (isUtf8(bytes)) {
    const text = bytes.toString();
    return text.includes('\r') ? text.replace(/\r$/, '').split(/\r\n?|\n/) : text.split('\n');
  }
  return bytes
    .toString('latin1')
    .split('\n')
    .flatMap((text) => {
      const line = Buffer.from(text, 'latin1');
      return isUtf8(line)
        ? decode(line)
        : { unreadable: 'it is not UTF-8: convert the file, with iconv for instance' };
    });
}

/** Every line, blank ones too, in batches. An overlong line is reported without being buffered. */
export async function* readLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Line[]> {
  let begun: Buffer[] = [];
  let length = 0;
  function extend(bytes: Buffer): void {
    length += bytes.length;
    if (length > LONGEST_LINE) begun = [];
    else begun.push(bytes);
  }
  function finish(): Line[] {
    const lines =
      length > LONGEST_LINE
        ? [{ unreadable: 'it is longer than 16 MB' }]
        : decode(Buffer.concat(begun));
    [begun, length] = [[], 0];
    return lines;
  }

  for await (const chunk of chunks) {
    const first = chunk.indexOf(NEWLINE);
    extend(first < 0 ? chunk : chunk.subarray(0, first));
    if (first < 0) continue;
    const last = chunk.lastIndexOf(NEWLINE);
    yield finish().concat(last > first ? decode(chunk.subarray(first + 1, last)) : []);
    extend(chunk.subarray(last + 1));
  }
  if (length > 0) yield finish();
}
