import {
  type ClientSession,
  type ClusterTime,
  type CollectionInfo,
  type Db,
  type Document,
  type RunCommandOptions,
} from 'mongodb';
import { sessionAt } from '../../mongo/batch-cursor.js';
import { ownDatabase, PLAIN_BSON } from '../../mongo/database.js';
import { driverOf } from '../../mongo/driver.js';
import { isStrict } from '../../mongo/server.js';
import {
  lostSnapshot,
  snapshotOf,
  withoutTimeout,
  type SessionSnapshot,
} from '../../mongo/transactions.js';
import { collationOf } from '../../series/definition.js';
import { TRUSTED_FENCE } from '../../series/fence.js';
import { MOVE_NOTICE_MS } from '../../series/leases.js';
import { toMembers, type Member } from '../../series/members.js';
import { WRITE_WINDOW_MS } from '../../series/moves/notice.js';
import type { SeriesShape } from '../../series/series.js';
import { checkedState, STATE, type SeriesState, type Settings } from '../../series/state.js';
import { liveIn, type Layout } from '../plan/layout.js';
import { shapeFor, type SeriesOptions } from './shape.js';
import { sharedCheck } from './shared-check.js';
import { SnapshotJudge, type StateSnapshot } from './snapshot.js';
import { VisibleNames, type Replica } from './replica.js';

export type { StateSnapshot };

/** A layout, with all that it takes to check later that it still holds. */
export interface LoadedLayout extends Layout, StateSnapshot {
  /** Where it was read, unless that was the primary's latest data. */
  replica?: Replica;
  /** The caller's snapshot that it is right for. */
  snapshot?: SessionSnapshot;
  /** No move leaves a document in two collections, even for a moment. */
  movesAtomically: boolean;
  /** Concurrent queries share them. */
  checks: {
    /** Notices a collection that has been added, or a fence that has been removed, by anyone. */
    hasNothingNew(): Promise<boolean>;
    /** Cheaper, and enough for a query that has read every member. */
    hasSameNames(): Promise<boolean>;
    /** On the primary. */
    readState(): Promise<StateSnapshot>;
  };
}

// A mover waits MOVE_NOTICE_MS after it takes its lock, so a state with no such lock is good for
// nearly as long. The margin is there as two machines' clocks never run at quite the same rate.
const QUIET_MS = (MOVE_NOTICE_MS * 2) / 3;
const STATE_FIELDS = {
  format: 1,
  settings: 1,
  version: 1,
  edits: 1,
  rekeys: 1,
  claims: 1,
  live: 1,
  inherits: 1,
  changedAt: 1,
  'batch.to': 1,
  now: '$$NOW',
};

function optionsFor(db: Db, replica?: Replica): RunCommandOptions {
  // A secondary's answer would be late; it is taken only when there is no primary.
  const { primaryPreferred } = driverOf(db).ReadPreference;
  return { ...PLAIN_BSON, readPreference: replica?.readPreference ?? primaryPreferred };
}

function signature(listing: CollectionInfo[]): string {
  return listing
    .map(
      ({ name, info, options }) =>
        `${name} ${info?.uuid?.toString('hex')} ${options?.validator?.$comment}`,
    )
    .sort()
    .join();
}

/** Any afterClusterTime also makes a read wait for a transaction that only some shards have committed. */
export function readConcernAt({ clusterTime }: ClusterTime, atSnapshot: boolean): Document {
  return atSnapshot
    ? { level: 'snapshot', atClusterTime: clusterTime }
    : { afterClusterTime: clusterTime };
}

/** Finds out a series' layout, and whether one that it found earlier still holds. */
export class LayoutSource {
  readonly db: Db;
  /** The last layout that was loaded from the primary's latest data. */
  latest?: LoadedLayout;
  readonly #visibleNames: VisibleNames;
  readonly #judge: SnapshotJudge;
  readonly #atSnapshots = new WeakMap<SessionSnapshot, Promise<LoadedLayout>>();
  readonly #loadLatest = sharedCheck(
    async () => (this.latest = await this.#loadAfter(await this.readState())),
  );
  #noCopies = { version: -1, until: 0 };
  #hello?: Document;
  #quiet = { version: -1, until: 0 };
  #shape?: { settings: string; shape: SeriesShape };

  constructor(
    db: Db,
    readonly name: string,
    private readonly options: SeriesOptions,
  ) {
    this.db = ownDatabase(db);
    this.#visibleNames = new VisibleNames(this.db, name);
    this.#judge = new SnapshotJudge(this);
  }

  /** Reads the state as it is now, which is after `time`; or else as it was at `time`. */
  async readState(
    time?: ClusterTime,
    atSnapshot = false,
    replica?: Replica,
  ): Promise<StateSnapshot> {
    const asked = performance.now();
    const readConcern = { level: replica?.level, ...(time && readConcernAt(time, atSnapshot)) };
    const find = { ...this.#findState, readConcern: (time ?? replica?.level) && readConcern };
    const session = sessionAt(this.db, time);
    const { cursor, operationTime } = await this.db
      .command(find, { ...optionsFor(this.db, replica), session })
      .finally(() => session.endSession());
    const found = this.#toSnapshot(cursor.firstBatch[0], replica);
    // A replica that catches up replays a move with no notice, so it is never quiet. Its session has
    // heard of later times than that of its data.
    const own = replica && { ...session.clusterTime!, clusterTime: operationTime };
    if (!replica && !atSnapshot && !found.isMoving)
      this.#quiet = { version: found.version, until: asked + QUIET_MS };
    const hasNotice = found.state.claims?.some(({ kind }) => kind === 'recorded');
    if (!replica && !atSnapshot && !found.unsettled && !hasNotice)
      this.#noCopies = { version: found.version, until: asked + WRITE_WINDOW_MS };
    return { ...found, time: own ?? session.clusterTime };
  }

  /** Whether it is known, without asking, that no document has moved since `layout` was loaded. */
  isQuiet(layout: LoadedLayout): boolean {
    return (
      !layout.replica &&
      layout.version === this.#quiet.version &&
      performance.now() < this.#quiet.until
    );
  }

  /** The state is read first: any move that the listing misses then shows as a later version. */
  async load(replica?: Replica): Promise<LoadedLayout> {
    if (!replica) return this.#loadLatest();
    return this.#loadAfter(await this.readState(undefined, false, replica), replica);
  }

  /** The layout that is right for the session's transaction. If none is, the error has it start over. */
  inTransaction(session: ClientSession): Promise<LoadedLayout> {
    return this.at(snapshotOf(session)!);
  }

  /** Worked out once for each snapshot. */
  at(snapshot: SessionSnapshot): Promise<LoadedLayout> {
    let loading = this.#atSnapshots.get(snapshot);
    if (!loading) {
      this.#atSnapshots.set(snapshot, (loading = this.#loadAt(snapshot)));
      loading.catch(() => this.#atSnapshots.delete(snapshot));
    }
    return loading;
  }

  /** For a layout at a snapshot: whether shards that took theirs later may have seen a move. */
  async hasMoved(layout: LoadedLayout): Promise<boolean> {
    const { isSharded, snapshot, version } = layout;
    if (!isSharded || snapshot!.spansShards || this.isQuiet(layout)) return false;
    return (await this.readState(snapshot!.session.clusterTime)).version !== version;
  }

  async #loadAt(snapshot: SessionSnapshot): Promise<LoadedLayout> {
    const { session, isTransaction } = snapshot;
    const options = { ...PLAIN_BSON, readPreference: 'primary', session } as const;
    let isFirst = false;
    const { cursor } = await snapshot.inTurn(() => {
      isFirst = snapshot.isStarting;
      return withoutTimeout(this.db).command(this.#findState, options);
    });
    const layout = await this.#loadAfter(this.#toSnapshot(cursor.firstBatch[0]));
    if (!(await this.#judge.holds(layout, snapshot, isFirst)))
      throw lostSnapshot(this.db, snapshot, new Error('documents have moved'));
    // No listing shows a live collection that the transaction itself creates, so it goes by name.
    if (isTransaction && !liveIn(layout))
      layout.members.push({ name: this.name, role: 'live', options: {} } as Member);
    const isBefore8 = (await this.#describeServer()).maxWireVersion < 25;
    const refusesJoins = isTransaction && layout.isSharded && isBefore8;
    return { ...layout, snapshot, inTransaction: isTransaction, refusesJoins };
  }

  get #findState(): Document {
    return { find: STATE, filter: { _id: this.name }, projection: STATE_FIELDS, singleBatch: true };
  }

  #toSnapshot(stored?: SeriesState & { now: Date }, replica?: Replica): StateSnapshot {
    const state = checkedState(this.name, stored);
    const { claims = [], version = 0, changedAt } = state;
    const unsettled =
      Boolean(state.batch) ||
      claims.some(
        ({ kind, until }) => kind === 'publish' && until > (replica?.asOf ?? stored!.now),
      );
    const isMoving = unsettled || claims.some(({ kind }) => kind === 'move' || kind === 'publish');
    const stillForMs = isMoving ? 0 : changedAt ? +stored!.now - +changedAt : Infinity;
    return { state, version, unsettled, isMoving, stillForMs };
  }

  async #loadAfter(snapshot: StateSnapshot, replica?: Replica): Promise<LoadedLayout> {
    const hello = await this.#describeServer();
    const { settings, inherits, live: recorded } = snapshot.state;
    const shape = this.#shapeFor(settings);
    const listing = await this.#listAll(shape, snapshot.version, replica);
    const { all, live, archives } = toMembers(shape, listing);
    const fenced = archives.filter(({ fence }) => fence);
    const fencedNames = new Set(fenced.map(({ name }) => name));
    const known = { ...TRUSTED_FENCE, 'info.uuid': { $in: fenced.map(({ uuid }) => uuid) } };
    const { filter } = shape.naming;
    const unfenced = listing.filter(({ name }) => !fencedNames.has(name));
    const names = listing.map(({ name }) => ({ name }));
    // A live collection that a writer made in mid-swap has yet to get its collation.
    const model =
      archives.find(({ name }) => name === inherits && !live?.options.collation) ??
      live ??
      archives.at(-1);
    return {
      ...snapshot,
      shape,
      isSharded: hello.msg === 'isdbgrid',
      isStrict: isStrict(this.db),
      replica,
      members: all,
      collation: collationOf(model?.options ?? {}),
      appendOnly: this.options.appendOnly ?? settings?.appendOnly ?? false,
      livePeriod: recorded && shape.calendar.parse(recorded.period),
      movesAtomically:
        'setName' in hello && !snapshot.unsettled && !all.some(({ options }) => options.capped),
      checks: {
        hasNothingNew: this.#listingCheck({ filter: { $nor: [known], ...filter } }, unfenced),
        hasSameNames: this.#listingCheck({ filter, nameOnly: true }, names),
        readState: sharedCheck(() => this.readState(snapshot.time)),
      },
    };
  }

  /** For when something that a layout carries has changed. */
  forget(): void {
    this.latest = undefined;
  }

  /** As last seen, for choices that affect only how fast an answer comes. */
  async shape(): Promise<SeriesShape> {
    return this.#shape?.shape ?? this.#shapeFor((await this.readState()).state.settings);
  }

  async isReplicaSet(): Promise<boolean> {
    return 'setName' in (await this.#describeServer());
  }

  /** Whether it is known, without asking, that no recorded move begins in the next `aheadMs`. */
  hasNoCopies(layout: LoadedLayout, aheadMs = 0): boolean {
    const { version, until } = this.#noCopies;
    return (
      layout.movesAtomically || (layout.version === version && performance.now() + aheadMs < until)
    );
  }

  #listingCheck(fields: Document, listing: CollectionInfo[]): () => Promise<boolean> {
    const expected = signature(listing);
    return sharedCheck(async () => {
      // Cheaper than a cursor. A listing too long for one reply only counts as a change.
      const command = { listCollections: 1, ...fields };
      const { cursor } = await this.db.command(command, optionsFor(this.db));
      return signature(cursor.firstBatch) === expected;
    });
  }

  /** Whether these members still have their names, for commands that cannot carry a UUID. */
  async stillNamed(members: Member[], { shape, version, replica }: LoadedLayout): Promise<boolean> {
    const listing = replica
      ? await this.#listAll(shape, version, replica)
      : await this.#list({ name: { $in: members.map(({ name }) => name) } });
    const ids = new Map(listing.map(({ name, info }) => [name, info?.uuid?.toString('hex')]));
    return members.every(({ name, id }) => !id || ids.get(name) === id);
  }

  async #describeServer(): Promise<Document> {
    return (this.#hello ??= await this.db.command({ hello: 1 }, optionsFor(this.db)));
  }

  async #listAll(
    { naming }: SeriesShape,
    version: number,
    replica?: Replica,
  ): Promise<CollectionInfo[]> {
    const listing = await this.#list(naming.filter, replica);
    return replica ? this.#visibleNames.of(listing, replica, version) : listing;
  }

  #list(filter: Document, replica?: Replica): Promise<CollectionInfo[]> {
    return this.db
      .runCursorCommand({ listCollections: 1, filter }, optionsFor(this.db, replica))
      .toArray() as Promise<CollectionInfo[]>;
  }

  /** Kept between loads, as a calendar remembers the periods that it has worked out. */
  #shapeFor(recorded?: Settings): SeriesShape {
    const settings = JSON.stringify(recorded) ?? '';
    if (this.#shape?.settings !== settings)
      this.#shape = { settings, shape: shapeFor(this.name, this.options, recorded) };
    return this.#shape.shape;
  }
}
