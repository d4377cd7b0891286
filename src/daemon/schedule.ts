import type { SeriesReport } from '../maintain/report.js';

/** A boundary nearer than this gets a timer of its own; the minute's tick sees to the rest. */
const HORIZON_MS = 90_000;
const RETRY_MS = 3000;
/** A failing export may read gigabytes each time, so the archives' job backs off, up to this. */
const LONGEST_REST_MS = 15 * 60_000;

/** Infinity where only the minute's tick calls for another pass. */
function nextPassInMs({ error, nextRotation, now }: SeriesReport): number {
  if (error) return error.retryable ? RETRY_MS : Infinity;
  const untilRotation = nextRotation && now ? nextRotation.getTime() - now.getTime() : Infinity;
  return untilRotation > 0 ? untilRotation : RETRY_MS;
}

/** Runs one job of one series whenever it is told to look, and never twice at once. */
export class JobRunner {
  #running?: Promise<void>;
  #again = false;
  #timer?: NodeJS.Timeout;
  #failures = 0;
  #restsUntil = 0;
  #isStopped = false;

  constructor(
    /** Gives no report if the daemon was stopped before its turn came, or if the series is not there. */
    private readonly pass: () => Promise<SeriesReport | undefined>,
    private readonly onReport: (report: SeriesReport) => void | Promise<void>,
  ) {}

  /** Resolves when a pass that began after this call has ended. */
  look(): Promise<void> {
    if (this.#isStopped || performance.now() < this.#restsUntil) return Promise.resolve();
    this.#again = true;
    return (this.#running ??= this.#run());
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    await this.#running;
  }

  async #run(): Promise<void> {
    while (this.#again && !this.#isStopped) {
      this.#again = false;
      const report = await this.pass();
      if (!report) continue;
      this.#scheduleNext(report);
      await this.onReport(report);
    }
    this.#running = undefined;
  }

  #scheduleNext(report: SeriesReport): void {
    clearTimeout(this.#timer);
    this.#failures = report.error?.code === 'EXPORT' ? this.#failures + 1 : 0;
    if (this.#failures > 0) {
      this.#again = false;
      this.#restsUntil =
        performance.now() + Math.min(LONGEST_REST_MS, 15_000 * 2 ** this.#failures);
    }
    const delay = nextPassInMs(report);
    if (delay < HORIZON_MS && !this.#isStopped)
      this.#timer = setTimeout(() => void this.look(), delay);
  }
}
