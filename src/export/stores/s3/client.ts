import { hash } from 'node:crypto';
import type { S3Target } from '../../../config/s3.js';
import type * as Sdk from './aws-sdk.js';

export interface Connection {
  sdk: typeof Sdk;
  client: Sdk.S3Client;
  /** The next connection then reads the credentials afresh. */
  forget(): void;
}

/** With the SDK's backoff, these outlast a few seconds of throttling or of a broken link. */
const ATTEMPTS = 6;
const TIMEOUTS = { connectionTimeout: 10_000, socketTimeout: 60_000 };

/** A client holds sockets and temporary credentials, which are slow to get. */
const connections = new Map<string, Promise<Connection>>();

/** The SDK's search ends at the instance's metadata, which says nothing about another store. */
async function usualRegion(sdk: typeof Sdk, isAws: boolean): Promise<string | undefined> {
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const named = AWS_REGION || AWS_DEFAULT_REGION;
  return named || !isAws ? named : new sdk.S3Client({}).config.region().catch(() => undefined);
}

async function open({ region, endpoint }: S3Target, forget: () => void): Promise<Connection> {
  const sdk = await import('./aws-sdk.js');
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_MAX_ATTEMPTS } = process.env;
  const isAws = !(endpoint || AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL);
  const settings = {
    endpoint,
    forcePathStyle: !isAws,
    region: region ?? ((await usualRegion(sdk, isAws)) || 'us-east-1'),
    followRegionRedirects: !region,
    maxAttempts: AWS_MAX_ATTEMPTS ? undefined : ATTEMPTS,
    requestHandler: TIMEOUTS,
    // Many compatible stores refuse the SDK's own checksums. Uploads carry a Content-MD5.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    // Or the SDK would read ~/.aws/credentials only once in the life of a daemon.
    ignoreCache: true,
  } as const;
  return { sdk, client: new sdk.S3Client(settings), forget };
}

export function connect(target: S3Target): Promise<Connection> {
  const variables = Object.entries(process.env).filter(([name]) => name.startsWith('AWS_'));
  const key = hash('sha256', JSON.stringify([target.region, target.endpoint, variables]));
  if (!connections.has(key))
    connections.set(
      key,
      open(target, () => connections.delete(key)),
    );
  return connections.get(key)!;
}
