import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { afterCommit } from '../mongo/sessions.js';
import { collationFor } from '../query/plan/layout.js';
import { defined, sortOrder } from '../query/plan/options.js';
import { hintOn } from '../query/plan/targets.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { forgetPartials } from '../series/stored-results.js';
import type { Reply, WriteCall } from './call.js';
import type { Statement } from './options.js';

/** A filter that matches no document. */
export const NOTHING = { _id: { $in: [] } };

export interface Outcome extends Reply {
  /** Documents matched, deleted or upserted. */
  n: number;
  modified: number;
  upserted?: { _id: unknown };
}

export function liveIn({ members }: LoadedLayout): Member | undefined {
  return members.at(-1)?.role === 'live' ? members.at(-1) : undefined;
}

/** The options with which a statement matches in one collection. */
export function matchOptions(
  layout: LoadedLayout,
  member: Member | undefined,
  { hint, collation }: Statement,
): Document {
  return {
    hint: (member ? hintOn(member, hint) : hint) || undefined,
    collation: collation ?? (member && collationFor(layout, member)),
  };
}

function commandFor(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member | undefined,
  statement: Statement,
): Document {
  const { q, u, multi, upsert, arrayFilters, returning } = statement;
  const name = member?.name ?? layout.shape.name;
  const order = sortOrder(statement.sort);
  const shared = {
    ...matchOptions(layout, member, statement),
    sort: order.size > 0 ? order : undefined,
  };
  const changes = u && { upsert: upsert || undefined, arrayFilters };
  if (returning)
    return {
      findAndModify: name,
      query: q,
      ...(u ? { update: u } : { remove: true }),
      ...returning,
      ...shared,
      ...changes,
    };
  const collectionUUID = call.uuidOf(member);
  return u
    ? { update: name, collectionUUID, updates: [defined({ q, u, multi, ...shared, ...changes })] }
    : { delete: name, collectionUUID, deletes: [defined({ q, limit: multi ? 0 : 1, ...shared })] };
}

function outcomeOf(reply: Document): Outcome {
  const { n, upserted, updatedExisting } = reply.lastErrorObject ?? reply;
  if (!reply.lastErrorObject)
    return { n: Number(n), modified: Number(reply.nModified ?? 0), upserted: upserted?.[0], reply };
  const made = 'upserted' in reply.lastErrorObject ? { _id: upserted as unknown } : undefined;
  return { n: Number(n), modified: Number(Boolean(updatedExisting)), upserted: made, reply };
}

/** An archive on its way out may have been exported already. The lock makes the drop look again. */
function guardExpiring(call: WriteCall, { name }: Member): void {
  if (!call.transaction) return call.requireLock();
  throw new RotateError(
    'BUSY',
    `This write reaches "${name}", which is being dropped, and a transaction could commit too late for its export. Try again later, or without the transaction.`,
  );
}

/** Runs a statement on one collection. With no member, that is the live one, which does not exist yet. */
export async function apply(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member | undefined,
  statement: Statement,
  overrides?: Document,
): Promise<Outcome> {
  if (member?.role === 'archive' && member.expiring) guardExpiring(call, member);
  const command = {
    ...commandFor(call, layout, member, statement),
    let: call.options.let,
    ...overrides,
  };
  // The statement's own is the earlier, but says nothing of moves.
  const beforeMove = await call.deadline(layout);
  const deadline = statement.deadline ?? beforeMove;
  let outcome: Outcome | undefined;
  try {
    const { reply, writeConcernError } = await call.send(
      layout,
      command,
      statement.multi,
      deadline,
    );
    if (reply.writeErrors?.length) throw call.serverError(reply.writeErrors[0]);
    return (outcome = { ...outcomeOf(reply), writeConcernError });
  } finally {
    // The lock's own count makes stored results stale. A write that failed may have been applied.
    const isUnchanged = outcome && (statement.u ? outcome.modified : outcome.n) === 0;
    if (member?.role === 'archive' && !call.lock && !isUnchanged) {
      const forget = (): Promise<void> => forgetPartials(call.source.layouts.db, member);
      if (call.transaction) afterCommit(call.transaction, member.id, forget);
      else await forget().catch(() => {});
    }
  }
}
