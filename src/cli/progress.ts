import { SingleBar } from 'cli-progress';
import ms from 'ms';
import type { Progress } from '../series/series.js';
import { formatNumber, printable } from '../text.js';

/** Work that ends sooner than this needs no progress. */
const QUIET_MS = 1000;

/** A bar on a terminal, and a line every few seconds in a log. */
export class ProgressDisplay {
  #task?: { name: string; began: number; doneAtFirst: number; bar?: SingleBar };

  readonly show = ({ task: name, done, total }: Progress): void => {
    if (this.#task?.name !== name) {
      this.stop();
      this.#task = { name, began: performance.now(), doneAtFirst: done };
    }
    const task = this.#task;
    const elapsed = performance.now() - task.began;
    if (elapsed < QUIET_MS || done === task.doneAtFirst) return;

    const left = total && (Math.max(0, total - done) * elapsed) / (done - task.doneAtFirst);
    const figures = total
      ? `${formatNumber(done)} of ${formatNumber(total)}, ${ms(Math.ceil(left! / 1000) * 1000)} left`
      : formatNumber(done);
    if (task.bar) return task.bar.update(done, { figures });
    task.bar = new SingleBar({
      format: total ? '{task} {bar} {percentage}% {figures}' : '{task} {figures}',
      barsize: 20,
      stream: process.stderr,
      noTTYOutput: true,
      notTTYSchedule: 2000,
      linewrap: true,
    });
    task.bar.start(total ?? 0, done, { task: printable(name), figures });
  };

  stop(): void {
    this.#task?.bar?.stop();
    this.#task = undefined;
  }
}
