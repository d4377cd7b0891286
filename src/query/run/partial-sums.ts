import { BSONType } from 'mongodb';
import { rawFields, type RawValue } from '../../mongo/raw.js';
import type { GroupPlan } from '../plan/read-plan.js';
import type { ReadAttempt } from './attempt.js';

/** The values at a path, which leads through lists of rows. */
function valuesAt(row: Map<string, RawValue>, [field, ...steps]: string[]): RawValue[] {
  const value = row.get(field!)!;
  if (steps.length === 0) return [value];
  const rows = [...rawFields(value.bytes).values()];
  return rows.flatMap(({ bytes }) => valuesAt(rawFields(bytes), steps));
}

/** Sums of one sign cannot cancel out. Every BSON number has its sign in its last bit. */
function mayBeUnsafe(sums: RawValue[]): boolean {
  const has = (type: number): boolean => sums.some((sum) => sum.type === type);
  return (
    sums.some(({ bytes }) => bytes.at(-1)! >= 0x80) ||
    (has(BSONType.decimal) && has(BSONType.double))
  );
}

/** Whether the rows' sums fail to add up to what the values would. Only the server can match their keys. */
export async function hasUnsafeSums(
  attempt: ReadAttempt,
  { sums = [], checkSums, fold }: GroupPlan,
  rows: Buffer[],
): Promise<boolean> {
  if (!checkSums) return false;
  // Rows that have been folded no longer show what went into them.
  if (!fold) {
    const all = rows.map(rawFields);
    if (!sums.some((path) => mayBeUnsafe(all.flatMap((row) => valuesAt(row, path))))) return false;
  }
  return (await attempt.runOn(rows, checkSums, true)).length > 0;
}
