import type { SeriesConfig } from '../config/schema.js';
import type { Failure } from '../mongo/errors.js';
import type { Member } from '../series/members.js';
import type { Hold } from '../series/state.js';
import type { Size, Stats } from '../series/stats.js';
import type { Attention, Step } from './job.js';

export interface StepReport extends Pick<Step, 'action' | 'collection' | 'reason' | 'summary'> {
  outcome?: string;
}

export function reportStep(
  { action, collection, reason, summary }: Step,
  outcome?: string,
): StepReport {
  return { action, collection, reason, ...(summary && { summary }), ...(outcome && { outcome }) };
}

export function describeStep({ action, collection, reason, summary, outcome }: StepReport): string {
  return (summary ?? `${action} ${collection}: ${reason}`) + (outcome ? ` (${outcome})` : '');
}

export function fullName({ db, name }: Pick<SeriesReport, 'db' | 'name'>): string {
  return db === undefined ? name : `${db}.${name}`;
}

export interface SeriesReport {
  /** Only with `databases`. */
  db?: string;
  name: string;
  policy: SeriesConfig['policy'];
  now?: Date;
  /** What was done or, in a plan or a dry run, what would be. */
  steps: StepReport[];
  attention: Attention[];
  notes: string[];
  nextRotation?: Date;
  /** Documents from before this time are past retention. */
  cutoff?: Date;
  timezone: string;
  error?: Failure;
}

export interface CollectionStatus extends Stats {
  name: string;
  role: Member['role'];
  period?: string;
  oldest?: Date;
  newest?: Date;
  fenced?: boolean;
  held?: boolean;
  /** When `retention.periods` lets it go. */
  dropsAt?: Date;
}

export interface ExportStatus extends Pick<CollectionStatus, 'name' | 'oldest' | 'newest'> {
  period: string;
  location: string;
  documents: number;
  /** The documents' own size, uncompressed. */
  bytes?: number;
  /** Its archive has not been dropped, or has been restored. */
  inDatabase: boolean;
  held: boolean;
  /** When `exportTo.keepPeriods` lets it go. */
  expiresAt?: Date;
  missing?: true;
  /** Its manifest is damaged, or out of this user's reach. */
  unreadable?: true;
}

/** What a series comes to if documents keep arriving at their recent rate. Holds are not counted. */
export interface Forecast {
  perDay: Size;
  perPeriod?: Size;
  /** The setting that bounds the series. Without one, nothing below is given. */
  limit?: 'periods' | 'maxSize' | 'expireAfter';
  /** The most that the database will have. */
  peak?: Size & { diskBytes?: number };
  /** How many days' documents that is. */
  days?: number;
  /** Absent once the series is near its peak. */
  reachedAt?: Date;
  /** What the exports level off at, with `keepPeriods`. */
  exports?: Size;
}

export interface SeriesStatus extends Omit<SeriesReport, 'steps'> {
  /** The policy's limits, as configured or recorded. */
  limits: Record<string, unknown>;
  collections: CollectionStatus[];
  /** The errors that the last passes ended with. */
  failures: string[];
  holds?: (Hold & { name: string })[];
  exports?: ExportStatus[];
  /** Absent where there is too little to go by. */
  forecast?: Forecast;
  /** Documents that are past retention, not held, and still there. */
  pastRetention?: number;
  /** Unfiled documents with no time, which never expire. */
  undated?: number;
  /** `lagSeconds` is for how long the oldest document has been due. `undated` ones never expire. */
  ttl?: { expireAfterSeconds: number; lagSeconds: number; undated: number };
  /** The keys with more than `keep` documents, and how many too many they have. */
  surplus?: { keys: number; documents: number };
}

export interface VerifiedExport {
  name: string;
  period: string;
  location: string;
  /** One that is there but cannot be read counts as `damaged`, and has a `reason`. */
  result: 'ok' | 'missing' | 'damaged';
  documents?: number;
  bytes?: number;
  reason?: string;
}

export interface SeriesVerification extends SeriesReport {
  exports: VerifiedExport[];
}

export interface Finding {
  /** A `problem` needs a person; a `note` is only worth knowing. */
  level: 'ok' | 'note' | 'problem';
  message: string;
}

export interface SeriesCheck extends Pick<SeriesReport, 'db' | 'name' | 'error'> {
  findings: Finding[];
}
