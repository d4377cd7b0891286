import type { Document } from 'mongodb';
import type { Range } from '../model/period.js';
import type { TimeCodec } from '../model/time-codec.js';

/*
 * A fence is a validator that bounds an archive's times. collMod accepts documents that break a
 * new validator, so its comment says whether the contents have been verified since. Kept there,
 * that mark travels with the collection through renames, dumps and restores.
 */
const UNVERIFIED = 'mongo-rotate fence v1, unverified';
const VERIFIED = 'mongo-rotate fence v1';

/** Matches the listCollections entries whose fence can be trusted. */
export const TRUSTED_FENCE: Document = {
  'options.validator.$comment': VERIFIED,
  'options.validationLevel': { $in: [null, 'strict'] },
  'options.validationAction': { $in: [null, 'error'] },
};

export function enforcesValidator(options: Document): boolean {
  const { validationLevel = 'strict', validationAction = 'error' } = options;
  return validationLevel === 'strict' && validationAction === 'error';
}

export function hasFence(options: Document): boolean {
  return [VERIFIED, UNVERIFIED].includes(options.validator?.$comment);
}

/** The options as the user set them. */
export function withoutFence(options: Document): Document {
  if (!hasFence(options)) return options;
  const { validator, ...rest } = options;
  return validator.$and ? { ...rest, validator: validator.$and[0] } : rest;
}

export function fenceValidator(
  options: Document,
  time: TimeCodec,
  range: Range,
  verified: boolean,
): Document {
  const own: Document | undefined = withoutFence(options).validator;
  return {
    $comment: verified ? VERIFIED : UNVERIFIED,
    ...time.inside(range),
    ...(own && { $and: [own] }),
  };
}

/** The range that the server keeps this collection's times in, if it does. */
export function trustedFence(options: Document, time: TimeCodec): Range | undefined {
  if (options.validator?.$comment !== VERIFIED || !enforcesValidator(options)) return undefined;
  const conditions: Document[] = options.validator.$expr?.$and ?? [];
  const [lower, upper] = conditions;
  if (lower?.$gte?.[0] !== `$${time.path}`) return undefined;
  const start = time.placeOf(lower.$gte[1]);
  const end = time.placeOf(upper?.$lt?.[1]);
  if (start === undefined || end === undefined) return undefined;
  // Read in another unit, its bounds are no times, and would need more conditions than it has.
  const isOwn = time.inside({ start, end }).$expr.$and.length === conditions.length;
  return isOwn ? { start, end } : undefined;
}
