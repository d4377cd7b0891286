import type { ClientSession, ClusterTime, Db } from 'mongodb';
import type { SessionSnapshot } from '../../mongo/transactions.js';
import type { SeriesState } from '../../series/state.js';
import { describeMembers, type Layout } from '../plan/layout.js';

/** A series' state, as read at one moment. */
export interface StateSnapshot {
  state: SeriesState;
  version: number;
  /** Some document may be in two collections, or a restore half published. */
  unsettled: boolean;
  /** A process holds a lock under which it moves documents, or renames or drops an archive. */
  isMoving: boolean;
  /** The time since the layout last changed. */
  stillForMs: number;
  /** Absent on a standalone server. */
  time?: ClusterTime;
}

/**
 * A listing cannot be had at a snapshot, so it is taken afterwards. This decides whether it also
 * holds for the snapshot. A swap in between moves no document, and at worst fails a read by its UUID.
 */
export class SnapshotJudge {
  /** The latest listing, and the version just after it was first seen. */
  #known?: { members: string; version: number };
  /** The version that each session's last transaction saw, and which that was. */
  readonly #seen = new WeakMap<ClientSession, { snapshot: SessionSnapshot; version: number }>();

  constructor(private readonly source: { db: Db; readState(): Promise<StateSnapshot> }) {}

  /** `layout` has the state at the snapshot. `isFirst` if reading that began the transaction. */
  async holds(
    layout: Layout & StateSnapshot,
    snapshot: SessionSnapshot,
    isFirst: boolean,
  ): Promise<boolean> {
    const members = describeMembers(layout);
    let known = this.#known;
    if (known?.members !== members)
      known = this.#known = { members, version: (await this.source.readState()).version };
    // An archive is renamed after the version is raised. With no UUID, it would just look empty.
    const mayRename = layout.isStrict && layout.isMoving;
    // Either it was the same before the snapshot, or nothing has moved since.
    const fits = known.version < layout.version || (known.version === layout.version && !mayRename);
    return (await this.#shardsAgree(layout, snapshot, isFirst)) && fits && !layout.unsettled;
  }

  /** A shard that the transaction reached earlier may have its snapshot from before a move. */
  async #shardsAgree(
    { isSharded, version, stillForMs }: Layout & StateSnapshot,
    snapshot: SessionSnapshot,
    isFirst: boolean,
  ): Promise<boolean> {
    if (!isSharded || snapshot.spansShards) return true;
    const earlier = this.#seen.get(snapshot.session);
    this.#seen.set(snapshot.session, { snapshot, version });
    const isAsBefore = earlier?.version === version && earlier.snapshot !== snapshot;
    if (isFirst || version === 0 || isAsBefore) return true;
    return snapshot.isYoungerThan(this.source.db, stillForMs);
  }
}
