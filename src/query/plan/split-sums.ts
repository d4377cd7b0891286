import type { Document } from 'mongodb';

/** Doubles that cancel out by more than this have lost too many digits to their own rounding. */
const MOST_CANCELLED = 2 ** 16;

/** Accumulators that note what went into the sum in the field `name`. They may be repeated. */
export function sumNotes(name: string): Document {
  // Dividing makes a double of the least long, which has no absolute value.
  const size = { $abs: { $divide: [`$${name}`, 1] } };
  const isDouble = { $eq: [{ $type: `$${name}` }, 'double'] };
  return {
    [`${name}Largest`]: { $max: { $max: [`$${name}Largest`, size] } },
    [`${name}HasDouble`]: { $max: { $or: [`$${name}HasDouble`, isDouble] } },
  };
}

/** Whether a sum of partial sums may differ from the sum of the values, beyond a double's last bits. */
export function isUnsafeSum(name: string): Document {
  const largest = `$${name}Largest`;
  const total = { $abs: { $divide: [`$${name}`, 1] } };
  const is = (type: string, condition: unknown): Document => ({
    $and: [{ $eq: [{ $type: `$${name}` }, type] }, condition],
  });
  // A partial sum that overflows takes a wider type, which the total may not need.
  const overflowed = (limit: number): Document => ({
    $and: [{ $gte: [largest, limit] }, { $lte: [total, limit] }],
  });
  return {
    $or: [
      is('long', overflowed(2 ** 31)),
      is('double', overflowed(2 ** 63)),
      is('double', { $gt: [largest, { $multiply: [total, MOST_CANCELLED] }] }),
      is('decimal', `$${name}HasDouble`),
    ],
  };
}

/**
 * The server adds doubles with twice their precision, and rounds once. So that a block's sum is not
 * rounded as well, a double is cut into a whole number, its next 26 bits and the rest, summed apart.
 */
export function partsOf(value: unknown): Document[] {
  const isCut = {
    $and: [
      { $eq: [{ $type: [value] }, 'double'] },
      { $gt: [value, -(2 ** 53)] },
      { $lt: [value, 2 ** 53] },
    ],
  };
  const whole = { $trunc: [value] };
  const coarse = { $divide: [{ $trunc: { $multiply: [value, 2 ** 26] } }, 2 ** 26] };
  return [
    { $cond: [isCut, whole, value] },
    { $cond: [isCut, { $subtract: [coarse, whole] }, 0] },
    { $cond: [isCut, { $subtract: [value, coarse] }, 0] },
  ];
}
