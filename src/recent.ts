/** Keeps a promise while it is pending or young, but never one that has failed. */
export class Recent<T> {
  #value?: Promise<T>;
  #askedAt = 0;

  constructor(private readonly lifetimeMs: number) {}

  get(load: () => Promise<T>): Promise<T> {
    if (this.#value && performance.now() - this.#askedAt < this.lifetimeMs) return this.#value;
    const value = (this.#value = load());
    this.#askedAt = performance.now();
    value.catch(() => this.#value === value && (this.#value = undefined));
    return value;
  }
}
