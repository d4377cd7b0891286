import type { Collection, Db, Document, UUID } from 'mongodb';
import pLimit from 'p-limit';
import type { Index } from '../mongo/indexes.js';
import { serverTime } from '../mongo/server.js';
import { liveIn } from '../query/plan/layout.js';
import type { LayoutSource, LoadedLayout } from '../query/run/layout.js';
import { sharedCheck } from '../query/run/shared-check.js';
import { Recent } from '../recent.js';
import { createIndexes } from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import { WRITE_WINDOW_MS } from '../series/moves/notice.js';
import { readRepairedState } from '../series/state-backup.js';
import { readKeyRules, type KeyRules } from './key-rules.js';

/** How long it may take to notice a unique index that was made by other means. */
const INDEXES_MS = 10_000;

/** What a recent look at the state allows a write that has no lock. */
export interface Clearance {
  /** By the server's clock, until when it may begin. */
  deadline: Date;
  /** The same moment at the earliest, by `performance.now()`. */
  expiresAt: number;
  isMoving: boolean;
  isRekeying: boolean;
  rekeys: number;
}

/** What one helper's writes share, so that most of them send nothing but the write itself. */
export class WriteSource {
  /** Writes that have lost a race take turns here, or they would all lose again. */
  readonly turns: { <T>(work: () => Promise<T>): Promise<T>; readonly activeCount: number } =
    pLimit(1);
  /** For the holds. Deletes that run at once share a read. */
  readonly repairedState = sharedCheck(() => readRepairedState(this.layouts));
  readonly #rules = new WeakMap<LoadedLayout, Recent<KeyRules>>();
  readonly #underLock = new WeakMap<Lease, Promise<LoadedLayout>>();
  readonly #clearance = new Recent<Clearance>(WRITE_WINDOW_MS / 3);
  #build?: { id: string; latest: Recent<void> };

  /** `live` has the caller's defaults: the write concern, and how values are serialized. */
  constructor(
    readonly db: Db,
    readonly live: Collection<Document>,
    readonly layouts: LayoutSource,
  ) {}

  /** It may be out of date. A write then fails by its UUID or misses, and a miss is confirmed. */
  async layout(): Promise<LoadedLayout> {
    const { latest } = this.layouts;
    if (latest && liveIn(latest)) return latest;
    return this.layouts.load();
  }

  layoutUnder(lock: Lease): Promise<LoadedLayout> {
    if (!this.#underLock.has(lock)) this.#underLock.set(lock, this.layouts.load());
    return this.#underLock.get(lock)!;
  }

  keyRules(layout: LoadedLayout): Promise<KeyRules> {
    if (!this.#rules.has(layout)) this.#rules.set(layout, new Recent(INDEXES_MS));
    return this.#rules.get(layout)!.get(() => readKeyRules(this.layouts.db, layout));
  }

  /** A build that is under way already is waited for. One that fails is left to the next pass, or try. */
  buildLacking(uuid: UUID | undefined, indexes: Index[]): Promise<void> {
    const { db, name } = this.layouts;
    const build = (): Promise<void> => createIndexes(db, { name, uuid }, indexes).catch(() => {});
    const id = String(uuid);
    if (this.#build?.id !== id) this.#build = { id, latest: new Recent(INDEXES_MS) };
    return this.#build.latest.get(build);
  }

  clearance(): Promise<Clearance> {
    return this.#clearance.get(async () => {
      const expiresAt = performance.now() + WRITE_WINDOW_MS;
      let { state, unsettled } = await this.layouts.readState();
      let now = (state as { now?: Date }).now?.getTime();
      if (now === undefined) {
        // With no state there is no time. The clock is then read first, so that the state is as late.
        now = await serverTime(this.layouts.db);
        ({ state, unsettled } = await this.layouts.readState());
      }
      const kinds = state.claims?.filter(({ until }) => +until > now).map(({ kind }) => kind) ?? [];
      return {
        deadline: new Date(now + WRITE_WINDOW_MS),
        expiresAt,
        isMoving: unsettled || kinds.includes('recorded'),
        isRekeying: kinds.includes('rekey'),
        rekeys: state.rekeys ?? 0,
      };
    });
  }
}
