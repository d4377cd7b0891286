import { randomUUID } from 'node:crypto';
import type { S3Target } from '../../../config/s3.js';
import { RotateError } from '../../../errors.js';
import type { BlobStore } from '../blob-store.js';
import { openBucket, type Bucket } from './bucket.js';
import { download } from './download.js';
import { S3SetupError } from './errors.js';
import { abortUploads, Upload } from './upload.js';

async function firstKey(
  { sdk, client, name, failed }: Bucket,
  Prefix: string,
): Promise<string | undefined> {
  const { Contents } = await client
    .send(new sdk.ListObjectsV2Command({ Bucket: name, Prefix, MaxKeys: 1 }))
    .catch(failed('ListBucket', Prefix));
  return Contents?.[0]?.Key;
}

function asConfigError(error: unknown): never {
  throw error instanceof S3SetupError ? new RotateError('CONFIG', error.message) : error;
}

/** Throws unless the bucket is there and `folder` can be listed. */
export async function checkBucket(target: S3Target, folder: string): Promise<void> {
  await firstKey(await openBucket(target), folder).catch(asConfigError);
}

/** An upload that is begun and aborted leaves nothing, even in a versioned or locked bucket. */
async function probe(bucket: Bucket, folder: string): Promise<void> {
  const { sdk, client, name: Bucket, failed } = bucket;
  const Key = `${folder}check-${randomUUID()}`;
  // This lists uploads, without which the one below could not be found again.
  await abortUploads(bucket, Key);
  await client.send(new sdk.GetObjectCommand({ Bucket, Key })).catch((error: Error) => {
    if (error.name !== 'NoSuchKey') failed('GetObject', folder)(error);
  });
  await client
    .send(new sdk.CreateMultipartUploadCommand({ Bucket, Key }))
    .catch(failed('PutObject', folder));
  await abortUploads(bucket, Key);
}

/** `folder` is the whole prefix of the keys, with its closing slash. */
export async function s3Blobs(target: S3Target, folder: string): Promise<BlobStore> {
  const bucket = await openBucket(target);
  const { sdk, client, name: Bucket, failed } = bucket;

  async function has(key: string): Promise<boolean> {
    const Key = folder + key;
    // The answer to a HEAD has no body, so only a listing tells a missing key from other failures.
    return client.send(new sdk.HeadObjectCommand({ Bucket, Key })).then(
      () => true,
      async () => (await firstKey(bucket, Key)) === Key,
    );
  }
  async function list(): Promise<string[]> {
    const keys = [];
    const input = { Bucket, Prefix: folder, Delimiter: '/' };
    for await (const { Contents = [] } of sdk.paginateListObjectsV2({ client }, input))
      keys.push(...Contents.map(({ Key }) => Key!.slice(folder.length)));
    return keys.filter(Boolean);
  }
  async function remove(key: string): Promise<void> {
    const Key = folder + key;
    await abortUploads(bucket, Key);
    // A versioned bucket would keep a marker even for a key that was never there.
    if (!(await has(key))) return;
    await client
      .send(new sdk.DeleteObjectCommand({ Bucket, Key }))
      .catch(failed('DeleteObject', Key));
  }
  return {
    locate: (key) => bucket.url(folder + key),
    has,
    delete: remove,
    get: (key, range) => download(bucket, folder + key, range),
    list: () => list().catch(failed('ListBucket', folder)),
    keepsVersions: () =>
      client.send(new sdk.GetBucketVersioningCommand({ Bucket })).then(
        // A bucket whose versioning is suspended still has the versions from before.
        ({ Status }) => Status !== undefined,
        () => undefined,
      ),
    checkWritable: () => probe(bucket, folder).catch(asConfigError),
    async putIfAbsent(blobs, writer) {
      await Promise.all(blobs.map(({ key }) => abortUploads(bucket, folder + key)));
      const uploads = blobs.map(({ key }) => new Upload(bucket, folder + key));
      try {
        for (const [position, { chunks }] of blobs.entries())
          await uploads[position]!.stage(chunks);
        await writer.renew();
        if ((await Promise.all(blobs.map(({ key }) => has(key)))).includes(true))
          throw new Error('another export has appeared there');
        for (const upload of uploads) await upload.commit();
      } catch (error) {
        // What cannot be aborted now is aborted by the next try.
        await Promise.allSettled(uploads.map((upload) => upload.abort()));
        throw error;
      }
    },
  };
}

/** A location has no endpoint, and a bucket of the same name at AWS may be somebody else's. */
function unreachable(url: string): BlobStore {
  const refuse = (): never => {
    throw new RotateError(
      'EXPORT',
      `Cannot reach ${url}, as exportTo.s3 is no longer set. Set it again, or copy the objects to the store that is.`,
    );
  };
  const reject = (): Promise<never> => Promise.resolve().then(refuse);
  return {
    locate: (key) => url + key,
    get: refuse,
    has: reject,
    putIfAbsent: reject,
    list: reject,
    delete: reject,
    checkWritable: reject,
  };
}

/** The folder of a recorded location, at the endpoint that is configured now. */
export async function s3BlobsAround(location: string, configured?: S3Target): Promise<BlobStore> {
  const [url, bucket, folder] = /^s3:\/\/([^/]+)\/(.*\/)/s.exec(location)!;
  if (!configured) return unreachable(url);
  const region =
    bucket === configured.bucket || configured.endpoint ? configured.region : undefined;
  return s3Blobs({ ...configured, bucket: bucket!, region }, folder!);
}
