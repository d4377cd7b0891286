import type { Document } from 'mongodb';
import type { SeriesConfig } from '../config/schema.js';
import type { Naming } from '../model/naming.js';
import type { Calendar } from '../model/period.js';
import type { Index } from '../mongo/indexes.js';
import type { Server } from '../mongo/server.js';
import type { Branch } from '../mongo/union.js';
import type { Members } from '../series/members.js';
import type { Series } from '../series/series.js';
import type { SeriesState, Settings } from '../series/state.js';
import type { Clock } from './clock.js';
import type { Job, Request } from './job.js';
import type { Finding, SeriesStatus } from './report.js';
import type { ScanCache } from './scan-cache.js';

/** A series under maintenance, with what is remembered of it from pass to pass. */
export interface Maintained<C extends SeriesConfig> extends Series<C> {
  clock: Clock;
  scans: ScanCache;
}

/** What is known of an idle series when its probes are chosen. `indexes` are the live collection's. */
export interface Probed {
  members: Members;
  indexes: Index[];
  cutoff?: number;
}

/** One way of keeping a series within its limits. The methods are listed in the order of their use. */
export interface Policy<C extends SeriesConfig = SeriesConfig> {
  /** What the user stated, with the gaps filled from a record that this policy wrote. */
  fillIn(stated: C['stated'], state: SeriesState, request: Request): Document | undefined;
  /** Throws if the server cannot serve the configuration. Returns the extra privileges it needs. */
  requirements?(config: C, server: Server): string[];
  calendar?(config: C, recorded: Settings | undefined, request: Request): Calendar;
  /** `series` has the default names so far. */
  naming?(series: Series<C>, recorded: Settings | undefined, request: Request): Promise<Naming>;
  /** Throws for a change that is not safe. Returns the policy's own settings, for the record. */
  accept(series: Maintained<C>, state: SeriesState, request: Request): Promise<Partial<Settings>>;
  /** Throws if the documents lack the time field. Returns whether any has it. */
  sampleTime?(series: Series<C>): Promise<boolean>;
  /** The jobs that serve a request, in order. Each observes, plans and applies. */
  jobs(series: Maintained<C>, settings: Settings, request: Request): Job[];
  /** Cheap queries, whose answers change when the documents give the jobs something to do. */
  probes?(series: Maintained<C>, probed: Probed): Branch[];
  status(series: Series<C>, state: SeriesState, now: number): Promise<Partial<SeriesStatus>>;
  check?(series: Series<C>): AsyncIterable<Finding>;
}

export type Policies = Record<SeriesConfig['policy'], Policy>;
