import type { Db } from 'mongodb';
import { schedule, type ScheduledTask } from 'node-cron';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Config } from '../config/schema.js';
import { isSetupError } from '../errors.js';
import type { Fleet } from '../maintain/fleet.js';
import type { Logger } from '../maintain/logger.js';
import type { RotatorOptions, SeriesMaintainer } from '../maintain/maintainer.js';
import type { SeriesReport } from '../maintain/report.js';
import { listDatabases } from '../mongo/database.js';
import { toRotateError } from '../mongo/errors.js';
import { fleetFor, maintainerFor, PassError } from '../rotator.js';
import { STATE } from '../series/state.js';
import { serveHttp } from './http.js';
import { Metrics } from './metrics.js';
import { ServedSeries, type Services } from './served-series.js';
import { Slots } from './slots.js';

type DaemonOptions = Pick<RotatorOptions, 'clock'> & { logger: Logger };

export class Daemon {
  readonly #stopping = new AbortController();
  readonly #services: Services;
  readonly #fleet?: Fleet;
  readonly #served = new Map<SeriesMaintainer, ServedSeries>();
  /** The series of dropped databases, until their last pass has ended. */
  readonly #leaving = new Set<Promise<void>>();
  #discovering?: Promise<void>;
  #discoveryFault?: string;
  #ticker?: ScheduledTask;
  #server?: Server;

  /** With `databases`, `db` only gives the client. */
  constructor(
    private readonly db: Db,
    private readonly config: Config,
    options: DaemonOptions,
  ) {
    const { signal } = this.#stopping;
    // A swap takes four connections, and the driver's pool has 100.
    const slots = {
      live: new Slots({ short: 4, long: 8 }),
      archives: new Slots({ short: 4, long: 12 }),
    };
    const { databases, series } = config;
    this.#services = { slots, metrics: new Metrics(databases), logger: options.logger, signal };
    if (databases) this.#fleet = fleetFor(db, databases, series, { ...options, signal });
    else this.#serve(series.map((one) => maintainerFor(db, one, { ...options, signal })));
  }

  /** Throws if the first look shows that no series can be served without a change of set-up. */
  async start(): Promise<void> {
    const { http, databases } = this.config;
    const { logger, metrics } = this.#services;
    if (http)
      this.#server = await serveHttp(http, (signal) => this.#read(signal), metrics.registry);
    await (databases ? this.#refuseBadLogin() : this.#refuseBadSetup());
    if (this.#stopping.signal.aborted) return;

    const port = (this.#server?.address() as AddressInfo | undefined)?.port;
    const where = databases
      ? `databases ${databases.join(', ')}`
      : `database ${this.db.databaseName}`;
    logger.info(`started on ${where}${http ? `; metrics on ${http.host}:${port}` : ''}`, { port });
    // A tick only says "look now". node-cron replays none that it missed, and needs none replayed.
    this.#ticker = schedule('* * * * *', () => this.look(), {
      timezone: 'UTC',
      suppressMissedWarning: true,
    });
    this.#ticker.on('execution:missed', () => this.look());
    this.look();
  }

  look(): void {
    if (!this.#fleet) return this.#lookAtEach();
    this.#discovering ??= this.#discover(this.#fleet).then(() => {
      this.#discovering = undefined;
      this.#lookAtEach();
    });
  }

  /** Waits for the steps that are under way. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#ticker?.destroy();
    await this.#discovering;
    await Promise.all([...this.#leaving, ...[...this.#served.values()].map((one) => one.stop())]);
    this.#services.metrics.capacity.forget();
    this.#server?.close().closeAllConnections();
  }

  #lookAtEach(): void {
    for (const series of this.#served.values()) series.look();
  }

  /** A read, as ping succeeds without a primary and without a login. */
  #read(signal: AbortSignal): Promise<unknown> {
    if (this.#fleet) return listDatabases(this.db, signal);
    const options = { projection: { _id: 1 }, readPreference: 'primary' as const, signal };
    return this.db.collection(STATE).findOne({}, options);
  }

  async #refuseBadSetup(): Promise<void> {
    const refused: SeriesReport[] = [];
    for (const config of this.config.series) {
      const report = await maintainerFor(this.db, config).pass({}, () => []);
      if (!report.error || !isSetupError(report.error.code)) return;
      refused.push(report);
    }
    throw new PassError({ series: refused });
  }

  /** What is wrong with today's tenants is no reason not to serve tomorrow's. */
  async #refuseBadLogin(): Promise<void> {
    await listDatabases(this.db).catch((cause: unknown) => {
      const error = toRotateError(cause);
      if (isSetupError(error.code)) throw error;
    });
  }

  /** If the databases cannot be listed, those that are known are served. */
  async #discover(fleet: Fleet): Promise<void> {
    const { logger } = this.#services;
    let fault: string | undefined;
    try {
      this.#serve(await fleet.discover());
      if (this.#served.size === 0) fault = `No database matches ${fleet.patterns.join(', ')}.`;
      if (fault && fault !== this.#discoveryFault) logger.warn(fault);
    } catch (cause) {
      const { code, message } = toRotateError(cause);
      fault = `Cannot list the databases: ${message}`;
      if (fault !== this.#discoveryFault) logger.error(fault, { code });
    }
    this.#discoveryFault = fault;
  }

  #serve(maintainers: SeriesMaintainer[]): void {
    const wanted = new Set(maintainers);
    for (const [maintainer, series] of this.#served) {
      if (wanted.delete(maintainer)) continue;
      this.#served.delete(maintainer);
      const leaving = series.stop().then(() => {
        series.forget();
        this.#leaving.delete(leaving);
      });
      this.#leaving.add(leaving);
    }
    for (const one of wanted) this.#served.set(one, new ServedSeries(one, this.#services));
  }
}
