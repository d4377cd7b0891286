import { hash, randomUUID } from 'node:crypto';
import { RotateError } from '../../../errors.js';
import type { Chunks } from '../blob-store.js';
import type { Bucket } from './bucket.js';

const MOST_PARTS = 10_000;
/** The object's metadata that tells which upload made it. */
const UPLOAD = 'upload';

/** Parts double from 8 to 64 MiB, so that an object may have 290 GiB and most need little memory. */
export function partSize(partsSoFar: number): number {
  return 2 ** (23 + Math.floor(partsSoFar / (MOST_PARTS / 4)));
}

const withChecksum = (Body: Buffer): { Body: Buffer; ContentMD5: string } => ({
  Body,
  ContentMD5: hash('md5', Body, 'base64'),
});

/** Cuts chunks into parts. Two buffers take turns, so a part lasts until the next but one begins. */
async function* inParts(chunks: Chunks): AsyncGenerator<{ part: Buffer; isLast: boolean }> {
  let [part, spare] = [Buffer.allocUnsafe(partSize(0)), Buffer.alloc(0)];
  let [filled, count] = [0, 0];
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length;) {
      if (filled === part.length) {
        yield { part, isLast: false };
        const size = partSize(++count);
        [part, spare, filled] = [spare.length === size ? spare : Buffer.allocUnsafe(size), part, 0];
      }
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled += copied;
    }
  }
  yield { part: part.subarray(0, filled), isLast: true };
}

async function abort(bucket: Bucket, Key: string, UploadId: string): Promise<void> {
  await bucket.client
    .send(new bucket.sdk.AbortMultipartUploadCommand({ Bucket: bucket.name, Key, UploadId }))
    .catch((error: Error) => {
      if (error.name !== 'NoSuchUpload') bucket.failed('AbortMultipartUpload', Key)(error);
    });
}

/** Aborts what a process that was killed or cut off has left of a key. */
export async function abortUploads(bucket: Bucket, key: string, except?: string): Promise<void> {
  const { Uploads = [] } = await bucket.client
    .send(new bucket.sdk.ListMultipartUploadsCommand({ Bucket: bucket.name, Prefix: key }))
    .catch(bucket.failed('ListBucketMultipartUploads', key));
  for (const { Key, UploadId } of Uploads)
    if (Key === key && UploadId !== except) await abort(bucket, key, UploadId!);
}

/** One new object, which nobody sees before `commit`. The SDK's Upload has no such pause. */
export class Upload {
  private readonly object: { Bucket: string; Key: string };
  private readonly Metadata = { [UPLOAD]: randomUUID() };
  private readonly parts: { PartNumber: number; ETag?: string }[] = [];
  private UploadId?: string;
  /** All of an object that is too small for parts. */
  private whole?: Buffer;

  constructor(
    private readonly bucket: Bucket,
    private readonly key: string,
  ) {
    this.object = { Bucket: bucket.name, Key: key };
  }

  /** Sends one part while the next is filled. */
  async stage(chunks: Chunks): Promise<void> {
    let sending: Promise<void> | undefined;
    try {
      for await (const { part, isLast } of inParts(chunks)) {
        if (isLast && !sending) return void (this.whole = part);
        await sending;
        sending = this.send(part);
        // It is awaited later, and must not count as unhandled until then.
        sending.catch(() => {});
      }
      await sending;
    } finally {
      // A part that arrives after an abort would be kept.
      await sending?.catch(() => {});
    }
  }

  private async send(part: Buffer): Promise<void> {
    const { bucket, object, Metadata, parts } = this;
    const { sdk, client } = bucket;
    const failed = bucket.failed('PutObject', this.key);
    if (parts.length === MOST_PARTS) {
      throw new RotateError(
        'EXPORT',
        `${bucket.url(this.key)} would be above 290 GiB. Export this archive to a directory, and set maxSize so that later ones are smaller.`,
      );
    }
    if (!this.UploadId) {
      const { UploadId, $metadata } = await client
        .send(new sdk.CreateMultipartUploadCommand({ ...object, Metadata }))
        .catch(failed);
      this.UploadId = UploadId;
      // A try whose answer was lost has begun an upload too.
      if ($metadata.attempts! > 1) await abortUploads(bucket, this.key, UploadId);
    }
    const PartNumber = parts.length + 1;
    const input = { ...object, UploadId: this.UploadId, PartNumber, ...withChecksum(part) };
    const { ETag } = await client.send(new sdk.UploadPartCommand(input)).catch(failed);
    parts.push({ PartNumber, ETag });
  }

  async commit(): Promise<void> {
    const { bucket, object, Metadata, UploadId, whole } = this;
    const { sdk, client } = bucket;
    const ifAbsent = { ...object, IfNoneMatch: '*' };
    const MultipartUpload = { Parts: this.parts };
    try {
      await (whole
        ? client.send(new sdk.PutObjectCommand({ ...ifAbsent, Metadata, ...withChecksum(whole) }))
        : client.send(
            new sdk.CompleteMultipartUploadCommand({ ...ifAbsent, UploadId, MultipartUpload }),
          ));
    } catch (error) {
      // If an answer was lost, the SDK's second try fails on the object that its first one made.
      const found = await client.send(new sdk.HeadObjectCommand(object)).catch(() => undefined);
      if (found?.Metadata?.[UPLOAD] !== Metadata[UPLOAD])
        bucket.failed('PutObject', this.key)(error);
    }
    this.UploadId = undefined;
  }

  async abort(): Promise<void> {
    if (this.UploadId) await abort(this.bucket, this.key, this.UploadId);
  }
}
