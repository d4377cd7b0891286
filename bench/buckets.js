import { adminClient, canStartS3, isolateAws, startS3 } from '../scripts/s3.js';

/** An S3 server that starts when it is first asked for a bucket. Without one, `freshBucket` is undefined. */
export function buckets() {
  isolateAws();
  let started;
  let count = 0;
  async function freshBucket() {
    const server = await (started ??= startS3());
    Object.assign(process.env, server.env);
    const [admin, bucket] = [await adminClient(server), `bench-${count++}`];
    await admin.createBucket({ Bucket: bucket });
    return { s3: { bucket, endpoint: server.endpoint }, admin, server };
  }
  const isAvailable = canStartS3();
  if (!isAvailable)
    console.error('The S3 rows are left out: they need micromamba, or minio and mcli.');
  return {
    freshBucket: isAvailable ? freshBucket : undefined,
    stop: async () => (await started)?.stop(),
  };
}
