import { afterAll, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import { adminClient, mc } from '../../scripts/s3.js';
import { writeScratchFile } from './processes.js';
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

/** The variables for a new user of the server, who may do what `policy` says. */
export async function userWith(policy) {
  const server = await s3Server();
  const [name, secret] = [randomBytes(10).toString('hex'), randomBytes(20).toString('hex')];
  const file = writeScratchFile('policy.json', JSON.stringify(policy));
  await mc(server, 'admin', 'policy', 'create', 's3', name, file);
  await mc(server, 'admin', 'user', 'add', 's3', name, secret);
  await mc(server, 'admin', 'policy', 'attach', 's3', name, '--user', name);
  return { AWS_ACCESS_KEY_ID: name, AWS_SECRET_ACCESS_KEY: secret };
}

/** An empty bucket. `s3` is the value for `exportTo.s3`, and `admin` a client of the SDK. */
export async function freshBucket({ versioned = false } = {}) {
  const { endpoint, admin } = await s3Server();
  const Bucket = `test-${randomBytes(6).toString('hex')}`;
  await admin.createBucket({ Bucket });
  if (versioned)
    await admin.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } });
  return bucketAt({ bucket: Bucket, prefix: 'cold/', endpoint });
}

export async function bucketAt(s3) {
  const { admin, env } = await s3Server();
  const Bucket = s3.bucket;
  return {
    s3,
    admin,
    env,
    keys: async () =>
      ((await admin.listObjectsV2({ Bucket })).Contents ?? []).map(({ Key }) => Key),
    async uploads() {
      const list = async (Prefix) =>
        (await admin.listMultipartUploads({ Bucket, Prefix })).Uploads ?? [];
      // MinIO lists those of all buckets, unless it is given a whole key.
      const keys = new Set((await list(undefined)).map(({ Key }) => Key));
      return (await Promise.all([...keys].map(list))).flat().map(({ Key }) => Key);
    },
    read: async (Key) =>
      Buffer.from(await (await admin.getObject({ Bucket, Key })).Body.transformToByteArray()),
    write: (Key, Body) => admin.putObject({ Bucket, Key, Body }),
    remove: (Key) => admin.deleteObject({ Bucket, Key }),
  };
}
