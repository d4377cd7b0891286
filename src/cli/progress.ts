import { SingleBar } from 'cli-progress';
import type { Progress } from '../catalog/series.js';
import { formatNumber, printable } from '../text.js';

/** Work that ends sooner than this needs no progress. */
const QUIET_MS = 1000;

/** A bar on a terminal, and a line every few seconds in a log. */
export class ProgressDisplay {
  #task?: { name: string; began: number; bar?: SingleBar };

  readonly show = ({ task: name, done, total }: Progress): void => {
    if (this.#task?.name !== name) {
      this.stop();
      this.#task = { name, began: performance.now() };
    }
    const task = this.#task;
    if (performance.now() - task.began < QUIET_MS) return;
    if (!task.bar) {
      task.bar = new SingleBar({
        format: total
          ? '{task} {bar} {percentage}% {done} of {all}, {eta_formatted} left'
          : '{task} {done}',
        barsize: 20,
        stream: process.stderr,
        noTTYOutput: true,
        notTTYSchedule: 2000,
        etaBuffer: 50,
        linewrap: true,
      });
      task.bar.start(total ?? 0, done, {
        task: printable(name),
        done: formatNumber(done),
        all: formatNumber(total ?? 0),
      });
    }
    task.bar.update(done, { done: formatNumber(done) });
  };

  stop(): void {
    this.#task?.bar?.stop();
    this.#task = undefined;
  }
}
