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

/** The fields that a statement has in every kind of command. */
function sharedFields(
  layout: LoadedLayout,
  member: Member | undefined,
  statement: Statement,
): Document {
  const { u, upsert, arrayFilters } = statement;
  const order = sortOrder(statement.sort);
  return {
    ...matchOptions(layout, member, statement),
    sort: order.size > 0 ? order : undefined,
    ...(u && { upsert: upsert || undefined, arrayFilters }),
  };
}

/** The statements are all updates, or all deletes. One that returns its document is alone. */
export function writeCommand(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member | undefined,
  statements: Statement[],
): Document {
  const name = member?.name ?? layout.shape.name;
  const first = statements[0]!;
  if (first.returning)
    return {
      findAndModify: name,
      query: first.q,
      ...(first.u ? { update: first.u } : { remove: true }),
      ...first.returning,
      ...sharedFields(layout, member, first),
      let: call.options.let,
    };
  const all = statements.map((statement) => {
    const { q, u, multi } = statement;
    const own = u ? { u, multi } : { limit: multi ? 0 : 1 };
    return defined({ q, ...own, ...sharedFields(layout, member, statement) });
  });
  return {
    ...(first.u ? { update: name, updates: all } : { delete: name, deletes: all }),
    collectionUUID: call.uuidOf(member),
    let: call.options.let,
  };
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
  const command = { ...writeCommand(call, layout, member, [statement]), ...overrides };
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
