import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { hasCode, isRenamed } from '../mongo/errors.js';
import { liveIn } from '../query/plan/layout.js';
import { both, targetsOf } from '../query/plan/targets.js';
import { StaleLayout } from '../query/run/attempt.js';
import { mapConcurrently } from '../query/run/concurrently.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Lease } from '../series/leases.js';
import type { Member } from '../series/members.js';
import { STATE } from '../series/state.js';
import { apply, NOTHING, type Outcome } from './apply.js';
import type { WriteCall } from './call.js';
import { readHolds, respectHolds } from './held.js';
import type { Statement } from './options.js';
import { newKeysOf, previewChanges, refuseDuplicates, refuseMoves, risksOf } from './preview.js';
import { insertByUpsert } from './upsert.js';

const ON_PRIMARY = { writeConcern: { w: 1 } };
const RENEWAL_MS = 1000;

export function partlyApplied(series: string, cause: unknown): RotateError {
  return new RotateError(
    'PARTIAL_WRITE',
    `The write to "${series}" was cut short, and has reached only some documents. Run it again if doing it twice does no harm.`,
    { cause },
  );
}

/** A failover may have rolled the lock back, and let a document move out of the write's way. */
export function confirmLock(series: string, lock: Lease): Promise<void> {
  return lock.renew().catch((cause: unknown) => Promise.reject(partlyApplied(series, cause)));
}

/** After a failure no more writes begin, and those under way end before the lock does. */
async function sideBySide(
  members: Member[],
  write: (member: Member) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  await mapConcurrently(members, async (member) => {
    if (failures.length === 0) await write(member).catch((error: unknown) => failures.push(error));
  });
  // A rename is tried again, which would repeat any other write that failed halfway.
  if (failures.length > 0) throw failures.find((error) => !isRenamed(error)) ?? failures[0];
}

/** One multi-document write, on every collection that could have a match. */
class MultiWrite {
  readonly #total: Outcome = { n: 0, modified: 0, reply: {} };
  readonly #done = new Set<string>();
  #election?: string;
  #renewedAt = performance.now();

  /** A replica set copies writes in order, so with `waitsAtEnd` one wait covers them all. Shards do not. */
  constructor(
    private readonly call: WriteCall,
    private readonly statement: Statement,
    private readonly waitsAtEnd: boolean,
  ) {}

  /** Carries on where an earlier try stopped. */
  async run(layout: LoadedLayout): Promise<Outcome> {
    const { call, statement } = this;
    const holds = statement.u ? undefined : await readHolds(call, layout);
    const q = holds ? await respectHolds(call, layout, holds, statement) : statement.q;
    const members = targetsOf(layout, statement.q)
      .map(({ member }) => member)
      .filter(({ id }) => !this.#done.has(id))
      .reverse();
    for (const member of members) await this.#preview(layout, member, false);
    const writeTo = async (member: Member): Promise<void> => {
      await this.#preview(layout, member, true);
      const isExpiring = member.role === 'archive' && member.expiring;
      // A transaction may not write there, which matters only if there is a match.
      if (isExpiring && call.transaction && !(await this.#hasMatch(layout, member))) return;
      await this.#write(layout, member, { ...statement, q, upsert: false });
    };
    // A session takes one command at a time, and a look for keys must see those that came before.
    const risks = members[0] && (await risksOf(call, layout, members[0], statement));
    if (call.session || risks?.indexes.length) for (const member of members) await writeTo(member);
    else await sideBySide(members, writeTo);
    if (members.length === 0)
      await this.#write(layout, liveIn(layout), {
        ...statement,
        q: both(q, NOTHING),
        upsert: false,
      });
    await this.#renew();
    if (call.transaction && (await call.source.layouts.hasMoved(layout))) throw new StaleLayout();
    if (this.#total.n > 0 || !statement.upsert) return this.#total;
    const upserted = await insertByUpsert(call, layout, statement, () =>
      call.findOne({ filter: q }, statement),
    );
    if (upserted) return upserted;
    this.#done.clear();
    return this.run(layout);
  }

  /** A write that changes nothing waits for all that came before it. */
  async waitForConcern(layout: LoadedLayout): Promise<void> {
    const nothing = { delete: STATE, deletes: [{ q: NOTHING, limit: 0 }] };
    const { reply, writeConcernError } = await this.call.send(layout, nothing, true);
    this.#checkElection(reply);
    if (writeConcernError) throw writeConcernError;
  }

  async #write(
    layout: LoadedLayout,
    member: Member | undefined,
    statement: Statement,
  ): Promise<void> {
    const { call } = this;
    await this.#renew();
    const outcome = await apply(
      call,
      layout,
      member,
      statement,
      this.waitsAtEnd ? ON_PRIMARY : {},
    ).catch((error: unknown) => {
      // This tool's own renames wait for the lock, so this one is another script's.
      const isCutShort = statement.u && !call.transaction && hasCode(error, 'QueryPlanKilled');
      throw isCutShort ? partlyApplied(layout.shape.name, error) : error;
    });
    this.#checkElection(outcome.reply);
    this.#total.n += outcome.n;
    this.#total.modified += outcome.modified;
    this.#total.writeConcernError ??= outcome.writeConcernError;
    if (member) this.#done.add(member.id);
  }

  /**
   * Before anything is written, it refuses a time that does not fit, and asks for the lock that new
   * keys need. Those are looked for just before each collection's turn, when the earlier ones have theirs.
   */
  async #preview(layout: LoadedLayout, member: Member, isItsTurn: boolean): Promise<void> {
    const { call, statement } = this;
    const risks = await risksOf(call, layout, member, statement);
    if (!risks || (isItsTurn ? risks.indexes.length === 0 : member.role === 'live')) return;
    for await (const changes of previewChanges(call, layout, member, statement, risks)) {
      if (risks.time && !isItsTurn) refuseMoves(layout, member, changes);
      const newKeys = await newKeysOf(call, risks.indexes, changes);
      if (isItsTurn) await refuseDuplicates(call, statement, newKeys);
      else if (newKeys.length > 0 && this.#done.size === 0) call.requireLockForKeys(member);
    }
  }

  async #hasMatch({ shape }: LoadedLayout, member: Member & { role: 'archive' }): Promise<boolean> {
    const filter = both(this.statement.q, member.fence ? shape.time.inside(member.fence) : {});
    return Boolean(await this.call.findOne({ filter }, this.statement));
  }

  /** A new primary may lack the earlier writes. */
  #checkElection({ electionId }: Document): void {
    if (this.waitsAtEnd && (this.#election ??= String(electionId)) !== String(electionId))
      throw partlyApplied(this.call.source.layouts.name, new Error('The primary changed'));
  }

  async #renew(): Promise<void> {
    const { lock, source } = this.call;
    if (!lock || performance.now() - this.#renewedAt < RENEWAL_MS) return;
    this.#renewedAt = performance.now();
    await confirmLock(source.layouts.name, lock);
  }
}

/** Applies a statement to all its matches. The lock, or a transaction's snapshot, keeps each in its place. */
export async function writeMany(call: WriteCall, statement: Statement): Promise<Outcome> {
  const waitsAtEnd =
    !call.transaction && call.writeConcern?.w !== 1 && (await call.source.layouts.isReplicaSet());
  const write = new MultiWrite(call, statement, waitsAtEnd);
  let last: LoadedLayout;
  const run = (): Promise<Outcome> => call.retrying((layout) => write.run((last = layout)));
  const outcome = await (call.transaction ? run() : call.locked(run));
  if (waitsAtEnd) await write.waitForConcern(last!);
  return outcome;
}
