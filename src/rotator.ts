import type { Db, Document } from 'mongodb';
import pLimit from 'p-limit';
import { chooseOne, chooseSeries, type Selection } from './config/choose.js';
import {
  parseConfig,
  type RotateConfig,
  type RotatorConfig,
  type SeriesConfig,
} from './config/schema.js';
import { RotateError } from './errors.js';
import { checkSeries } from './maintain/check.js';
import { Fleet } from './maintain/fleet.js';
import { FULL_PASS, type Job, type Request } from './maintain/job.js';
import { SERIES_AT_ONCE, SeriesMaintainer, type RotatorOptions } from './maintain/maintainer.js';
import type { Policies } from './maintain/policy.js';
import {
  fullName,
  type SeriesCheck,
  type SeriesReport,
  type SeriesStatus,
  type SeriesVerification,
} from './maintain/report.js';
import { readStatus } from './maintain/status.js';
import { ownDatabase } from './mongo/database.js';
import type { AnyDb } from './mongo/driver.js';
import { toRotateError } from './mongo/errors.js';
import { adaptDb } from './mongo/translate.js';
import { cappedPolicy } from './policies/capped.js';
import { eraseFrom, type EraseRequest, type SeriesErasure } from './policies/erase/erasure.js';
import { checkedFilter } from './policies/erase/filter.js';
import { keepLastPolicy } from './policies/keep-last/policy.js';
import { exportJob, restoreJob } from './policies/rotate/export-jobs.js';
import { holdJob, releaseJob } from './policies/rotate/hold-jobs.js';
import { rotatePolicy } from './policies/rotate/policy.js';
import { verifySeries } from './policies/rotate/verify-exports.js';
import { ttlPolicy } from './policies/ttl.js';
import { HISTORY_LIMIT, readHistory, type HistoryEntry } from './series/history.js';
import { RESTORED } from './series/holds.js';
import { asRotating, type Series } from './series/series.js';
import { listNames } from './text.js';

export interface ChangeOptions extends Selection {
  /** Report the steps without doing them. */
  dryRun?: boolean;
  /** Accept a period, zone or time field that differs from the recorded one. */
  changeCalendar?: boolean;
}

export interface HoldOptions extends ChangeOptions {
  /** Tells the hold from the period's others. */
  name?: string;
  reason?: string;
  until?: Date;
}

export interface PruneOptions extends ChangeOptions {
  yes?: boolean;
  /** With `databases`, `yes` needs either this or `db`. */
  allDatabases?: boolean;
}

export interface EraseOptions extends EraseRequest, Omit<ChangeOptions, 'changeCalendar'> {}

export interface Report<S = SeriesReport> {
  series: S[];
}

/** Says each failure once, however many series it struck. */
export function failureMessages(series: Pick<SeriesReport, 'db' | 'name' | 'error'>[]): string[] {
  return [...new Set(series.flatMap(({ error }) => error?.message ?? []))].map((message) => {
    const names = series.filter(({ error }) => error?.message === message).map(fullName);
    const isNamed = names.length < series.length || series[0]!.db !== undefined;
    return isNamed ? `${listNames(names)}: ${message}` : message;
  });
}

/** Thrown once every series has been served, if any of them failed. */
export class PassError extends RotateError {
  override readonly name = 'PassError';

  constructor(readonly report: Report) {
    const failed = report.series.filter(({ error }) => error);
    super(failed[0]!.error!.code, failureMessages(report.series).join('\n'));
  }
}

const POLICIES: Policies = {
  rotate: rotatePolicy,
  ttl: ttlPolicy,
  capped: cappedPolicy,
  keepLast: keepLastPolicy,
};

/** @internal */
export function maintainerFor(
  db: Db,
  config: SeriesConfig,
  options: RotatorOptions = {},
): SeriesMaintainer {
  return new SeriesMaintainer(db, config, POLICIES, options);
}

/** @internal */
export function fleetFor(
  db: Db,
  patterns: string[],
  configs: SeriesConfig[],
  options: RotatorOptions,
): Fleet {
  return new Fleet(db, patterns, configs, POLICIES, options);
}

export class Rotator {
  readonly #fleet?: Fleet;
  readonly #maintainers: Map<SeriesConfig, SeriesMaintainer>;

  /** @internal */
  constructor(
    private readonly db: Db,
    private readonly configs: SeriesConfig[],
    options: RotatorOptions,
    databases?: string[],
  ) {
    this.#fleet = databases && fleetFor(db, databases, configs, options);
    this.#maintainers = new Map(
      configs.map((config) => [config, maintainerFor(db, config, options)]),
    );
  }

  /** One pass of what the daemon does: rotate, refile and prune. */
  runOnce(options: ChangeOptions = {}): Promise<Report> {
    const isPlain = !options.dryRun && !options.changeCalendar;
    return this.#pass(options, { ...FULL_PASS, mayIdle: isPlain });
  }

  /** What `runOnce` would do, now or `at` another time. */
  async plan({ at, ...options }: Selection & { at?: Date } = {}): Promise<Report> {
    return this.#pass(
      { ...options, dryRun: true },
      { ...FULL_PASS, at: at && checkedDate('at', at).getTime() },
    );
  }

  /**
   * Rotates if that is due, or if forced, and refiles up to the limit. It drops nothing.
   * `yes` confirms a first rotation that would weaken a unique index.
   */
  rotate({
    force,
    yes,
    ...options
  }: ChangeOptions & { force?: boolean; yes?: boolean } = {}): Promise<Report> {
    return this.#pass(options, {
      rotate: true,
      refile: true,
      manual: true,
      force,
      confirmsUnique: yes,
    });
  }

  /** Applies retention and the other policies' limits. `yes` confirms what would pause. */
  async prune({ yes, allDatabases, ...options }: PruneOptions = {}): Promise<Report> {
    if (this.#fleet && yes && !allDatabases && !options.dryRun && options.db === undefined)
      throw new RotateError(
        'USAGE',
        'This would confirm deletions in every database. Name one with --db, or add --all-databases (in the library: db, allDatabases).',
      );
    return this.#pass(options, { prune: true, yes });
  }

  /** Moves every archived document to its own period, at most `rate` a second. */
  async refile({ rate, ...options }: ChangeOptions & { rate?: number } = {}): Promise<Report> {
    if (rate !== undefined && !(rate > 0)) {
      throw new RotateError('USAGE', 'The rate must be a number of documents a second, above 0.');
    }
    return this.#pass(options, { refile: true, unlimited: true, rate });
  }

  /** Here and below, `period` may be a range, like `2024-01..2024-06`. */
  async hold(
    period: string,
    { name, reason, until, ...options }: HoldOptions = {},
  ): Promise<Report> {
    const end = until && checkedDate('until', until);
    checkReason(reason);
    if (name !== undefined && (!/^.{1,100}$/s.test(name) || name === RESTORED))
      throw new RotateError(
        'USAGE',
        `Give the hold a name of 1 to 100 characters, other than "${RESTORED}".`,
      );
    // Without a name, this reason is the mark of the hold that a restore places.
    const own = name ?? (reason === RESTORED ? 'hold-restored' : undefined);
    return this.#manual(options, (series) =>
      holdJob(series, series.calendar.readRange(period), { name: own, reason, until: end }),
    );
  }

  /** Without a name, it ends the period's only hold. */
  release(
    period: string,
    { name, ...options }: ChangeOptions & { name?: string } = {},
  ): Promise<Report> {
    return this.#manual(options, (series) =>
      releaseJob(series, series.calendar.withAllUnits().readRange(period), name),
    );
  }

  export(period: string, options: ChangeOptions = {}): Promise<Report> {
    return this.#manual(options, (series) => exportJob(series, series.calendar.readRange(period)));
  }

  restore(period: string, options: ChangeOptions = {}): Promise<Report> {
    return this.#manual(options, (series) => restoreJob(series, series.calendar.readRange(period)));
  }

  /** Removes the matching documents from the database and every export. Without `yes`, it counts them. */
  async erase(
    filter: Document,
    { db, collection, ...options }: EraseOptions = {},
  ): Promise<Report<SeriesErasure>> {
    const checked = checkedFilter(filter);
    checkReason(options.reason);
    return this.#one({ db, collection }, (maintainer) => eraseFrom(maintainer, checked, options));
  }

  /** Reads back all exports, or those of `period`. Throws a PassError if one is missing or damaged. */
  verify(selection?: Selection): Promise<Report<SeriesVerification>>;
  verify(period: string | undefined, selection?: Selection): Promise<Report<SeriesVerification>>;
  async verify(
    first?: string | Selection,
    second: Selection = {},
  ): Promise<Report<SeriesVerification>> {
    const [period, selection] = typeof first === 'object' ? [undefined, first] : [first, second];
    const collection =
      period === undefined
        ? selection.collection
        : chooseOne(this.configs, selection.collection).name;
    const report = settled(
      await this.#each({ ...selection, collection }, (one) => verifySeries(one, period)),
    );
    const hasStore = [...this.#maintainers.values()].some(
      ({ config }) => (config as RotateConfig).exportTo,
    );
    if (hasStore || report.series.some(({ exports }) => exports.length > 0)) return report;
    throw new RotateError(
      'CONFIG',
      'No series has exportTo, so there is nothing to verify. Set it in the configuration file.',
    );
  }

  /** A series that cannot be read has an `error`. */
  status(selection: Selection = {}): Promise<Report<SeriesStatus>> {
    return this.#each(selection, readStatus);
  }

  /** A series that cannot be served has an `error`. */
  check(selection: Selection = {}): Promise<Report<SeriesCheck>> {
    return this.#each(selection, checkSeries);
  }

  async history({
    limit = HISTORY_LIMIT,
    ...selection
  }: Selection & { limit?: number } = {}): Promise<HistoryEntry[]> {
    const names = this.#chosen(selection).map(({ name }) => name);
    return (
      this.#fleet?.history(selection, limit) ?? readHistory(ownDatabase(this.db), names, limit)
    ).catch((error: unknown) => Promise.reject(toRotateError(error)));
  }

  /** Throws if the selection names what is not configured. */
  #chosen({ db, collection }: Selection): SeriesConfig[] {
    if (this.#fleet || db === undefined || db === this.db.databaseName)
      return chooseSeries(this.configs, collection);
    throw new RotateError(
      'USAGE',
      `This rotator serves database "${this.db.databaseName}", not "${db}". Leave db out, or configure databases.`,
    );
  }

  async #each<S>(
    selection: Selection,
    work: (maintainer: SeriesMaintainer) => Promise<S>,
  ): Promise<Report<S>> {
    const chosen = this.#chosen(selection);
    if (this.#fleet) return { series: await this.#fleet.each(selection, work) };
    return {
      series: await pLimit(SERIES_AT_ONCE).map(chosen, (config) =>
        work(this.#maintainers.get(config)!),
      ),
    };
  }

  /** For what a person asks of one series. */
  async #one<S extends SeriesReport>(
    { db, collection }: Selection,
    work: (maintainer: SeriesMaintainer) => Promise<S>,
  ): Promise<Report<S>> {
    const { name } = chooseOne(this.configs, collection);
    if (this.#fleet && db === undefined)
      throw new RotateError('USAGE', 'Say which database is meant, with the db option.');
    const report = await this.#each({ db, collection: name }, work);
    if (report.series.length > 0) return settled(report);
    throw new RotateError('USAGE', `Database "${db}" has no collection "${name}".`);
  }

  async #pass(
    { dryRun, changeCalendar, ...selection }: ChangeOptions,
    asked: Request,
  ): Promise<Report> {
    const request = { ...asked, dryRun, changeCalendar };
    this.#chosen(selection);
    return settled(
      this.#fleet
        ? { series: await this.#fleet.pass(selection, request) }
        : await this.#each(selection, (maintainer) => maintainer.pass(request)),
    );
  }

  #manual({ dryRun, ...selection }: ChangeOptions, job: (series: Series) => Job): Promise<Report> {
    return this.#one(selection, (maintainer) =>
      maintainer.pass({ dryRun }, (opened) => [job(asRotating(opened.series))]),
    );
  }
}

function checkReason(reason?: string): void {
  if (reason && reason.length > 1000)
    throw new RotateError('USAGE', 'The reason is too long. Keep it under 1,000 characters.');
}

function checkedDate(name: string, date: Date): Date {
  const year = new Date(date).getUTCFullYear();
  if (year > 1000 && year < 9999) return new Date(date);
  throw new RotateError('USAGE', `"${name}" must be a Date between the years 1001 and 9998.`);
}

function settled<R extends Report>(report: R): R {
  if (report.series.some(({ error }) => error)) throw new PassError(report);
  return report;
}

/** With `databases` in the configuration, any `Db` of the client will do. */
export function createRotator(
  db: AnyDb,
  config: RotatorConfig,
  options: RotatorOptions = {},
): Rotator {
  const adapted = adaptDb(db);
  const { series, databases } = parseConfig(config);
  return new Rotator(adapted, series, options, databases);
}
