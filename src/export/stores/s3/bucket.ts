import type { S3Target } from '../../../config/s3.js';
import { connect, type Connection } from './client.js';
import { explain, S3SetupError, type Action } from './errors.js';

export interface Bucket extends Omit<Connection, 'forget'> {
  name: string;
  url: (key: string) => string;
  /** For `.catch()`: says what went wrong, and how to put it right. */
  failed: (action: Action, key: string) => (error: unknown) => never;
}

export async function openBucket(target: S3Target): Promise<Bucket> {
  const connection = await connect(target);
  const url = (key: string): string => `s3://${target.bucket}/${key}`;
  return {
    ...connection,
    name: target.bucket,
    url,
    failed: (action, key) => (cause) => {
      const error = explain(cause, target, action, url(key));
      if (error instanceof S3SetupError) connection.forget();
      throw error;
    },
  };
}
