import type { Range } from '../calendar/period.js';
import type { Archive, ListedCollection, Member } from '../catalog/members.js';
import type { SeriesState, Settings } from '../catalog/state.js';
import type { Plan, RecordStep, Step } from './lane.js';

export interface Survey {
  /** Documents that belong elsewhere. Those of a period that is still live do not, yet. */
  misplaced: number;
  /** How many of the misplaced are past retention. */
  expired: number;
  /** About how large the misplaced are. */
  bytes?: number;
  /** A range that covers the period and the documents that stay. */
  bounds: Range;
}

export type ArchiveFacts = Archive & {
  bytes: number;
  /** Absent when its fence says all there is to say. */
  survey?: Survey;
  /** Documents to move out before it could be dropped. */
  toKeep?: number;
};

export type UnfiledFacts = Member & {
  expired: Range;
  expiredPeriods: string[];
  /** The closed periods whose archives have not yet been offered their unfiled documents. */
  unoffered: Range;
  toOffer: number;
};

export interface ArchivesFacts {
  now: number;
  state: SeriesState;
  settings: Settings;
  open: Range;
  held: Range[];
  archives: ArchiveFacts[];
  unfiled: UnfiledFacts[];
  otherBytes: number;
  canModify: boolean;
  viewIsCurrent: boolean;
}

export type ArchivesStep =
  | RecordStep
  | (Step & { action: 'recover' | 'view' })
  | (Step & { action: 'unfence' | 'reprieve'; archive: Archive })
  | (Step & { action: 'fence'; archive: Archive; range: Range })
  | (Step & { action: 'refile'; archive: Archive; open: Range; total: number })
  | (Step & { action: 'offer' | 'sweep'; source: ListedCollection; range: Range; held: Range[] })
  | (Step & { action: 'drop'; archive: Archive; cutoff: number; open: Range });

export type ArchivesPlan = Plan<ArchivesStep>;

export function about(
  { name, id }: Member,
  reason: string,
): Pick<Step, 'collection' | 'subject' | 'reason'> {
  return { collection: name, subject: id, reason };
}
