import { setMaxListeners } from 'node:events';
import type { Driver } from '../../mongo/driver.js';
import { hasCode, SERVER_CODES } from '../../mongo/errors.js';
import { wholeNumber } from '../plan/options.js';

interface Limits {
  maxTimeMS?: number;
  timeoutMS?: number;
  signal?: AbortSignal;
}

/** A caller's `maxTimeMS`, `timeoutMS` and `signal`, held over all the commands of one query. */
export class TimeLimit {
  /** Aborted by any of them. Absent if the caller gave none. */
  readonly signal?: AbortSignal;
  readonly #limitMs: number;
  /** The limit is `timeoutMS`, for which the driver has an error of its own. */
  readonly #isTimeout: boolean;
  readonly #expiry?: AbortController;
  #spentMs = 0;
  #workingSince = 0;

  constructor(
    { maxTimeMS, timeoutMS, signal }: Limits,
    private readonly driver: Driver,
  ) {
    const onServer = wholeNumber('maxTimeMS', maxTimeMS || 0, 0) || Infinity;
    const onClient = wholeNumber('timeoutMS', timeoutMS || 0, 0) || Infinity;
    this.#limitMs = Math.min(onServer, onClient);
    this.#isTimeout = onClient < onServer;
    if (this.#limitMs < Infinity) this.#expiry = new AbortController();
    if (!signal && !this.#expiry) return;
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

  #expired(): Error {
    if (this.#isTimeout)
      return new this.driver.MongoOperationTimeoutError(`Expired after ${this.#limitMs}ms`);
    return new this.driver.MongoServerError({
      message: 'operation exceeded time limit',
      code: SERVER_CODES.MaxTimeMSExpired,
      codeName: 'MaxTimeMSExpired',
    });
  }

  async #race<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    this.#workingSince = performance.now();
    const expire = (): void => this.#expiry!.abort(this.#expired());
    const timer = this.#expiry && setTimeout(expire, this.left);
    let onAbort = (): void => {};
    const aborted = new Promise<never>((_, reject) => {
      signal.addEventListener('abort', (onAbort = () => reject(signal.reason as Error)));
    });
    try {
      return await Promise.race([aborted, work()]);
    } catch (error) {
      throw this.#isTimeout && hasCode(error, 'MaxTimeMSExpired') ? this.#expired() : error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', onAbort);
      this.#spentMs += performance.now() - this.#workingSince;
    }
  }
}
