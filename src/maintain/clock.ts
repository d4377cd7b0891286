import { formatDuration } from '../text.js';

/** Clocks may disagree by this much before it counts as a fault. */
const TOLERANCE_MS = 3_600_000;

/** The server's time, compared with the host's clock and the process's uptime to notice a wrong one. */
export class Clock {
  #last?: { time: number; uptime: number };
  #jumpedMs = 0;
  #aheadOfHostMs = 0;
  #toleranceMs = TOLERANCE_MS;

  constructor(
    private readonly serverTime: () => Promise<number>,
    private readonly replacement?: () => Date,
  ) {}

  /** A clock that the caller supplies may move by this much at once. */
  allowSteps(ms: number): void {
    if (this.replacement) this.#toleranceMs = ms;
  }

  async now(): Promise<number> {
    const time = this.replacement ? this.replacement().getTime() : await this.serverTime();
    const uptime = performance.now();
    const jump = this.#last ? time - this.#last.time - (uptime - this.#last.uptime) : 0;
    // A jump back makes up for one ahead.
    if (Math.abs(jump) > this.#toleranceMs) this.#jumpedMs += jump;
    this.#last = { time, uptime };
    if (!this.replacement) this.#aheadOfHostMs = time - Date.now();
    return time;
  }

  /** Why the time may be later than it really is, if there is a reason to think so. */
  get doubt(): string | undefined {
    if (this.#aheadOfHostMs > TOLERANCE_MS)
      return `the server's clock is ${formatDuration(this.#aheadOfHostMs)} ahead of this host's`;
    return this.#jumpedMs > this.#toleranceMs
      ? `the clock jumped ${formatDuration(this.#jumpedMs)} ahead`
      : undefined;
  }

  /** For when a jump has been recorded as a pause, or confirmed. */
  forgetJumps(): void {
    this.#jumpedMs = 0;
  }
}
