import { afterAll, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import { adminClient } from '../../scripts/s3.js';
import { startServer } from './servers.js';

export const hasS3 = Boolean(process.env.HAS_S3);
export const testWithS3 = hasS3 ? test : test.skip;

let started;
afterAll(async () => (await started)?.stop());

/** This test file's S3 server. Its credentials go into the environment, which `cli` passes on. */
export function s3Server() {
  return (started ??= startServer('s3').then(async (server) => {
    Object.assign(process.env, server.env);
    return { ...server, admin: await adminClient(server) };
  }));
}

/** An empty bucket. `s3` is the value for `exportTo.s3`, and `admin` a client of the SDK. */
export async function freshBucket({ versioned = false } = {}) {
  const { endpoint, admin, env } = await s3Server();
  const Bucket = `test-${randomBytes(6).toString('hex')}`;
  await admin.createBucket({ Bucket });
  if (versioned)
    await admin.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
  return {
    s3: { bucket: Bucket, prefix: 'cold/', endpoint },
    admin,
    env,
    keys: async () =>
      ((await admin.listObjectsV2({ Bucket })).Contents ?? []).map(({ Key }) => Key),
    uploads: async () =>
      ((await admin.listMultipartUploads({ Bucket })).Uploads ?? []).map(({ Key }) => Key),
    read: async (Key) =>
      Buffer.from(await (await admin.getObject({ Bucket, Key })).Body.transformToByteArray()),
    write: (Key, Body) => admin.putObject({ Bucket, Key, Body }),
    remove: (Key) => admin.deleteObject({ Bucket, Key }),
  };
}
