import type { AuditedExport } from '../../export/audit.js';
import type { ListedExport } from '../../export/list.js';
import type { ExportRecord } from '../../export/records.js';
import type { ExpiringCopy } from '../../export/stores/store.js';
import type { Plan, RecordStep, Step } from '../../maintain/job.js';
import type { Period, Range } from '../../model/period.js';
import type { Archive, Member } from '../../series/members.js';
import type { SeriesState, Settings } from '../../series/state.js';
import type { PeriodTally } from '../../series/stats.js';
import type { IndexStep, MissingIndex } from './archive-indexes.js';
import type { TtlPlan, TtlStep } from './held-ttl.js';
import type { UnfenceStep } from './plan/unfence.js';

export interface Survey {
  /** Documents that belong elsewhere. Those of a period that is still live do not, yet. */
  misplaced: number;
  /** How many of the misplaced are past retention. */
  expired: number;
  /** About how large the misplaced are. */
  bytes?: number;
  /** The periods whose documents would go to the unfiled collection, as strays. */
  scattered: Period[];
  /** A range that covers the period and the documents that stay. */
  bounds: Range;
}

export type ArchiveFacts = Archive & {
  bytes: number;
  documents: number;
  /** Absent when its fence says all there is to say. */
  survey?: Survey;
  /** Documents to move out before it could be dropped. */
  toKeep?: number;
  /** How many documents are of its own period. Known only if it is to be dropped. */
  ownDocuments?: number;
  /** Its unheld documents of other closed periods, as far as retention could reach them. */
  strays?: PeriodTally[];
  /** It has a document outside its fence. */
  isBreached?: boolean;
};

export type UnfiledFacts = Member & {
  expired: Range;
  expiredPeriods: PeriodTally[];
  /** The closed periods whose unfiled documents have not yet been tried in their archives. */
  untried: Range;
  toRefile: number;
};

export interface AgedExport extends ListedExport {
  span: Range;
  documents?: number;
  /** Why its manifest cannot be read, so that `span` is only that of its name. */
  fault?: string;
}

export interface StoreFacts {
  /** Records for the exports that only the store knows of. */
  unrecorded: ExportRecord[];
  /** Those whose own period is past `keepPeriods`. */
  aged: AgedExport[];
  halfDeleted: AgedExport[];
  /** Why the store could not be listed. */
  failure?: string;
}

export interface ArchivesFacts {
  now: number;
  state: SeriesState;
  settings: Settings;
  open: Range;
  held: Range[];
  archives: ArchiveFacts[];
  unfiled: UnfiledFacts[];
  /** Named like archives, but with nothing to show that they are. They are not among `archives`. */
  doubtful: { name: string; documents: number }[];
  taken: ReadonlySet<string>;
  otherBytes: number;
  exports: AuditedExport[];
  store?: StoreFacts;
  /** Archives with an export that was cut short, and that no drop is about to make again. */
  halfExported?: Archive[];
  ttl: TtlPlan;
  /** Absent if the pass builds none. */
  missingIndexes?: MissingIndex[];
  /** The archives whose fences were checked by reading them whole, if any were checked. */
  scanned?: string[];
  clockDoubt?: string;
  canModify: boolean;
  viewIsCurrent: boolean;
}

export type RefileStep = Step & {
  action: 'refile';
  archive: Archive;
  open: Range;
  total: number;
  scattered: Period[];
};

/** `offer` refiles unfiled documents, and `sweep` expires them. */
export type UnfiledStep = Step & {
  action: 'offer' | 'sweep';
  source: Member;
  range: Range;
  held: Range[];
};

export interface DropStep extends Step {
  action: 'retire' | 'rescue' | 'export' | 'drop';
  archive: Archive;
  /** Its documents from this time on must be kept. */
  cutoff: number;
  open: Range;
}

/** A forecast has no `target`. */
export type DeleteExportStep = Step & { action: 'delete-export'; target?: AgedExport };

export type ArchivesStep =
  | DeleteExportStep
  | (Step & { action: 'list-exports'; records: ExportRecord[] })
  | RecordStep
  | TtlStep
  | IndexStep
  | UnfenceStep
  | (Step & { action: 'recover' | 'view' })
  | (Step & { action: 'remove-ttl'; copy: ExpiringCopy })
  | (Step & { action: 'write-off'; names: string[] })
  | (Step & { action: 'reprieve' | 'discard-export'; archive: Archive })
  | (Step & { action: 'fence'; archive: Archive; range: Range })
  | RefileStep
  | UnfiledStep
  | DropStep;

export type ArchivesPlan = Plan<ArchivesStep>;

/** The fields that every step on a collection has. `verb` says in plain words what is done to it. */
export function about({ name, id }: Member, reason: string, verb?: string): Omit<Step, 'action'> {
  return { collection: name, subject: id, reason, summary: verb && `${verb} ${name}: ${reason}` };
}
