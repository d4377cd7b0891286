// A real S3 server for the demo, the tests and the benchmark: MinIO, on loopback.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { findTool } from './mongodb.js';

/** Keeps an AWS client from this machine's own credentials, and from asking the network for any. */
export function isolateAws(env = process.env) {
  for (const name of Object.keys(env)) if (name.startsWith('AWS_')) delete env[name];
  Object.assign(env, {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    // The build sets this for the package. These scripts also load the SDK as it is installed.
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  });
}

export const canStartS3 = () => Boolean(findTool('minio') && findTool('mc'));

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Runs MinIO's client as the administrator of a server, which it knows as "s3". */
export function mc({ endpoint, directory, env }, ...args) {
  const host = endpoint.replace('//', `//${env.AWS_ACCESS_KEY_ID}:${env.AWS_SECRET_ACCESS_KEY}@`);
  return promisify(execFile)(findTool('mc'), ['--config-dir', join(directory, 'mc'), ...args], {
    env: { PATH: process.env.PATH, HOME: directory, MC_HOST_s3: host, MC_UPDATE: 'off' },
  });
}

/** The result's `env` has the administrator's credentials. `settings` are MinIO's variables. */
export async function startS3(settings = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'mongo-rotate-'));
  const address = `127.0.0.1:${await freePort()}`;
  const endpoint = `http://${address}`;
  const env = {
    AWS_ACCESS_KEY_ID: randomBytes(10).toString('hex'),
    AWS_SECRET_ACCESS_KEY: randomBytes(20).toString('hex'),
  };
  const args = ['server', '--quiet', '--address', address, join(directory, 'data')];
  const child = spawn(findTool('minio'), args, {
    stdio: 'ignore',
    env: {
      HOME: directory,
      MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      ...settings,
    },
  });
  const exited = once(child, 'exit');
  async function stop() {
    child.kill('SIGKILL');
    await exited;
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  }
  const isReady = () =>
    fetch(`${endpoint}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    );
  for (const deadline = Date.now() + 60_000; !(await isReady()); await sleep(50)) {
    if (child.exitCode === null && Date.now() < deadline) continue;
    await stop();
    throw new Error('The S3 server did not start');
  }
  return { endpoint, directory, env, pid: child.pid, stop };
}

/** A client of the SDK with the administrator's credentials. */
export async function adminClient({ endpoint, env }, region = 'us-east-1') {
  const { S3 } = await import('@aws-sdk/client-s3');
  const credentials = {
    accessKeyId: env.AWS_ACCESS_KEY_ID,
    secretAccessKey: env.AWS_SECRET_ACCESS_KEY,
  };
  return new S3({ endpoint, credentials, region, forcePathStyle: true });
}
