import type { Db } from 'mongodb';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import type { Calendar } from '../model/period.js';
import { ownDatabase } from '../mongo/database.js';
import { retryOnLayoutChange, toFailure, toRotateError, type Failure } from '../mongo/errors.js';
import { inspectServer, requirePrivileges, serverTime, WRITE_ACTIONS } from '../mongo/server.js';
import { SHARD_ACTIONS } from '../mongo/sharding.js';
import { cappedJob } from '../policies/capped.js';
import { keepLastJob } from '../policies/keep-last/policy.js';
import { archivesJob, liveJob } from '../policies/rotate/jobs.js';
import { ttlJob } from '../policies/ttl.js';
import {
  isRotating,
  seriesShape,
  type AnySeries,
  type Progress,
  type Series,
} from '../series/series.js';
import { readRepairedState } from '../series/state-backup.js';
import type { Settings } from '../series/state.js';
import { Clock } from './clock.js';
import { reviewConfiguredTtl } from './configured-ttl.js';
import { forgetQuietDaemon } from './heartbeat.js';
import type { Attention, Job, Request, Step } from './job.js';
import { checkExpressions } from './preflight.js';
import { resolveConfig } from './resolve-config.js';
import { runJob, unresolved, type JobResult, type Logger, type StepReport } from './runner.js';
import { ScanCache } from './scan-cache.js';
import { calendarFor, refuseUnsafeChanges, settingsFor } from './settings.js';
import { reportingUnenforced } from './unenforced.js';

export interface RotatorOptions {
  /** Replaces the database server's clock. */
  clock?: () => Date;
  logger?: Logger;
  /** Once aborted, a pass ends after the step or the batch that it is in. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface SeriesReport {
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

export interface Opened {
  series: AnySeries;
  settings: Settings;
  /** The configured TTL indexes that wait for a person. */
  attention: Attention[];
}

export type JobChoice = (opened: Opened) => Job[];

/** Looks after one configured series. The daemon, the commands and the library all go through it. */
export class SeriesMaintainer {
  readonly #db: Db;
  readonly #scans = new ScanCache();
  readonly #clock: Clock;
  #calendar?: Calendar;

  constructor(
    db: Db,
    /** As it was last filled in from the record. */
    public config: SeriesConfig,
    private readonly options: RotatorOptions,
  ) {
    this.#db = ownDatabase(db);
    this.#clock = new Clock(() => serverTime(this.#db), options.clock);
  }

  /** Checks the configuration against the server and the data. It changes nothing. */
  async open({ writes, changeCalendar, yes }: Request & { writes: boolean }): Promise<Opened> {
    const { signal, onProgress } = this.options;
    const db = this.#db;
    // A client whose first connection failed does not try again by itself.
    await db.client.connect();
    const server = await inspectServer(db);
    const state = await readRepairedState(db, this.config.name);
    const config = (this.config = resolveConfig(this.config, state, changeCalendar));
    const shards = config.policy === 'rotate' && config.shardKey;
    if (shards && server.topology !== 'sharded') {
      throw new RotateError(
        'CONFIG',
        `"${config.name}" has a shardKey, but the server is a ${server.topology}. Connect to mongos, or remove shardKey.`,
      );
    }
    if (writes)
      requirePrivileges(server, db.databaseName, [
        ...WRITE_ACTIONS,
        ...(shards ? SHARD_ACTIONS : []),
      ]);
    this.#clock.allowSteps(config);
    const series: AnySeries = {
      db,
      ...seriesShape(
        config.name,
        this.#calendarFor(state.settings, changeCalendar),
        config.timeField,
      ),
      config,
      server,
      now: () => this.#clock.now(),
      signal,
      onProgress,
    };
    await checkExpressions(series);
    return retryOnLayoutChange(async () => {
      await refuseUnsafeChanges(series, state, changeCalendar);
      const settings = await settingsFor(series, state.settings);
      const ttl = await reviewConfiguredTtl(series, state, yes);
      return {
        series: { ...series, config: ttl.config },
        settings: { ...settings, ttlIndexes: ttl.accepted },
        attention: ttl.attention,
      };
    });
  }

  /** The jobs that serve a request, in the order in which they run. */
  jobs({ series, settings }: Opened, request: Request): Job[] {
    if (isRotating(series)) {
      const { rotate, refile, prune, yes } = request;
      // A TTL index that has just been confirmed is made at once.
      const live = rotate || (yes && settings.ttlIndexes);
      const archives = archivesJob(series, settings, this.#scans, this.#clock);
      return [
        ...(live ? [liveJob(series, settings)] : []),
        ...(refile || prune ? [reportingUnenforced(series, archives)] : []),
      ];
    }
    const { config } = series;
    if (!request.prune) return [];
    if (config.policy === 'ttl')
      return [reportingUnenforced(series, ttlJob({ ...series, config }, settings))];
    if (config.policy === 'capped') return [cappedJob({ ...series, config }, settings)];
    return config.policy === 'keepLast'
      ? [keepLastJob({ ...series, config }, settings, this.#scans)]
      : [];
  }

  /** Never throws: a failure is part of the report. */
  async pass(
    request: Request,
    choose: JobChoice = (opened) => this.jobs(opened, request),
  ): Promise<SeriesReport> {
    const results: JobResult[] = [];
    let waiting: Attention[] = [];
    try {
      const opened = await this.open({ ...request, writes: !request.dryRun });
      if (request.prune) waiting = opened.attention;
      if (request.rotate && request.prune && !request.dryRun)
        await forgetQuietDaemon(this.#db, this.config.name);
      const assumed: Step[] = [];
      for (const job of choose(opened)) {
        if (request.dryRun) {
          const plan = await job.plan(request, assumed);
          assumed.push(...plan.steps);
          results.push({ done: plan.steps, notes: plan.notes, plan: { ...plan, steps: [] } });
        } else if (!results.some(({ error }) => error?.code === 'UNAVAILABLE')) {
          results.push(await runJob(opened.series, job, request, this.options.logger));
        }
      }
    } catch (error) {
      results.push({ done: [], notes: [], error: toRotateError(error) });
    }
    return this.#report(results, waiting);
  }

  /** Kept from pass to pass, as a calendar remembers the periods that it has worked out. */
  #calendarFor(recorded?: Settings, change?: boolean): Calendar {
    const calendar = calendarFor(this.config, recorded, change);
    if (JSON.stringify(this.#calendar) !== JSON.stringify(calendar)) this.#calendar = calendar;
    return this.#calendar!;
  }

  #report(results: JobResult[], waiting: Attention[]): SeriesReport {
    const { name, policy, timezone } = this.config;
    const plans = results.flatMap(({ plan }) => plan ?? []);
    const date = (field: 'now' | 'nextRotation' | 'cutoff'): Date | undefined => {
      const instant = plans.find((plan) => plan[field] !== undefined)?.[field];
      return instant === undefined ? undefined : new Date(instant);
    };
    const error = results.find((result) => result.error)?.error;
    return {
      name,
      policy,
      timezone,
      now: date('now'),
      steps: results
        .flatMap(({ done }): StepReport[] => done)
        .filter(({ action }) => action !== 'record')
        .map(({ action, collection, reason, outcome }) => ({
          action,
          collection,
          reason,
          ...(outcome && { outcome }),
        })),
      attention: [...waiting, ...plans.flatMap(unresolved)],
      notes: results.flatMap(({ notes }) => notes),
      nextRotation: date('nextRotation'),
      cutoff: date('cutoff'),
      ...(error && {
        error: toFailure(error),
      }),
    };
  }
}

export function asRotating({ series }: Opened): Series {
  if (isRotating(series)) return series;
  throw new RotateError(
    'USAGE',
    `"${series.name}" has policy ${series.config.policy}, and so has no periods. Choose a rotating collection.`,
  );
}
