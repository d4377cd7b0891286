import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { adminClient, canStartS3, isolateAws, startS3 } from '../../scripts/s3.js';

function inDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'mongo-rotate-exports-'));
  return {
    exportTo: { directory },
    keys: async () => readdirSync(directory, { recursive: true }).filter((path) => path !== 'logs'),
    read: async (key) => readFileSync(join(directory, key)),
    uploads: async () => [],
    stop: async () => rmSync(directory, { recursive: true }),
  };
}

async function inBucket() {
  const server = await startS3();
  Object.assign(process.env, server.env);
  const [admin, Bucket] = [await adminClient(server), 'exports'];
  await admin.createBucket({ Bucket });
  async function keys(ContinuationToken) {
    const { Contents = [], NextContinuationToken: next } = await admin.listObjectsV2({
      Bucket,
      ContinuationToken,
    });
    return [...Contents.map(({ Key }) => Key), ...(next ? await keys(next) : [])];
  }
  return {
    exportTo: { s3: { bucket: Bucket, endpoint: server.endpoint } },
    keys,
    read: async (Key) => (await admin.getObject({ Bucket, Key })).Body.transformToByteArray(),
    uploads: async () =>
      ((await admin.listMultipartUploads({ Bucket })).Uploads ?? []).map(({ Key }) => Key),
    stop: server.stop,
  };
}

/** A bucket where an S3 server can be had. Processes that start later inherit its credentials. */
export async function startStore() {
  isolateAws();
  if (canStartS3()) return inBucket();
  console.log('There is no S3 server, so the exports go to a directory.');
  return inDirectory();
}
