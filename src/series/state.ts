import type { Binary, Collection, Db, UUID } from 'mongodb';
import type { RotateConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import type { NameFormats } from '../model/naming.js';
import { Calendar, type Range, type Unit } from '../model/period.js';
import type { TimeFormat } from '../model/time-codec.js';
import type { SeriesId } from './series.js';

export const STATE = 'mongo_rotate.state';
export const STATE_FORMAT = 1;

/** The retention that was last confirmed, and the unit and time field that it was confirmed for. */
export interface ConfirmedRetention {
  periods?: number;
  maxSize?: number;
  pauseAbove: number | false;
  period: Unit;
  timeField: string;
  timeFormat?: TimeFormat;
}

export interface ConfirmedKeep {
  periods: number;
  period: Unit;
  timezone: string;
  timeField: string;
  timeFormat?: TimeFormat;
  store: string;
}

/** What readers take as their defaults, and what a changed configuration is compared with. */
export interface Settings extends NameFormats {
  policy: string;
  timeField: string;
  /** Absent for `date`, here and in what was confirmed. */
  timeFormat?: TimeFormat;
  /** The time field has been seen in real documents. */
  sampled?: boolean;
  period?: Unit;
  earlierPeriods?: Unit[];
  timezone?: string;
  /** A new name format has brought in archives past retention, and their drop awaits a person. */
  adoptedExpired?: boolean;
  appendOnly?: boolean;
  compression?: 'zstd';
  exportTo?: RotateConfig['exportTo'];
  /** The `keepPeriods` that was last confirmed, and what it was confirmed for. */
  keptExports?: ConfirmedKeep;
  retention?: ConfirmedRetention;
  /** The last configuration to be applied had no retention, so `retention` is only compared with. */
  retentionOff?: boolean;
  /** The configured TTL indexes that need no further confirmation. */
  ttlIndexes?: { scope: string; seconds: number }[];
  maxSize?: number;
  refileLimit?: number;
  expireAfter?: number;
  size?: number;
  max?: number;
  by?: string;
  keep?: number;
}

export interface Hold {
  period: string;
  name?: string;
  reason?: string;
  until?: Date;
}

/** A configured index that a closed collection's documents do not allow. */
export interface RefusedIndex {
  collection: UUID;
  /** Its definition, as text. */
  index: string;
  duplicates: boolean;
}

export type LeaseKind =
  'live' | 'archives' | 'swap' | 'move' | 'publish' | 'edit' | 'rekey' | 'recorded';

export interface LeaseEntry {
  token: string;
  kind: LeaseKind;
  owner: string;
  until: Date;
}

export interface SeriesState {
  _id: string;
  format: number;
  settings?: Settings;
  live?: { uuid: UUID; period: string };
  /** Configured unique indexes that the live collection's documents do not allow. */
  refusedIndexes?: string[];
  refusedInArchives?: RefusedIndex[];
  /** Present until the first rotation, with the unique indexes that it may weaken. */
  adoption?: { confirmed: string[] };
  /** The archive that the live collection has yet to be checked against and mended to match. */
  inherits?: string;
  /** `digest` is that of its definition, set once it is complete. */
  standby?: { name: string; digest?: string };
  /** What the server said, if it made the last standby only without compression. */
  compressionRefusal?: string;
  /** The session that holds the gate of a swap. */
  gate?: UUID;
  /** The session in which documents are being moved. */
  mover?: UUID;
  /** Helper collections that a restore or an export is filling. */
  loading?: { database: string; name: string }[];
  /** The export that an erase is replacing with its next generation. */
  rewriting?: string;
  /** A collection's definition, in BSON, while its conversion to capped has lost the indexes. */
  converting?: Binary;
  view?: string;
  /** The period in which retention last ran. */
  retainedIn?: string;
  paused?: string;
  holds?: Hold[];
  /** The expiries of the TTL indexes that holds have suspended. */
  suspendedTtl?: { collection: UUID; index: string; seconds: number }[];
  /** The collections that the latest rotations made into archives. */
  rotated?: UUID[];
  /** Large archives with no time index, with the sizes at which their fences were last checked. */
  scanned?: string[];
  /** Unfiled documents from before this time have been refiled, where their archives take them. */
  offeredUntil?: Date;
  /** Goes up whenever documents move between collections, or an archive changes its name. */
  version?: number;
  /** When the collections, or the documents' places in them, last changed. The view checks it. */
  changedAt?: Date;
  /** The random version that the view was built for. Absent during a change. */
  layoutVersion?: number;
  /** Goes up before and after this tool changes documents in archives. */
  edits?: number;
  /** Goes up before and after a document outside the live collection gets a new unique key. */
  rekeys?: number;
  /** A move without a transaction, whose documents may be in both collections. `ids` is BSON. */
  batch?: { from: string; to: string; ids: Binary };
  claims?: LeaseEntry[];
  historyLength?: number;
  /** Goes up whenever the state is backed up. */
  revision?: number;
  /** When a daemon last served the series. Absent after a clean stop. */
  daemonSeenAt?: Date;
  /** The last error of each job, until it next succeeds. */
  failures?: Record<string, string>;
}

export function states(db: Db): Collection<SeriesState> {
  return db.collection<SeriesState>(STATE);
}

export function checkFormat(what: string, format: unknown, known: number): void {
  if (format === known) return;
  throw new RotateError(
    'STATE_FORMAT',
    `${what} has format ${String(format)}, and this release reads format ${known}. Upgrade mongo-rotate.`,
  );
}

export function checkedState(series: string, stored: SeriesState | null | undefined): SeriesState {
  const state = stored ?? { _id: series, format: STATE_FORMAT };
  checkFormat(`The state of "${series}"`, state.format, STATE_FORMAT);
  return state;
}

export async function readState({ db, name }: SeriesId): Promise<SeriesState> {
  return checkedState(name, await states(db).findOne({ _id: name }));
}

/** The same for as long as this tool has not edited an archive. Undefined while it may be doing so. */
export function editStamp({ claims = [], edits = 0 }: SeriesState): number | undefined {
  return claims.some(({ kind }) => kind === 'edit' || kind === 'rekey') ? undefined : edits;
}

/** Whether work is recorded that the holder of the `archives` lease must finish or clear away. */
export function wasInterrupted({ batch, mover, loading, rewriting }: SeriesState): boolean {
  return Boolean(batch ?? mover ?? rewriting ?? loading?.length);
}

/** Matches the state of a series that has been served. */
export const IS_RECORDED = { settings: { $exists: true } };

export function recordedSeries(db: Db): Promise<string[]> {
  return states(db).distinct('_id', IS_RECORDED);
}

/** The times that belong in the live collection. Before it periods are closed; after it is the future. */
export function openRange(calendar: Calendar, state: SeriesState, now: number): Range {
  const current = calendar.at(now);
  const recorded = state.live && calendar.parse(state.live.period);
  return { start: Math.min(current.start, recorded?.start ?? Infinity), end: current.end };
}
