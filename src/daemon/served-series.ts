import { readCapacity } from '../maintain/capacity.js';
import { clearHeartbeat, recordHeartbeat } from '../maintain/heartbeat.js';
import type { Request } from '../maintain/job.js';
import { loggerFor, type Logger } from '../maintain/logger.js';
import type { SeriesMaintainer } from '../maintain/maintainer.js';
import type { SeriesReport } from '../maintain/report.js';
import { TenantMaintainer } from '../maintain/tenant-maintainer.js';
import type { Metrics } from './metrics.js';
import { JobRunner } from './schedule.js';
import type { Slots } from './slots.js';

type JobName = 'live' | 'archives';

/** Well within the silence that `status` reports. */
const TENANT_HEARTBEAT_MS = 4.5 * 60_000;

/** What all the series of a daemon share. */
export interface Services {
  slots: Record<JobName, Slots>;
  metrics: Metrics;
  logger: Logger;
  signal: AbortSignal;
}

/** One series under the daemon: its jobs, and what it logs and measures of them. */
export class ServedSeries {
  readonly #archives = this.#runner('archives', { refile: true, prune: true, mayIdle: true });
  readonly #live?: JobRunner;
  readonly #tenant?: TenantMaintainer;
  readonly #logger: Logger;
  readonly #latest = new Map<JobName, SeriesReport>();
  #heartbeatAt?: number;

  constructor(
    private readonly maintainer: SeriesMaintainer,
    private readonly services: Services,
  ) {
    if (maintainer.config.policy === 'rotate') this.#live = this.#runner('live', { rotate: true });
    if (maintainer instanceof TenantMaintainer) this.#tenant = maintainer;
    this.#logger = this.#tenant ? loggerFor(this.#db, services.logger) : services.logger;
  }

  /** The first job starts the second. */
  look(): void {
    void (this.#live ?? this.#archives).look();
  }

  /** Waits for the steps that are under way. */
  async stop(): Promise<void> {
    await Promise.all([this.#live?.stop(), this.#archives.stop()]);
    if (this.#heartbeatAt !== undefined)
      await clearHeartbeat(this.maintainer.db, this.maintainer.config.name);
  }

  /** For a series that has gone. */
  forget(): void {
    if (this.#latest.size === 0) return;
    const { name: series } = this.maintainer.config;
    this.#logger.info(`${series}: dropped, and no longer served`, { series });
    this.#latest.clear();
    this.#heartbeatAt = undefined;
    this.services.metrics.forget(this.#db, series);
  }

  get #db(): string {
    return this.maintainer.db.databaseName;
  }

  #runner(job: JobName, request: Request): JobRunner {
    let isIdle = false;
    const pass = async (): Promise<SeriesReport | undefined> => {
      if (this.services.signal.aborted) return undefined;
      if (!this.#tenant) return this.maintainer.pass(request);
      const idle = this.#isFirst(job) ? await this.#tenant.idleReport() : undefined;
      isIdle = Boolean(idle);
      const report = idle ?? (await this.#tenant.serve(request));
      if (!report) this.forget();
      return report;
    };
    return new JobRunner(
      async () => {
        const { slots } = this.services;
        if (job === 'archives') await slots.live.started();
        return slots[job].run(pass);
      },
      async (report) => {
        this.#note(job, report);
        // With an error and no plan, the series could not even be opened.
        if (job === 'live' && !isIdle && (report.now || !report.error)) void this.#archives.look();
        // With no file, only the record shows a policy for which the first job has no work.
        if (job === 'live' || !this.#latest.get('live')?.now) await this.#sendHeartbeat(report);
      },
    );
  }

  #isFirst(job: JobName): boolean {
    return job === 'live' || !this.#live;
  }

  /** A pass that could not even plan leaves no failure for `status` to find, so it counts as silence. */
  async #sendHeartbeat({ name, now }: SeriesReport): Promise<void> {
    const isRecent = performance.now() - (this.#heartbeatAt ?? -Infinity) < TENANT_HEARTBEAT_MS;
    if (!now || (this.#tenant && isRecent)) return;
    this.#heartbeatAt = performance.now();
    await recordHeartbeat(this.maintainer.db, name);
  }

  /** Logs what has changed since the job's last pass, so that a lasting state is said once. */
  #note(job: JobName, report: SeriesReport): void {
    const { metrics } = this.services;
    const logger = this.#logger;
    const { name: series, error, attention, notes, now, steps } = report;
    const before = this.#latest.get(job);
    // A pass that could not look knows of no change in what needs a person.
    this.#latest.set(
      job,
      now || !before ? report : { ...report, attention: before.attention, notes: before.notes },
    );
    metrics.record(this.#db, report, [...this.#latest.values()]);
    if (now)
      metrics.capacity.watch(
        this.#db,
        series,
        () => readCapacity(this.maintainer),
        steps.length > 0,
      );

    const said = [
      ...(before?.attention.map(({ message }) => message) ?? []),
      ...(before?.notes ?? []),
    ];
    for (const message of [...attention.map((item) => item.message), ...notes]) {
      if (!said.includes(message)) logger.warn(message, { series });
    }
    if (error && error.message !== before?.error?.message)
      logger.error(`${series}: ${error.message}`, { series, code: error.code });
    if (!error && before?.error) logger.info(`${series}: working again`, { series });
    if (report.nextRotation && report.nextRotation.getTime() !== before?.nextRotation?.getTime()) {
      logger.info(`${series}: next rotation at ${report.nextRotation.toISOString()}`, { series });
    }
  }
}
