import { BSON, type Document } from 'mongodb';
import { createHash } from 'node:crypto';
import { RotateError } from '../errors.js';

const TOKEN_FORMAT = 1;
const CHECK_BYTES = 12;
const LONGEST = 2 ** 20;

/** Ties a token to its query, and catches damage. It is no secret: the values are only ever compared. */
function checkOf(query: Document, body: Uint8Array): Buffer {
  return createHash('sha256')
    .update(BSON.serialize(query))
    .update(body)
    .digest()
    .subarray(0, CHECK_BYTES);
}

export function writeToken(query: Document, values: unknown[]): string {
  const body = BSON.serialize({ format: TOKEN_FORMAT, values });
  return Buffer.concat([checkOf(query, body), body]).toString('base64url');
}

export function readToken(query: Document, token: unknown, length: number): unknown[] {
  try {
    const bytes = Buffer.from(
      typeof token === 'string' && token.length < LONGEST ? token : '',
      'base64url',
    );
    const body = bytes.subarray(CHECK_BYTES);
    if (
      bytes.toString('base64url') === token &&
      checkOf(query, body).equals(bytes.subarray(0, CHECK_BYTES))
    ) {
      const { format, values } = BSON.deserialize(body, { bsonRegExp: true });
      if (format === TOKEN_FORMAT && Array.isArray(values) && values.length === length)
        return values;
    }
  } catch {
    // Reported below, like any other token that is not ours.
  }
  throw new RotateError(
    'USAGE',
    'The page token is damaged, or is for another filter or sort. Pass `next` from the previous page unchanged, or start again without it.',
  );
}
