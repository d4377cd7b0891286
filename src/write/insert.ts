import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { commandSized } from '../mongo/bulk.js';
import { isRenamed } from '../mongo/errors.js';
import { RawValue } from '../mongo/raw.js';
import { liveIn } from '../query/plan/layout.js';
import { StaleLayout } from '../query/run/attempt.js';
import type { LoadedLayout } from '../query/run/layout.js';
import { apply } from './apply.js';
import type { Reply, WriteCall } from './call.js';
import { findDuplicates } from './duplicates.js';
import { lookUpsFor, type LookUp } from './look-ups.js';
import type { NewDocument } from './new-document.js';
import type { Clearance } from './source.js';

/** Takes each document as soon as its fate is known. `error` is the server's description. */
export type Settle = (document: NewDocument, error?: Document) => void;

/** A rotation may have come in between. */
function removeInserted(call: WriteCall, ids: unknown[]): Promise<void> {
  return call.retrying(async (layout) => {
    for (const member of layout.members)
      await apply(call, layout, member, { q: { _id: { $in: ids } }, multi: true });
  });
}

/** One try at inserting some documents, on one layout. */
class InsertAttempt {
  readonly #errors = new Map<NewDocument, Document>();
  #stored = new Set<NewDocument>();

  constructor(
    private readonly call: WriteCall,
    private readonly layout: LoadedLayout,
    private readonly ordered: boolean,
  ) {}

  /** Returns the documents that met a rotation, and so have yet to be inserted. */
  async run(batch: NewDocument[], settle: Settle): Promise<NewDocument[]> {
    const { call, layout, ordered } = this;
    const live = liveIn(layout);
    await call.requireUniqueIndexes(layout);
    const rules = await call.source.keyRules(layout);
    const lookUps = await lookUpsFor(call, layout, rules, batch);
    if ((live ?? layout.state.live) && lookUps.length > 0 && !call.uuidOf(live)) call.requireLock();

    // No update changes an `_id`, so that look stays good.
    const keys = lookUps.filter(([index]) => index !== rules.idIndex);
    const look = (): Promise<void> => this.#look(lookUps);
    const clearance =
      keys.length > 0 ? await call.lookForKeys(layout, undefined, look) : void (await look());
    const writeConcernError = await this.#send(this.#allowed(batch), batch.length === 1);
    // An insert can carry no deadline, so one that may have missed it is checked afterwards.
    if (clearance && performance.now() > clearance.expiresAt)
      await this.#checkLate(keys, clearance);

    const left: NewDocument[] = [];
    for (const one of batch) {
      const error = this.#errors.get(one);
      if (this.#stored.has(one)) settle(one);
      else if (!error || (ordered && left.length > 0)) left.push(one);
      else settle(one, error);
      if (error && left.length === 0 && (ordered || call.transaction)) break;
    }
    if (writeConcernError) throw writeConcernError;
    return left;
  }

  /** Those with no error, and in an ordered insert none before them. */
  #allowed(some: NewDocument[]): NewDocument[] {
    const end = this.ordered ? some.findIndex((one) => this.#errors.has(one)) : -1;
    return end < 0 ? some.filter((one) => !this.#errors.has(one)) : some.slice(0, end);
  }

  async #look(lookUps: LookUp[], exceptIds?: unknown[]): Promise<void> {
    for (const [index, some] of lookUps) {
      const open = some.filter((one) => !this.#errors.has(one));
      const found = await findDuplicates(
        this.call,
        index,
        open.map(({ fields }) => fields),
        exceptIds,
      );
      for (const one of open)
        if (found.has(one.fields)) this.#errors.set(one, found.get(one.fields)!);
    }
  }

  async #send(sent: NewDocument[], isSingle: boolean): Promise<Error | undefined> {
    const { call, layout, ordered } = this;
    const insert = {
      insert: layout.shape.name,
      collectionUUID: call.isAcknowledged ? call.uuidOf(liveIn(layout)) : undefined,
      // Command monitoring shows a single document as it would the driver's.
      documents: sent.map(({ document, bytes }) => (isSingle ? document : new RawValue(bytes))),
      ordered,
    };
    const { reply, writeConcernError }: Reply =
      sent.length > 0 ? await call.send(layout, insert) : { reply: { n: 0 } };
    if (this.#errors.size > 0 && !reply.writeErrors) await call.abortTransaction();
    const failures = new Map(
      ((reply.writeErrors ?? []) as Document[]).map((error) => [sent[Number(error.index)]!, error]),
    );
    const count = call.isAcknowledged ? Number(reply.n) : Infinity;
    this.#stored = new Set(sent.filter((one) => !failures.has(one)).slice(0, count));
    for (const [one, error] of failures) if (!isRenamed(error)) this.#errors.set(one, error);
    return writeConcernError;
  }

  /** The documents are stored by now, so a failure must not look like one that can be tried again. */
  async #checkLate(lookUps: LookUp[], { rekeys }: Clearance): Promise<void> {
    const { call } = this;
    try {
      if ((await call.source.clearance()).rekeys > rekeys)
        await call.locked(() => this.#lookAgain(lookUps));
    } catch (cause) {
      const message =
        'This insert was made, but may have raced an update for a unique key. Two documents may now have that key.';
      throw new RotateError('PARTIAL_WRITE', message, { cause });
    }
  }

  /** Takes back what has lost a race with an update. Without its `_id`, a document cannot be. */
  async #lookAgain(lookUps: LookUp[]): Promise<void> {
    const stored = [...this.#stored];
    if (stored.some(({ storedId }) => storedId === undefined)) return;
    const own = lookUps.map(([index, some]): LookUp => [
      index,
      some.filter((one) => this.#stored.has(one)),
    ]);
    await this.#look(
      own,
      stored.map(({ storedId }) => storedId),
    );
    this.#stored = new Set(this.#allowed(stored));
    const lost = stored.filter((one) => !this.#stored.has(one));
    if (lost.length > 0)
      await removeInserted(
        this.call,
        lost.map(({ storedId }) => storedId),
      );
  }
}

/** Inserts into the live collection, unless a document's key is taken in any period. */
export async function insertAll(
  call: WriteCall,
  documents: NewDocument[],
  ordered: boolean,
  settle: Settle,
): Promise<void> {
  let hasStopped = false;
  for (let batch of commandSized(documents, ({ bytes }) => bytes.length)) {
    await call.retrying(async (layout) => {
      batch = await new InsertAttempt(call, layout, ordered).run(batch, (one, error) => {
        hasStopped ||= Boolean(error) && (ordered || Boolean(call.transaction));
        settle(one, error);
      });
      if (batch.length > 0) throw new StaleLayout();
    });
    if (hasStopped) return;
  }
}
