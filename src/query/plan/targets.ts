import type { Document, Hint } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { takesAnyValue } from '../../mongo/indexes.js';
import type { Member } from '../../series/members.js';
import type { Layout } from '../run/layout.js';
import { allMatch, mayMatch, ofCondition, timeBounds } from './time-bounds.js';

/** A collection to ask, and what to ask it. */
export interface Target {
  member: Member;
  filter: Document;
}

/** An unfiled part may lack an index that could refuse a document, and have only its name. */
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

export interface CollectionChoice {
  name: string;
  read: boolean;
  reason: string;
}

export function explainTargets(layout: Layout, filter: Document): CollectionChoice[] {
  const read = new Set(targetsOf(layout, filter).map(({ member }) => member));
  return layout.members.map((member) => {
    const { name, role, fence } = member;
    const span =
      fence && `${new Date(fence.start).toISOString()} to ${new Date(fence.end).toISOString()}`;
    const reason = span
      ? `its fence, ${span}, ${read.has(member) ? 'overlaps' : 'is outside'} the filter's times`
      : `it is ${role === 'archive' ? 'not fenced' : role}, so it may hold any time`;
    return { name, read: read.has(member), reason };
  });
}
