/** Counts that may have cost a scan, kept from pass to pass while their collection looks the same. */
export class ScanCache {
  readonly #known = new Map<string, Map<string, { stamp: string; value: unknown }>>();

  /** `inputs` are all that the value depends on, the collection's count and size among them. */
  async recall<T>(id: string, topic: string, inputs: unknown, read: () => Promise<T>): Promise<T> {
    const topics = this.#known.get(id) ?? new Map<string, { stamp: string; value: unknown }>();
    this.#known.set(id, topics);
    const stamp = JSON.stringify(inputs);
    if (topics.get(topic)?.stamp !== stamp) topics.set(topic, { stamp, value: await read() });
    return topics.get(topic)!.value as T;
  }

  /** The last value that was read, whatever has changed since. */
  peek(id: string, topic: string): unknown {
    return this.#known.get(id)?.get(topic)?.value;
  }

  forget(id: string): void {
    this.#known.delete(id);
  }
}
