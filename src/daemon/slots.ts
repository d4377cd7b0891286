import pLimit, { type LimitFunction } from 'p-limit';

const LONG_MS = 3000;

/** Bounds how many passes run at once. One that takes long moves to a second set of slots, out of the others' way. */
export class Slots {
  readonly #short: LimitFunction;
  readonly #long: LimitFunction;

  constructor({ short, long }: { short: number; long: number }) {
    this.#short = pLimit(short);
    this.#long = pLimit(long);
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    let running!: Promise<T>;
    await this.#short(
      () =>
        new Promise<void>((free) => {
          running = work();
          const ended = Promise.allSettled([running]);
          const moveOver = (): Promise<unknown> => (free(), ended);
          const timer = setTimeout(() => void this.#long(moveOver), LONG_MS);
          void ended.then(() => (clearTimeout(timer), free()));
        }),
    );
    return running;
  }

  /** Resolves once all that is waiting now has started. */
  started(): Promise<void> {
    return this.#short(() => {});
  }
}
