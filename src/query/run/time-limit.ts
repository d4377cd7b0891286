import { setMaxListeners } from 'node:events';
import { OWN_DRIVER, type Driver } from '../../mongo/driver.js';
import { SERVER_CODES } from '../../mongo/errors.js';
import { wholeNumber, type ReadOptions } from '../plan/options.js';

/** A caller's `maxTimeMS` and `signal`, held over all the commands of one query. */
export class TimeLimit {
  /** Aborted by either of them. Absent if the caller gave neither. */
  readonly signal?: AbortSignal;
  readonly #limitMs: number;
  readonly #expiry?: AbortController;
  #spentMs = 0;
  #workingSince = 0;

  constructor(
    { maxTimeMS, signal }: Pick<ReadOptions, 'maxTimeMS' | 'signal'>,
    private readonly driver: Driver = OWN_DRIVER,
  ) {
    this.#limitMs = maxTimeMS ? wholeNumber('maxTimeMS', maxTimeMS, 0) : 0;
    if (maxTimeMS) this.#expiry = new AbortController();
    if (!signal && !maxTimeMS) return;
    this.signal = AbortSignal.any([signal ?? [], this.#expiry?.signal ?? []].flat());
    setMaxListeners(0, this.signal);
  }

  /** For a command's `maxTimeMS`. */
  get left(): number | undefined {
    if (!this.#expiry) return undefined;
    const spent = this.#spentMs + performance.now() - this.#workingSince;
    return Math.max(1, Math.ceil(this.#limitMs - spent));
  }

  /** Counts `work` against the limit. As with the server's limit, the consumer's time is free. */
  count<T>(work: () => Promise<T>): Promise<T> {
    return this.signal ? this.#race(work, this.signal) : work();
  }

  async #race<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    this.#workingSince = performance.now();
    const expire = (): void =>
      this.#expiry!.abort(
        new this.driver.MongoServerError({
          message: 'operation exceeded time limit',
          code: SERVER_CODES.MaxTimeMSExpired,
          codeName: 'MaxTimeMSExpired',
        }),
      );
    const timer = this.#expiry && setTimeout(expire, this.left);
    let onAbort = (): void => {};
    const aborted = new Promise<never>((_, reject) => {
      signal.addEventListener('abort', (onAbort = () => reject(signal.reason as Error)));
    });
    try {
      return await Promise.race([aborted, work()]);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', onAbort);
      this.#spentMs += performance.now() - this.#workingSince;
    }
  }
}
