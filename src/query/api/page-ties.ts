import type { Document } from 'mongodb';
import { createHash } from 'node:crypto';
import type { TimeCodec } from '../../model/time-codec.js';
import { deserialize } from '../../mongo/bson.js';
import { rawFields } from '../../mongo/raw.js';
import { keyedProjection } from '../plan/projection.js';
import { identityOf } from '../run/returned-ids.js';

/*
 * `_id` is unique only within one collection, so documents can tie on every sort key. When a page
 * ends among such ties, its token lists those that have been returned, each by a fingerprint.
 */

const DIGEST_BYTES = 6;
export const FINGERPRINT_BYTES = 2 * DIGEST_BYTES;

function digest(data: Uint8Array | string): Buffer {
  return createHash('sha256').update(data).digest().subarray(0, DIGEST_BYTES);
}

/** Two digests: of the contents, which a refile keeps, and of the place, which an update keeps. */
export function fingerprintOf(row: Uint8Array, time: TimeCodec): Buffer {
  const { from, whole } = deserialize(row, { bsonRegExp: true, validation: { utf8: false } });
  const place = `${from} ${identityOf(whole, keyedProjection(undefined, time))}`;
  return Buffer.concat([digest(rawFields(row).get('whole')!.bytes), digest(place)]);
}

/** The positions in `fingerprints` of those returned before. Each of `returned` stands for one. */
export function findReturned(fingerprints: Buffer[], returned: Buffer[]): Set<number> {
  const found = new Set<number>();
  let unmatched = returned;
  for (const start of [0, DIGEST_BYTES]) {
    const part = (print: Buffer): string => print.toString('hex', start, start + DIGEST_BYTES);
    const positions = new Map<string, number[]>();
    for (const [position, print] of fingerprints.entries()) {
      if (found.has(position)) continue;
      if (!positions.get(part(print))?.push(position)) positions.set(part(print), [position]);
    }
    unmatched = unmatched.filter((print) => {
      const position = positions.get(part(print))?.pop();
      if (position !== undefined) found.add(position);
      return position === undefined;
    });
  }
  return found;
}

/** False only if the rows' sort values surely differ. Whether they really tie is for the server. */
export function mayTie(a: Uint8Array, b: Uint8Array, isCollated: boolean): boolean {
  function blur(this: Document, key: string, json: unknown): unknown {
    const value: unknown = this[key];
    if (typeof value === 'string') return isCollated ? '' : value;
    const type: unknown = (value as Document | null | undefined)?._bsontype;
    return type === 'Long' || type === 'Decimal128' ? Number(String(value)) : json;
  }
  const [first, second] = [a, b].map((row) =>
    JSON.stringify(deserialize(row, { bsonRegExp: true }).values, blur),
  );
  return first === second;
}
