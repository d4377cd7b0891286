import type { ClusterTime, CollectionInfo, Db, Document, RunCommandOptions } from 'mongodb';
import { Naming } from '../../model/naming.js';
import { Calendar, type Unit } from '../../model/period.js';
import { sessionAt } from '../../mongo/batch-cursor.js';
import { ownDatabase, PLAIN_BSON } from '../../mongo/database.js';
import { driverOf } from '../../mongo/driver.js';
import { collationOf } from '../../series/definition.js';
import { TRUSTED_FENCE } from '../../series/fence.js';
import { MOVE_NOTICE_MS } from '../../series/leases.js';
import { toMembers, type Member } from '../../series/members.js';
import { seriesShape, type SeriesShape } from '../../series/series.js';
import { checkedState, STATE, type SeriesState, type Settings } from '../../series/state.js';
import type { Layout } from '../plan/layout.js';
import { VisibleNames, type Replica } from './replica.js';

/** Each defaults to what the daemon recorded, and then to the configuration's default. */
export interface SeriesOptions {
  timeField?: string;
  period?: Unit;
  timezone?: string;
  appendOnly?: boolean;
}

/** A series' state, as read at one moment. */
export interface StateSnapshot {
  state: SeriesState;
  version: number;
  /** Some document may be in two collections, or a restore half published. */
  unsettled: boolean;
  /** Absent on a standalone server. */
  time?: ClusterTime;
}

/** A layout, with all that it takes to check later that it still holds. */
export interface LoadedLayout extends Layout, StateSnapshot {
  /** Where it was read, unless that was the primary's latest data. */
  replica?: Replica;
  /** Lists whatever is not a fenced archive known here. `unfenced` is what that should give. */
  recheck: Document;
  unfenced: string;
}

// A mover waits MOVE_NOTICE_MS after it takes its lock, so a state with no such lock is good for
// nearly as long. The margin is there as two machines' clocks never run at quite the same rate.
const QUIET_MS = (MOVE_NOTICE_MS * 2) / 3;
const STATE_FIELDS = {
  format: 1,
  settings: 1,
  version: 1,
  edits: 1,
  claims: 1,
  inherits: 1,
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

export function shapeFor(name: string, options: SeriesOptions, recorded?: Settings): SeriesShape {
  const {
    period = recorded?.period ?? 'month',
    timezone = recorded?.timezone ?? 'UTC',
    timeField = recorded?.timeField,
  } = options;
  const otherUnits = [recorded?.period ?? period, ...(recorded?.earlierPeriods ?? [])];
  return seriesShape(name, new Calendar(period, timezone, otherUnits), timeField);
}

/** Finds out a series' layout, and whether one that it found earlier still holds. */
export class LayoutSource {
  readonly db: Db;
  /** The last layout that was loaded from the primary's latest data. */
  latest?: LoadedLayout;
  readonly #visibleNames: VisibleNames;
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
  }

  /** Reads the state as it is now, which is after `time`; or else as it was at `time`. */
  async readState(
    time?: ClusterTime,
    atSnapshot = false,
    replica?: Replica,
  ): Promise<StateSnapshot> {
    const asked = performance.now();
    const readConcern = { level: replica?.level, ...(time && readConcernAt(time, atSnapshot)) };
    const find = {
      find: STATE,
      filter: { _id: this.name },
      projection: STATE_FIELDS,
      singleBatch: true,
      readConcern: (time ?? replica?.level) && readConcern,
    };
    const session = sessionAt(this.db, time);
    const { cursor, operationTime } = await this.db
      .command(find, { ...optionsFor(this.db, replica), session })
      .finally(() => session.endSession());
    const stored: (SeriesState & { now: Date }) | undefined = cursor.firstBatch[0];
    const state = checkedState(this.name, stored);
    const { claims = [], version = 0 } = state;
    const unsettled =
      Boolean(state.batch) ||
      claims.some(
        ({ kind, until }) => kind === 'publish' && until > (replica?.asOf ?? stored!.now),
      );
    // A replica that catches up replays a move with no notice, so it is never quiet. Its session has
    // heard of later times than that of its data.
    const own = replica && { ...session.clusterTime!, clusterTime: operationTime };
    const isMoving = unsettled || claims.some(({ kind }) => kind === 'move' || kind === 'publish');
    if (!replica && !atSnapshot && !isMoving) this.#quiet = { version, until: asked + QUIET_MS };
    return { state, version, unsettled, time: own ?? session.clusterTime };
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
    const isSharded = (await this.#describeServer()).msg === 'isdbgrid';
    const snapshot = await this.readState(undefined, false, replica);
    const { settings, inherits } = snapshot.state;
    const shape = this.#shapeFor(settings);
    const listing = await this.#listAll(snapshot.version, replica);
    const { all, live, archives } = toMembers(shape, listing);
    const fenced = archives.filter(({ fence }) => fence);
    const fencedNames = new Set(fenced.map(({ name }) => name));
    const known = { ...TRUSTED_FENCE, 'info.uuid': { $in: fenced.map(({ uuid }) => uuid) } };
    // A live collection that a writer made in mid-swap has yet to get its collation.
    const model =
      archives.find(({ name }) => name === inherits && !live?.options.collation) ??
      live ??
      archives.at(-1);
    const layout = {
      ...snapshot,
      shape,
      isSharded,
      replica,
      members: all,
      collation: collationOf(model?.options ?? {}),
      appendOnly: this.options.appendOnly ?? settings?.appendOnly ?? false,
      recheck: { $nor: [known], ...shape.naming.filter },
      unfenced: signature(listing.filter(({ name }) => !fencedNames.has(name))),
    };
    if (!replica) this.latest = layout;
    return layout;
  }

  /** As last seen, for choices that affect only how fast an answer comes. */
  async shape(): Promise<SeriesShape> {
    return this.#shape?.shape ?? this.#shapeFor((await this.readState()).state.settings);
  }

  async isReplicaSet(): Promise<boolean> {
    return 'setName' in (await this.#describeServer());
  }

  /** Notices a collection that has been added, or a fence that has been removed, by anyone. */
  async hasNothingNew(layout: LoadedLayout): Promise<boolean> {
    // Cheaper than a cursor. A listing too long for one reply only counts as a change.
    const { cursor } = await this.db.command(
      { listCollections: 1, filter: layout.recheck },
      optionsFor(this.db),
    );
    return signature(cursor.firstBatch) === layout.unfenced;
  }

  /** Whether these members still have their names, for commands that cannot carry a UUID. */
  async stillNamed(members: Member[], { version, replica }: LoadedLayout): Promise<boolean> {
    const listing = replica
      ? await this.#listAll(version, replica)
      : await this.#list({ name: { $in: members.map(({ name }) => name) } });
    const ids = new Map(listing.map(({ name, info }) => [name, info?.uuid?.toString('hex')]));
    return members.every(({ name, id }) => ids.get(name) === id);
  }

  async #describeServer(): Promise<Document> {
    return (this.#hello ??= await this.db.command({ hello: 1 }, optionsFor(this.db)));
  }

  async #listAll(version: number, replica?: Replica): Promise<CollectionInfo[]> {
    const listing = await this.#list(new Naming(this.name).filter, replica);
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
