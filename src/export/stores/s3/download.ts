import type { Readable } from 'node:stream';
import type { ByteRange } from '../blob-store.js';
import type { Bucket } from './bucket.js';

/** How often in a row a body may break off before its first byte. */
const MOST_EMPTY_ANSWERS = 3;

/** The SDK retries a request, but not a body that breaks off. This goes on from where it did. */
export async function* download(
  { sdk, client, name, failed }: Bucket,
  Key: string,
  range?: ByteRange,
): AsyncGenerator<Buffer> {
  let position = range?.start ?? 0;
  let end = range?.end ?? Infinity;
  let IfMatch: string | undefined;
  for (let emptyAnswers = 0; position < end;) {
    const Range =
      range || position ? `bytes=${position}-${end < Infinity ? end - 1 : ''}` : undefined;
    const answer = await client
      .send(new sdk.GetObjectCommand({ Bucket: name, Key, Range, IfMatch }))
      .catch((error: Error) =>
        error.name === 'InvalidRange' ? undefined : failed('GetObject', Key)(error),
      );
    if (!answer) return;
    const { Body, ETag, ContentLength } = answer;
    IfMatch = ETag;
    end = Math.min(end, position + (ContentLength ?? Infinity));
    try {
      for await (const chunk of Body as Readable as AsyncIterable<Buffer>) {
        position += chunk.length;
        emptyAnswers = 0;
        yield chunk;
      }
      return;
    } catch (error) {
      // Anything else was thrown in by the reader.
      if (error !== (Body as Readable).errored) throw error;
      if (++emptyAnswers > MOST_EMPTY_ANSWERS) failed('GetObject', Key)(error);
    }
  }
}
