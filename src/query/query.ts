import {
  MongoServerError,
  ReadConcern,
  ReadPreference,
  type Db,
  type Document,
  type RunCursorCommandOptions,
} from 'mongodb';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { halfMovedError } from '../catalog/claims.js';
import { hasCode, isOutage, SERVER_CODES } from '../catalog/server-errors.js';
import { unsupportedServer } from '../catalog/server.js';
import { messageOf, RotateError } from '../errors.js';
import { sameMembers, type LayoutSource } from './layout.js';
import { BSON_OPTIONS, unsupported, wholeNumber, type ReadOptions } from './options.js';
import { Read, StaleLayout } from './read.js';
import { simplified, targetsOf, type Target } from './targets.js';

/** A query gives up when it has had this many tries and this much time without getting further. */
const LEAST_TRIES = 6;
const PATIENCE_MS = 5000;
const OUTAGE_TRIES = 2;

/** How many collections are asked at once. */
export const WIDTH = 8;

export type Batches<T = Document> = AsyncGenerator<T[], void>;

/** Whether reading again from a fresh layout may cure it. */
function isStale(error: unknown): boolean {
  return (
    error instanceof StaleLayout ||
    hasCode(
      error,
      'CollectionUUIDMismatch',
      'QueryPlanKilled',
      'NamespaceNotFound',
      'CursorNotFound',
      'SnapshotUnavailable',
      'SnapshotTooOld',
      'StaleConfig',
    )
  );
}

export function cannotResume(series: string, advice: string): RotateError {
  return new RotateError(
    'LAYOUT_CHANGED',
    `The collections of "${series}" changed while a cursor was part way through, and it cannot carry on. Run it again; ${advice}.`,
  );
}

/** One call by the user: its options, its time limit, and its tries on changing layouts. */
export class Query {
  readonly driverOptions: RunCursorCommandOptions & { signal?: AbortSignal };
  readonly readConcern?: string;
  /** Turned off by commands that a cluster cannot run at a snapshot. */
  allowsSnapshot = true;
  readonly #readsLatest: boolean;
  readonly #deadline?: AbortController;
  #spentMs = 0;
  #workingSince = 0;

  constructor(
    readonly db: Db,
    readonly source: LayoutSource,
    readonly options: ReadOptions,
  ) {
    const readPreference = ReadPreference.fromOptions(options) ?? db.readPreference;
    this.readConcern = (ReadConcern.fromOptions(options) ?? db.readConcern)?.level;
    if (this.readConcern && !['local', 'majority'].includes(this.readConcern)) {
      throw unsupported(`readConcern "${this.readConcern}"`, 'Use local or majority.');
    }
    this.#readsLatest = readPreference.mode === 'primary' && this.readConcern !== 'majority';
    if (options.maxTimeMS && wholeNumber('maxTimeMS', options.maxTimeMS, 0))
      this.#deadline = new AbortController();

    this.driverOptions = { ...db.bsonOptions, raw: false, fieldsAsRaw: undefined, readPreference };
    for (const name of BSON_OPTIONS)
      if (options[name] !== undefined) this.driverOptions[name] = options[name];
    if (options.signal ?? this.#deadline) {
      this.driverOptions.signal = AbortSignal.any(
        [options.signal ?? [], this.#deadline?.signal ?? []].flat(),
      );
      setMaxListeners(0, this.driverOptions.signal);
    }
  }

  get timeLeft(): number | undefined {
    if (!this.#deadline) return undefined;
    return Math.max(
      1,
      Math.ceil(this.options.maxTimeMS! - this.#spentMs - (performance.now() - this.#workingSince)),
    );
  }

  /** Counts `work` against maxTimeMS. As with the server's limit, the consumer's time is free. */
  async timed<T>(work: () => Promise<T>): Promise<T> {
    const { signal } = this.driverOptions;
    if (!signal) return work();
    signal.throwIfAborted();
    this.#workingSince = performance.now();
    const expire = (): void =>
      this.#deadline!.abort(
        new MongoServerError({
          message: 'operation exceeded time limit',
          code: SERVER_CODES.MaxTimeMSExpired,
          codeName: 'MaxTimeMSExpired',
        }),
      );
    const timer = this.#deadline && setTimeout(expire, this.timeLeft);
    let onAbort = (): void => {};
    const aborted = new Promise<never>((_, reject) => {
      signal.addEventListener('abort', (onAbort = () => reject(signal.reason as Error)));
    });
    try {
      return await Promise.race([aborted, work()]);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', onAbort);
      this.#spentMs += performance.now() - this.#workingSince;
    }
  }

  /** Runs `attempt` until it gets to its end. It must itself leave out what it has given before. */
  async *resuming<T>(attempt: (read: Read, tries: number) => Batches<T>): Batches<T> {
    let failures = 0;
    let failingSince = 0;
    let documentsMoved = false;
    for (let tries = 0; ; tries++) {
      let read: Read | undefined;
      try {
        read = await this.#begin(tries, documentsMoved);
        for await (const batch of attempt(read, tries)) {
          failures = 0;
          yield batch;
        }
        return;
      } catch (error) {
        this.driverOptions.signal?.throwIfAborted();
        if (
          hasCode(error, 'UnknownField', 'FailedToParse') &&
          messageOf(error).includes('collectionUUID')
        )
          throw unsupportedServer();
        if (failures++ === 0) failingSince = performance.now();
        if (!isStale(error) && !(isOutage(error) && failures < OUTAGE_TRIES)) throw error;
        documentsMoved ||= error instanceof StaleLayout && error.documentsMoved && tries > 0;
        if (failures >= LEAST_TRIES && performance.now() - failingSince > PATIENCE_MS)
          throw this.#givingUp(error);
      } finally {
        await read?.close();
      }
      if (failures > 2) await sleep(Math.min(failures * 2, 25));
    }
  }

  /** For an answer that is given out whole, and so can simply be worked out again. */
  async whole<T>(attempt: (read: Read, tries: number) => Promise<T>): Promise<T> {
    const answers = this.resuming(async function* (read, tries) {
      const answer = await attempt(read, tries);
      await read.confirm();
      yield [answer];
    });
    const { value } = await answers.next();
    await answers.return();
    return value![0]!;
  }

  /**
   * Asks each collection apart, several at once. A rotation renames collections but moves no
   * document, so the answers that are already in stay good through it.
   */
  perTarget<T>(
    filter: Document,
    ask: (read: Read, target: Target) => Promise<T>,
    prepare?: (read: Read, targets: Target[]) => Promise<void>,
  ): Promise<T[]> {
    let known = { version: -1, answers: new Map<string, T>() };
    return this.whole(async (read) => {
      const { layout } = read;
      if (known.version !== layout.version) known = { version: layout.version, answers: new Map() };
      const { answers } = known;
      const all = targetsOf(layout, filter);
      const targets = this.options.hint ? all : simplified(layout, all);
      // The live collection goes first, while it still has its name.
      const open = targets.filter(({ member }) => !answers.has(member.id)).reverse();
      if (prepare) await prepare(read, open);
      const answer = async (target: Target): Promise<unknown> =>
        answers.set(target.member.id, await ask(read, target));
      await (open.length > WIDTH ? pLimit(WIDTH).map(open, answer) : Promise.all(open.map(answer)));
      return targets.map(({ member }) => answers.get(member.id)!);
    });
  }

  /** For a command that reads none of the series' collections, after one that has. */
  detachedRead(): Read {
    return new Read(this, this.source.latest!);
  }

  async #begin(tries: number, documentsMoved: boolean): Promise<Read> {
    const { source } = this;
    const { latest } = source;
    if (tries === 0 && this.#readsLatest && latest && !latest.unsettled) {
      const read = new Read(this, latest);
      read.recheckLayout();
      return read;
    }
    const layout = await source.load();
    if (layout.unsettled) throw new StaleLayout(true);
    const isCapped = layout.members.some(({ options }) => options.capped);
    if (documentsMoved && layout.time && this.allowsSnapshot && !isCapped) {
      // A refile leaves no gap long enough for a slow query. Listings on either side of the
      // snapshot show which collections there were at it.
      const after = await source.load();
      const then = await source.glance(after.time, true);
      if (then.unsettled || !sameMembers(layout.members, after.members))
        throw new StaleLayout(true);
      return new Read(this, { ...after, ...then, time: after.time }, true);
    }
    if (this.#readsLatest) return new Read(this, layout);
    // A secondary must have caught up with the listing, not just with the state before it.
    return new Read(this, { ...layout, time: (await source.glance()).time });
  }

  #givingUp(cause: unknown): RotateError {
    const { name, latest } = this.source;
    if (latest?.unsettled) return halfMovedError(name);
    return new RotateError(
      'LAYOUT_CHANGED',
      `The collections of "${name}" kept changing during this query. Try again.`,
      { cause },
    );
  }
}
