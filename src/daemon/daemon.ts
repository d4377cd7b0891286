import type { Db } from 'mongodb';
import { schedule, type ScheduledTask } from 'node-cron';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Config, SeriesConfig } from '../config/schema.js';
import { isSetupError } from '../errors.js';
import { readCapacity } from '../maintain/capacity.js';
import { clearHeartbeats, recordHeartbeat } from '../maintain/heartbeat.js';
import type { Request } from '../maintain/job.js';
import type { RotatorOptions } from '../maintain/maintainer.js';
import type { SeriesReport } from '../maintain/report.js';
import type { Logger } from '../maintain/runner.js';
import { ownDatabase } from '../mongo/database.js';
import { maintainerFor, PassError } from '../rotator.js';
import { serveHttp } from './http.js';
import { Metrics } from './metrics.js';
import { JobRunner } from './schedule.js';
import { Slots } from './slots.js';

type DaemonOptions = Pick<RotatorOptions, 'clock'> & { logger: Logger };

export class Daemon {
  readonly #metrics = new Metrics();
  readonly #stopping = new AbortController();
  // A swap takes four connections, and the driver's pool has 100.
  readonly #liveSlots = new Slots({ short: 4, long: 8 });
  readonly #archivesSlots = new Slots({ short: 4, long: 12 });
  readonly #served = new Set<string>();
  readonly #runners: JobRunner[] = [];
  /** Each series' first job, which starts its second. */
  readonly #leading: JobRunner[];
  readonly #latest = new Map<string, Map<string, SeriesReport>>();
  #ticker?: ScheduledTask;
  #server?: Server;

  constructor(
    private readonly db: Db,
    private readonly config: Config,
    private readonly options: DaemonOptions,
  ) {
    this.#leading = config.series.map((series) => this.#runnersFor(series));
  }

  /** Throws if the first pass shows that no series can be served without a change of set-up. */
  async start(): Promise<void> {
    const { http, series } = this.config;
    const { logger } = this.options;
    const maintainers = series.map((config) => maintainerFor(this.db, config));
    if (http) this.#server = await serveHttp(http, this.db, this.#metrics.registry);
    const refused: SeriesReport[] = [];
    for (const maintainer of maintainers) {
      const report = await maintainer.pass({}, () => []);
      if (!report.error || !isSetupError(report.error.code)) break;
      refused.push(report);
    }
    if (refused.length === maintainers.length) throw new PassError({ series: refused });
    if (this.#stopping.signal.aborted) return;

    const port = (this.#server?.address() as AddressInfo | undefined)?.port;
    logger.info(
      `started on database ${this.db.databaseName}${http ? `; metrics on ${http.host}:${port}` : ''}`,
      { port },
    );
    // A tick only says "look now". node-cron replays none that it missed, and needs none replayed.
    this.#ticker = schedule('* * * * *', () => this.look(), {
      timezone: 'UTC',
      suppressMissedWarning: true,
    });
    this.#ticker.on('execution:missed', () => this.look());
    this.look();
  }

  look(): void {
    for (const runner of this.#leading) void runner.look();
  }

  /** Waits for the steps that are under way. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#ticker?.destroy();
    await Promise.all(this.#runners.map((runner) => runner.stop()));
    this.#metrics.capacity.forget();
    if (this.#served.size > 0) await clearHeartbeats(ownDatabase(this.db), [...this.#served]);
    this.#server?.close().closeAllConnections();
  }

  #runnersFor(config: SeriesConfig): JobRunner {
    const { signal } = this.#stopping;
    const maintainer = maintainerFor(this.db, config, { ...this.options, signal });
    const pass = (slots: Slots, request: Request): Promise<SeriesReport | undefined> =>
      slots.run(async () => (signal.aborted ? undefined : maintainer.pass(request)));
    const measure = ({ name, now, steps }: SeriesReport): void => {
      if (!now) return;
      const read = readCapacity.bind(undefined, maintainer);
      this.#metrics.capacity.watch(this.db.databaseName, name, read, steps.length > 0);
    };
    const archives = new JobRunner(
      async () => {
        await this.#liveSlots.started();
        return pass(this.#archivesSlots, { refile: true, prune: true });
      },
      async (report) => {
        this.#note('archives', report);
        measure(report);
        if (report.policy !== 'rotate') await this.#beat(report);
      },
    );
    this.#runners.push(archives);
    if (config.policy !== 'rotate') return archives;
    const live = new JobRunner(
      () => pass(this.#liveSlots, { rotate: true }),
      async (report) => {
        this.#note('live', report);
        measure(report);
        // With an error and no plan, the series could not even be opened.
        if (report.now || !report.error) void archives.look();
        await this.#beat(report);
      },
    );
    this.#runners.push(live);
    return live;
  }

  /** A pass that could not even plan leaves no failure for `status` to find, so it counts as silence. */
  async #beat({ name, now }: SeriesReport): Promise<void> {
    if (!now) return;
    this.#served.add(name);
    await recordHeartbeat(ownDatabase(this.db), name);
  }

  /** Logs what has changed since the job's last pass, so that a lasting state is said once. */
  #note(job: string, report: SeriesReport): void {
    const { logger } = this.options;
    const { name: series, error, attention, notes } = report;
    const jobs = this.#latest.get(series) ?? new Map<string, SeriesReport>();
    const before = jobs.get(job);
    // A pass that could not look knows of no change in what needs a person.
    jobs.set(
      job,
      report.now || !before
        ? report
        : { ...report, attention: before.attention, notes: before.notes },
    );
    this.#latest.set(series, jobs);
    this.#metrics.record(this.db.databaseName, report, [...jobs.values()]);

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
