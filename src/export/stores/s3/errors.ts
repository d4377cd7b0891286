import type { S3Target } from '../../../config/s3.js';
import { RotateError } from '../../../errors.js';
import { MissingBlobError } from '../blob-store.js';

/** What the SDK throws. It may quote keys, tokens and signatures, so it is never passed on. */
interface SdkError extends Error {
  code?: string;
  Region?: string;
  $metadata?: { httpStatusCode?: number };
  $response?: { headers?: Record<string, string> };
}

/** The IAM action that a request needs. */
export type Action =
  | 'ListBucket'
  | 'ListBucketMultipartUploads'
  | 'GetObject'
  | 'PutObject'
  | 'DeleteObject'
  | 'AbortMultipartUpload';

/** A failure that only a change to the settings, the credentials or their policy can cure. */
export class S3SetupError extends RotateError {}

const SOURCES = 'AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or the role';
const REFUSED_CREDENTIALS =
  /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|InvalidClientTokenId|InvalidIdentityToken|TokenRefreshRequired)/;
const WRONG_REGION =
  /^(PermanentRedirect|AuthorizationHeaderMalformed|InvalidRegion|IllegalLocation)/;

const statusOf = (error: unknown): number | undefined =>
  (error as SdkError).$metadata?.httpStatusCode;

function setupProblem(error: SdkError, { bucket }: S3Target, action: Action): string | undefined {
  const { name } = error;
  if (name.endsWith('ProviderError'))
    return `no AWS credentials could be loaded. Set ${SOURCES} of this machine or pod`;
  if (REFUSED_CREDENTIALS.test(name) || error.code === 'ERR_INVALID_CHAR')
    return `the credentials were refused (${name}). Check ${SOURCES} in use`;
  if (name === 'NoSuchBucket')
    return `the bucket "${bucket}" does not exist. Create it, or correct exportTo.s3.bucket`;
  if (WRONG_REGION.test(name)) {
    const region = error.$response?.headers?.['x-amz-bucket-region'] ?? error.Region;
    return `the bucket is in another region. Set exportTo.s3.region${region ? ` to ${region}` : ''}`;
  }
  if (name === 'RequestTimeTooSkewed') return "this machine's clock is wrong. Set it";
  if (statusOf(error) === 403 && name !== 'InvalidObjectState')
    return `access was denied (${name}). Allow s3:${action} there; docs/exports.md has the whole policy`;
  if (/CERT|SSL|EPROTO|VERIFY/.test(error.code ?? ''))
    return `TLS failed (${error.code}). Check exportTo.s3.endpoint, or name its authority's certificate in NODE_EXTRA_CA_CERTS`;
  return undefined;
}

function otherProblem(error: SdkError): string {
  const { name, code = name } = error;
  const status = statusOf(error);
  if (name === 'InvalidObjectState')
    return 'it is in an archive storage class such as Glacier. Thaw it with "aws s3api restore-object", and try again when that is done';
  if (status === 429 || status === 503)
    return `the store is throttling requests or is overloaded (${name}). Try again later`;
  if (status === 412 || name === 'ConditionalRequestConflict')
    return 'another process has written it meanwhile. Give each deployment a prefix of its own';
  if (status === undefined)
    return `the connection failed (${code}). Check the network and exportTo.s3.endpoint, and try again`;
  if (name === 'Error' || name === 'Unknown')
    return `the answer (HTTP ${status}) is not that of an S3 server. Check exportTo.s3.endpoint and any proxy`;
  return `the store answered ${name} (HTTP ${status}). See to that, and try again`;
}

export function explain(cause: unknown, target: S3Target, action: Action, url: string): Error {
  const error = cause as SdkError;
  if (error.name === 'NoSuchKey') return new MissingBlobError(url);
  const verb = action === 'GetObject' ? 'read' : action === 'ListBucket' ? 'list' : 'write to';
  const what = `Cannot ${verb} ${url}${target.endpoint ? ` at ${target.endpoint}` : ''}`;
  const problem = setupProblem(error, target, action);
  return problem
    ? new S3SetupError('EXPORT', `${what}: ${problem}.`)
    : new RotateError('EXPORT', `${what}: ${otherProblem(error)}.`);
}
