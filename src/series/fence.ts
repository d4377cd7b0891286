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
  const [lower, upper] = options.validator.$expr?.$and ?? [];
  if (lower?.$gte?.[0] !== `$${time.path}`) return undefined;
  const start = time.instantOf(lower.$gte[1]);
  const end = time.instantOf(upper?.$lt?.[1]);
  return start === undefined || end === undefined ? undefined : { start, end };
}
