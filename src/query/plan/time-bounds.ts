import { isPlainObject } from '../../documents.js';
import { contains, overlaps, type Range } from '../../model/period.js';
import type { TimeCodec } from '../../model/time-codec.js';

/**
 * What a filter says about documents that have a single time, as all in a fenced archive do.
 * Whatever is not understood counts as "may match", so the worst outcome is a needless read.
 */
export interface TimeBounds {
  /** Outside these ranges, no document matches. */
  may: Range[];
  /** Inside these ranges, every document matches. */
  must: Range[];
}

const ALWAYS: Range[] = [{ start: -Infinity, end: Infinity }];
const UNKNOWN: TimeBounds = { may: ALWAYS, must: [] };
const NEVER: TimeBounds = { may: [], must: [] };
const MIRRORED: Record<string, string> = {
  $gt: '$lt',
  $gte: '$lte',
  $lt: '$gt',
  $lte: '$gte',
  $eq: '$eq',
  $ne: '$ne',
};

function joined(ranges: Range[]): Range[] {
  const result: Range[] = [];
  for (const { start, end } of ranges.sort((a, b) => (a.start < b.start ? -1 : 1))) {
    const last = result.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else result.push({ start, end });
  }
  return result;
}

function gaps(ranges: Range[]): Range[] {
  const starts = [-Infinity, ...ranges.map(({ end }) => end)];
  return starts
    .map((start, position) => ({ start, end: ranges[position]?.start ?? Infinity }))
    .filter(({ start, end }) => start < end);
}

function not({ may, must }: TimeBounds): TimeBounds {
  return { may: gaps(must), must: gaps(may) };
}

function any(all: TimeBounds[]): TimeBounds {
  if (all.length === 1) return all[0]!;
  return {
    may: joined(all.flatMap(({ may }) => may)),
    must: joined(all.flatMap(({ must }) => must)),
  };
}

function every(all: TimeBounds[]): TimeBounds {
  return all.length === 1 ? all[0]! : not(any(all.map(not)));
}

function compare(operator: string, value: unknown, time: TimeCodec): TimeBounds {
  const place = time.placeOf(value);
  if (place === undefined) return UNKNOWN;
  const { start: instant, end: next } = time.stepAt(place);
  // Where many values share an instant, some of them may be below this one and some above.
  const equal = [{ start: instant, end: next }];
  if (operator === '$eq') return { may: equal, must: time.sharesInstants ? [] : equal };
  if (operator === '$ne') return not(compare('$eq', value, time));
  if (operator === '$lt') return not(compare('$gte', value, time));
  if (operator === '$lte') return not(compare('$gt', value, time));
  const from = (start: number): Range[] => [{ start, end: Infinity }];
  if (operator === '$gt')
    return { may: from(time.sharesInstants ? instant : next), must: from(next) };
  const isFirst = (time.rankOf(value) ?? NaN) <= time.rankOf(time.bound(instant))!;
  return operator === '$gte'
    ? { may: from(instant), must: from(isFirst ? instant : next) }
    : UNKNOWN;
}

function ofPattern(pattern: unknown, time: TimeCodec): TimeBounds {
  const source = pattern instanceof RegExp && !pattern.flags ? pattern.source : pattern;
  const range = typeof source === 'string' && time.rangeOfPattern(source);
  return range ? { may: [range], must: [] } : UNKNOWN;
}

function ofOperator(operator: string, operand: unknown, time: TimeCodec): TimeBounds {
  if (operator === '$not')
    return isPlainObject(operand) ? not(ofCondition(operand, time)) : UNKNOWN;
  if (operator === '$nin') return not(ofOperator('$in', operand, time));
  if (operator === '$in' && Array.isArray(operand))
    return any(operand.map((value) => compare('$eq', value, time)));
  if (operator === '$regex') return ofPattern(operand, time);
  if (operator === '$type') {
    const isOther = (type: unknown): boolean =>
      typeof type === 'string' && !time.types.includes(type);
    return [operand].flat().every(isOther) ? NEVER : UNKNOWN;
  }
  return compare(operator, operand, time);
}

export function ofCondition(condition: unknown, time: TimeCodec): TimeBounds {
  if (condition instanceof RegExp) return ofPattern(condition, time);
  if (!isPlainObject(condition)) return compare('$eq', condition, time);
  const operators = Object.entries(condition);
  if (!operators[0]?.[0].startsWith('$') || '$options' in condition) return UNKNOWN;
  return every(operators.map(([operator, operand]) => ofOperator(operator, operand, time)));
}

function ofExpression(expression: unknown, time: TimeCodec): TimeBounds {
  const [entry, more] = isPlainObject(expression) ? Object.entries(expression) : [];
  if (!entry || more) return UNKNOWN;
  const [operator, operand] = entry;
  const operands: unknown[] = Array.isArray(operand) ? operand : [operand];
  if (operator === '$and') return every(operands.map((part) => ofExpression(part, time)));
  if (operator === '$or') return any(operands.map((part) => ofExpression(part, time)));
  if (operator === '$not') return not(ofExpression(operands[0], time));
  const mirrored = MIRRORED[operator];
  if (!mirrored) return UNKNOWN;
  const [left, right] = operands;
  const field = `$${time.path}`;
  return left === field
    ? compare(operator, right, time)
    : right === field
      ? compare(mirrored, left, time)
      : UNKNOWN;
}

export function timeBounds(filter: unknown, time: TimeCodec): TimeBounds {
  if (!isPlainObject(filter)) return UNKNOWN;
  return every(
    Object.entries(filter).map(([key, value]) => {
      if (key === time.path) return ofCondition(value, time);
      if (key === '$expr') return ofExpression(value, time);
      if (!['$and', '$or', '$nor'].includes(key) || !Array.isArray(value)) return UNKNOWN;
      const clauses = value.map((clause) => timeBounds(clause, time));
      return key === '$and' ? every(clauses) : key === '$or' ? any(clauses) : not(any(clauses));
    }),
  );
}

export function mayMatch({ may }: TimeBounds, fence: Range): boolean {
  return may.some((range) => overlaps(range, fence));
}

export function allMatch({ must }: TimeBounds, fence: Range): boolean {
  return must.some((range) => contains(range, fence));
}
