import type { Binary, Document } from 'mongodb';
import { createHash } from 'node:crypto';
import { RotateError } from '../../errors.js';
import { deserialize, serialize } from '../../mongo/bson.js';
import { rawFields, type RawValue } from '../../mongo/raw.js';
import { FINGERPRINT_BYTES } from './page-ties.js';

/** A token has the later format only if it lists ties. */
const PLAIN_FORMAT = 1;
const TIES_FORMAT = 2;
const CHECK_BYTES = 12;
const LONGEST = 2 ** 20;

/** Ties a token to its query, and catches damage. It is no secret: the values are only ever compared. */
function checkOf(query: Document, body: Uint8Array): Buffer {
  return createHash('sha256')
    .update(serialize(query))
    .update(body)
    .digest()
    .subarray(0, CHECK_BYTES);
}

export function writeToken(query: Document, values: unknown[], returned: Buffer[] = []): string {
  const body = serialize(
    returned.length > 0
      ? { format: TIES_FORMAT, values, returned: Buffer.concat(returned) }
      : { format: PLAIN_FORMAT, values },
  );
  return Buffer.concat([checkOf(query, body), body]).toString('base64url');
}

/** Where the previous page ended. */
export interface Position {
  values: unknown[];
  /** The same values, to send: decoding alters some. */
  exact: RawValue[];
  /** Fingerprints of the documents with these values that have been returned. Empty if all have. */
  returned: Buffer[];
}

/** The elements of a document's `values`. */
export function exactValues(document: Uint8Array): RawValue[] {
  return [...rawFields(rawFields(document).get('values')!.bytes).values()];
}

export function readPosition(query: Document, token: unknown, length: number): Position {
  const bytes = Buffer.from(
    typeof token === 'string' && token.length < LONGEST ? token : '',
    'base64url',
  );
  const body = bytes.subarray(CHECK_BYTES);
  try {
    const isIntact =
      bytes.toString('base64url') === token &&
      checkOf(query, body).equals(bytes.subarray(0, CHECK_BYTES));
    const {
      format,
      values,
      returned: ties,
    } = isIntact ? deserialize(body, { bsonRegExp: true }) : ({} as Document);
    if (
      [PLAIN_FORMAT, TIES_FORMAT].includes(format) &&
      Array.isArray(values) &&
      values.length === length
    ) {
      const all = Buffer.from((ties as Binary | undefined)?.value() ?? []);
      const returned = Array.from({ length: all.length / FINGERPRINT_BYTES }, (_, position) =>
        all.subarray(position * FINGERPRINT_BYTES, (position + 1) * FINGERPRINT_BYTES),
      );
      return { values, exact: exactValues(body), returned };
    }
  } catch {
    // Reported below, like any other token that is not ours.
  }
  throw new RotateError(
    'USAGE',
    'The page token is damaged, or is for another filter or sort. Pass `next` from the previous page unchanged, or start again without it.',
  );
}
