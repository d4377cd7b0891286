import type { AnySeries } from '../series/series.js';
import { clearRemains, hasSeries } from '../series/tenant.js';
import { confirmIdle, findIdle, type Idle } from './idle.js';
import type { Job, Request } from './job.js';
import { SeriesMaintainer, type Opened } from './maintainer.js';
import type { Policy } from './policy.js';
import type { SeriesReport } from './report.js';

function withoutCreate(job: Job): Job {
  return {
    ...job,
    async plan(...given) {
      const plan = await job.plan(...given);
      const create = plan.steps.find(({ action, endsSwap }) => action === 'create' && !endsSwap);
      if (!create) return plan;
      const note = `"${create.collection}" does not exist, and is left for the application to create.`;
      const steps = plan.steps.filter((step) => step !== create);
      return { ...plan, steps, notes: [...plan.notes, note] };
    },
  };
}

/** Looks after a series in one of many databases, which may lack it, or be dropped at any moment. */
export class TenantMaintainer extends SeriesMaintainer {
  #idle?: Idle;
  #lastOpened?: AnySeries;

  override async open(request: Request & { writes: boolean }): Promise<Opened> {
    const opened = await super.open(request);
    this.#lastOpened = Object.assign(opened.series, { isTenant: true });
    const { policy } = opened;
    const jobs: Policy['jobs'] = (...given) => policy.jobs(...given).map(withoutCreate);
    return { ...opened, policy: { ...policy, jobs } };
  }

  /** A database that cannot be asked counts as having the series, so that its failure is reported. */
  isPresent(): Promise<boolean> {
    return hasSeries({ db: this.db, name: this.config.name }).catch(() => true);
  }

  /** The report of a whole pass, if a cheap look shows that it would have nothing to do. */
  async idleReport(): Promise<SeriesReport | undefined> {
    // The pass that follows a failure says what is wrong.
    const report =
      this.#idle && (await confirmIdle(this.#idle, this.options.clock).catch(() => undefined));
    if (!report) this.#idle = undefined;
    return report;
  }

  /** A pass, or no report if the database does not have the series. */
  async serve(request: Request): Promise<SeriesReport | undefined> {
    this.#idle = undefined;
    if (!(await this.isPresent())) return undefined;
    const report = await this.pass(request);
    const { error, steps, attention } = report;
    if (request.dryRun) return report;
    const isStopping = this.options.signal?.aborted;
    const mayHaveWritten = error !== undefined || steps.length > 0 || isStopping;
    if (mayHaveWritten && !(await this.isPresent())) {
      // What cannot be removed is only clutter, and there is no series left to report it on.
      if (this.#lastOpened) await clearRemains(this.#lastOpened).catch(() => {});
      return undefined;
    }
    if (request.mayIdle && !error && attention.length === 0 && !isStopping) {
      this.#idle = await this.open({ writes: true })
        .then((opened) => findIdle(opened, report))
        .catch(() => undefined);
    }
    return report;
  }
}
