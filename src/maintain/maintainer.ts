import type { Db } from 'mongodb';
import { parseSeries, type SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import { Calendar } from '../model/period.js';
import { recordedFormat } from '../model/time-codec.js';
import { ownDatabase } from '../mongo/database.js';
import { retryOnLayoutChange, toFailure, toRotateError } from '../mongo/errors.js';
import { inspectServer, requirePrivileges, serverTime, WRITE_ACTIONS } from '../mongo/server.js';
import { seriesShape, type Progress } from '../series/series.js';
import { readRepairedState } from '../series/state-backup.js';
import type { SeriesState, Settings } from '../series/state.js';
import { Clock } from './clock.js';
import { reviewConfiguredTtl } from './configured-ttl.js';
import { forgetQuietDaemon } from './heartbeat.js';
import {
  unresolved,
  withStages,
  type Attention,
  type Job,
  type Request,
  type Step,
} from './job.js';
import type { Logger } from './logger.js';
import type { Maintained, Policies, Policy } from './policy.js';
import { checkExpressions } from './preflight.js';
import { reportStep, type SeriesReport } from './report.js';
import { runJob, type JobResult } from './runner.js';
import { ScanCache } from './scan-cache.js';

/** How many series a command works on at a time. */
export const SERIES_AT_ONCE = 8;

export interface RotatorOptions {
  /** Replaces the database server's clock. */
  clock?: () => Date;
  logger?: Logger;
  /** Once aborted, a pass ends after the step or the batch that it is in. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface Opened {
  series: Maintained<SeriesConfig>;
  policy: Policy;
  settings: Settings;
  /** The configured TTL indexes that wait for a person. */
  attention: Attention[];
}

/** Looks after one configured series. The daemon, the commands and the library all go through it. */
export class SeriesMaintainer {
  readonly db: Db;
  readonly #scans = new ScanCache();
  readonly #clock: Clock;
  #calendar?: Calendar;

  constructor(
    db: Db,
    /** As it was last filled in from the record. */
    public config: SeriesConfig,
    private readonly policies: Policies,
    protected readonly options: RotatorOptions,
    private readonly inspect = inspectServer,
  ) {
    this.db = ownDatabase(db);
    this.#clock = new Clock(() => serverTime(this.db), options.clock);
  }

  /** The configuration to serve the series with: what was stated, over what is recorded. */
  resolve(state: SeriesState, request: Request = {}): SeriesConfig {
    const { name, stated } = this.config;
    const recorded = state.settings?.policy as SeriesConfig['policy'] | undefined;
    // A file may change the policy. Flags alone only adjust the recorded one.
    const own = parseSeries(name, stated, stated.settings);
    if (!recorded || (stated.isComplete && own.policy !== recorded)) return own;
    const settings = (this.policies[recorded] as Policy | undefined)?.fillIn(
      stated,
      state,
      request,
    );
    if (settings) return parseSeries(name, stated, settings);
    throw new RotateError(
      'CONFIG',
      `"${name}" has policy ${recorded}, and its limit has not been recorded yet. Pass --config.`,
    );
  }

  /** Checks the configuration against the server and the data. It changes nothing. */
  async open(request: Request & { writes: boolean }): Promise<Opened> {
    const db = this.db;
    // A client whose first connection failed does not try again by itself.
    await db.client.connect();
    const server = await this.inspect(db);
    const state = await readRepairedState({ db, name: this.config.name });
    const config = (this.config = this.resolve(state, request));
    const policy = this.policies[config.policy];
    const actions = [...WRITE_ACTIONS, ...(policy.requirements?.(config, server) ?? [])];
    if (request.writes) requirePrivileges(server, db.databaseName, actions);
    const recorded = state.settings;
    const calendar =
      policy.calendar?.(config, recorded, request) ?? new Calendar('day', config.timezone);
    // The same calendar is kept from pass to pass, as it caches its periods.
    if (JSON.stringify(this.#calendar) !== JSON.stringify(calendar)) this.#calendar = calendar;
    const series: Opened['series'] = {
      db,
      ...seriesShape(config.name, this.#calendar!, config.timeField, config.timeFormat),
      config,
      server,
      clock: this.#clock,
      scans: this.#scans,
      now: () => this.#clock.now(),
      signal: this.options.signal,
      onProgress: this.options.onProgress,
    };
    series.naming = (await policy.naming?.(series, recorded, request)) ?? series.naming;
    await checkExpressions(series);
    return retryOnLayoutChange(async () => {
      const own = await policy.accept(series, state, request);
      const timeField = series.time.path;
      // Sampling stops once documents with the time field have been seen.
      const sampled =
        (recorded?.sampled && series.time.isNamedBy(recorded)) ||
        (await policy.sampleTime?.(series));
      const ttl = await reviewConfiguredTtl(series, state, request.yes);
      return {
        series: { ...series, config: ttl.config },
        policy,
        settings: {
          policy: config.policy,
          timeField,
          timeFormat: recordedFormat(series.time.format),
          sampled: Boolean(sampled),
          // Under another policy too, readers need these to find the archives.
          nameFormat: recorded?.nameFormat,
          earlierNameFormats: recorded?.earlierNameFormats,
          earlierPeriods: recorded?.period
            ? [...(recorded.earlierPeriods ?? []), recorded.period]
            : recorded?.earlierPeriods,
          ...own,
          ttlIndexes: ttl.accepted,
        },
        attention: ttl.attention,
      };
    });
  }

  /** Never throws: a failure is part of the report. */
  async pass(
    request: Request,
    choose = ({ policy, series, settings }: Opened): Job[] =>
      policy.jobs(series, settings, request),
  ): Promise<SeriesReport> {
    const results: JobResult[] = [];
    let waiting: Attention[] = [];
    try {
      const opened = await this.open({ ...request, writes: !request.dryRun });
      if (request.prune) waiting = opened.attention;
      if (request.rotate && request.prune && !request.dryRun)
        await forgetQuietDaemon(this.db, this.config.name);
      const assumed: Step[] = [];
      for (const job of choose(opened)) {
        if (request.dryRun) {
          const plan = await job.plan(request, assumed);
          assumed.push(...plan.steps);
          const done = plan.steps.flatMap(withStages).map((step) => reportStep(step));
          results.push({ done, notes: plan.notes, plan: { ...plan, steps: [] } });
        } else if (!results.some(({ error }) => error?.code === 'UNAVAILABLE')) {
          results.push(await runJob(opened.series, job, request, this.options.logger));
        }
      }
    } catch (error) {
      results.push({ done: [], notes: [], error: toRotateError(error) });
    }
    return this.#report(results, waiting);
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
      steps: results.flatMap(({ done }) => done).filter(({ action }) => action !== 'record'),
      attention: [...waiting, ...plans.flatMap(unresolved)],
      notes: results.flatMap(({ notes }) => notes),
      nextRotation: date('nextRotation'),
      cutoff: date('cutoff'),
      ...(error && { error: toFailure(error) }),
    };
  }
}
