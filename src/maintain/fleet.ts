import type { Db } from 'mongodb';
import pLimit from 'p-limit';
import type { Selection } from '../config/choose.js';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import { DatabaseTemplate, matchingDatabases } from '../model/database-names.js';
import { listDatabases, ownDatabase } from '../mongo/database.js';
import { toRotateError } from '../mongo/errors.js';
import { sharedInspection } from '../mongo/server.js';
import { readHistory, type HistoryEntry } from '../series/history.js';
import type { Request } from './job.js';
import { loggerFor } from './logger.js';
import { SERIES_AT_ONCE, type RotatorOptions } from './maintainer.js';
import type { Policies } from './policy.js';
import type { SeriesReport } from './report.js';
import { TenantMaintainer } from './tenant-maintainer.js';

/** The configured series in every database that matches `databases`. */
export class Fleet {
  #tenants = new Map<string, TenantMaintainer[]>();
  readonly #inspect = sharedInspection();
  readonly #limit = pLimit(SERIES_AT_ONCE);

  /** `db` only gives the client. */
  constructor(
    private readonly db: Db,
    readonly patterns: string[],
    private readonly configs: SeriesConfig[],
    private readonly policies: Policies,
    private readonly options: RotatorOptions,
  ) {}

  /**
   * Each series of each database that matches now, whether or not that has it. A maintainer
   * stays the same one for as long as its database is listed.
   */
  async discover({ db, collection }: Selection = {}): Promise<TenantMaintainer[]> {
    const listed = await listDatabases(this.db).catch((error: unknown) =>
      Promise.reject(toRotateError(error)),
    );
    const exportsTo = this.configs.flatMap((config) =>
      config.policy === 'rotate' && config.exportTo && 'database' in config.exportTo
        ? new DatabaseTemplate(config.exportTo.database)
        : [],
    );
    const names = matchingDatabases(listed, this.patterns, exportsTo).sort();
    this.#tenants = new Map(
      names.map((name) => [name, this.#tenants.get(name) ?? this.#maintainersFor(name)]),
    );
    const chosen = db === undefined ? [...this.#tenants.values()].flat() : this.#tenants.get(db);
    if (chosen) return chosen.filter(({ config }) => (collection ?? config.name) === config.name);
    throw new RotateError(
      'USAGE',
      `There is no database "${db}" among ${this.patterns.join(', ')}. Check its name.`,
    );
  }

  /** Runs `work` for each series that is there, a few at a time. */
  async each<T>(
    selection: Selection,
    work: (tenant: TenantMaintainer) => Promise<T>,
  ): Promise<(T & { db: string })[]> {
    const results = await this.#limit.map(await this.discover(selection), async (tenant) =>
      (await tenant.isPresent()) ? [{ db: tenant.db.databaseName, ...(await work(tenant)) }] : [],
    );
    return results.flat();
  }

  /** Every rotation comes before any refile, export or drop. */
  async pass(selection: Selection, request: Request): Promise<SeriesReport[]> {
    const tenants = await this.discover(selection);
    const serve = async (tenant: TenantMaintainer, part: Request): Promise<SeriesReport | void> =>
      this.options.signal?.aborted ? undefined : tenant.serve({ ...request, ...part });
    const rotations = await this.#limit.map(tenants, async (tenant) => {
      const idle = request.mayIdle && (await tenant.idleReport());
      if (idle) return { idle };
      const isEarly = request.rotate && !request.dryRun;
      const only = { refile: false, prune: false, mayIdle: false };
      return { first: isEarly ? await serve(tenant, only) : undefined };
    });
    const reports = await this.#limit.map(tenants, async (tenant, position) => {
      const { idle, first } = rotations[position]!;
      // After a failed rotation, as after one that was forced, there is to be no second.
      const rest = first ? { force: false, rotate: !first.error } : {};
      const report = idle ?? joined(first, await serve(tenant, rest));
      return report ? [{ db: tenant.db.databaseName, ...report }] : [];
    });
    return reports.flat();
  }

  /** The newest `limit` entries of all the databases, oldest first. */
  async history(selection: Selection, limit: number): Promise<HistoryEntry[]> {
    let newest: HistoryEntry[] = [];
    await this.#limit.map(await this.discover(selection), async ({ db, config }) => {
      const entries = await readHistory(db, [config.name], limit);
      newest = [...newest, ...entries.map((entry) => ({ db: db.databaseName, ...entry }))]
        .sort((a, b) => a.at.getTime() - b.at.getTime())
        .slice(-limit);
    });
    return newest;
  }

  #maintainersFor(name: string): TenantMaintainer[] {
    const logger = this.options.logger && loggerFor(name, this.options.logger);
    const db = ownDatabase(this.db, name);
    return this.configs.map(
      (config) =>
        new TenantMaintainer(db, config, this.policies, { ...this.options, logger }, this.#inspect),
    );
  }
}

function joined(first?: SeriesReport | void, second?: SeriesReport | void): SeriesReport | void {
  if (!first || !second) return second ?? first;
  return {
    ...second,
    nextRotation: second.nextRotation ?? first.nextRotation,
    steps: [...first.steps, ...second.steps],
    attention: first.error ? [...first.attention, ...second.attention] : second.attention,
    notes: [...new Set([...first.notes, ...second.notes])],
    ...(first.error && { error: first.error }),
  };
}
