import type { Document, Hint } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { takesAnyValue } from '../../mongo/stand-ins.js';
import type { Member } from '../../series/members.js';
import type { Layout } from './layout.js';
import { allMatch, mayMatch, ofCondition, timeBounds } from './time-bounds.js';

/** A collection to ask, and what to ask it. */
export interface Target {
  member: Member;
  filter: Document;
}

/** An unfiled part has a stand-in for an index that could refuse a document, so a hint by key would fail. */
export function hintOn({ role }: Member, hint?: Hint): Hint | undefined {
  const mayLack = role === 'unfiled' && isPlainObject(hint) && !isEmpty(hint);
  return mayLack && !takesAnyValue({ key: hint, name: '' }) ? undefined : hint;
}

export function isEmpty(filter: Document): boolean {
  return isPlainObject(filter) && Object.keys(filter).length === 0;
}

export function both(a: Document, b: Document): Document {
  return isEmpty(a) ? b : isEmpty(b) ? a : { $and: [a, b] };
}

/** Every member but the fenced archives that cannot have a match. */
export function targetsOf({ members, shape }: Layout, filter: Document): Target[] {
  const bounds = timeBounds(filter, shape.time);
  return members
    .filter(({ fence }) => !fence || mayMatch(bounds, fence))
    .map((member) => ({ member, filter }));
}

/**
 * The same, without the time condition for archives that lie wholly within it. A scan is then
 * faster than going through the time index, and a stored result serves every range that covers
 * them. A hinted index may need the condition.
 */
export function targetsToScan(layout: Layout, filter: Document, hint?: Hint): Target[] {
  const { time } = layout.shape;
  const targets = targetsOf(layout, filter);
  if (hint || !isPlainObject(filter) || !(time.path in filter)) return targets;
  const { [time.path]: condition, ...rest } = filter;
  const bounds = ofCondition(condition, time);
  return targets.map(({ member }) => ({
    member,
    filter: member.fence && allMatch(bounds, member.fence) ? rest : filter,
  }));
}
