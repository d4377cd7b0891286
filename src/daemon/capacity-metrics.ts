import { setTimeout as sleep } from 'node:timers/promises';
import { Gauge, type Registry } from 'prom-client';
import type { Capacity } from '../maintain/capacity.js';

const GAUGES: Record<keyof Capacity, [name: string, help: string]> = {
  documents: ['documents', 'Documents in the database.'],
  bytes: ['data_bytes', 'Their size, uncompressed and without indexes.'],
  diskBytes: ['disk_bytes', 'Their size on disk, with indexes.'],
  archives: ['archives', 'Archives in the database.'],
  exports: ['exports', 'Finished exports.'],
  exportedDocuments: ['exported_documents', 'Documents in exports.'],
  exportedBytes: ['exported_bytes', 'Their size, uncompressed.'],
};
const FRESH_MS = 5 * 60_000;
/** Many series are measured less often, so that the load stays at one series a second. */
const FRESH_MS_PER_SERIES = 1000;
const SCRAPE_WAIT_MS = 1000;

interface Watched {
  labels: { db: string; series: string };
  read: () => Promise<Capacity>;
  readAt: number;
  capacity?: Capacity;
}

/** Sizes are measured only for a scrape, one series at a time, so that they add nothing to a pass. */
export class CapacityMetrics {
  readonly #watched = new Map<string, Watched>();
  #refreshing?: Promise<unknown>;

  constructor(registry: Registry, prefix: string) {
    for (const [field, [name, help]] of Object.entries(GAUGES)) {
      const gauge: Gauge = new Gauge({
        name: prefix + name,
        help,
        labelNames: ['db', 'series'],
        registers: [registry],
        collect: async () => {
          await this.#refresh();
          gauge.reset();
          for (const { labels, capacity } of this.#watched.values()) {
            const value = capacity?.[field as keyof Capacity];
            if (value !== undefined) gauge.set(labels, value);
          }
        },
      });
    }
  }

  /** For after each pass. A series that `hasChanged` is measured again at the next scrape. */
  watch(db: string, series: string, read: Watched['read'], hasChanged: boolean): void {
    const key = `${db}.${series}`;
    const known = this.#watched.get(key);
    if (!known) this.#watched.set(key, { labels: { db, series }, read, readAt: -Infinity });
    else if (hasChanged) known.readAt = -Infinity;
  }

  /** Lets go of one series, of a database's, or of all. */
  forget(db?: string, series?: string): void {
    for (const [key, { labels }] of this.#watched) {
      if ((db ?? labels.db) === labels.db && (series ?? labels.series) === labels.series)
        this.#watched.delete(key);
    }
  }

  /** A scrape waits briefly. What takes longer goes on, and shows at the next one. */
  async #refresh(): Promise<void> {
    this.#refreshing ??= this.#measureStale().finally(() => (this.#refreshing = undefined));
    await Promise.race([this.#refreshing, sleep(SCRAPE_WAIT_MS, undefined, { ref: false })]);
  }

  async #measureStale(): Promise<void> {
    const freshMs = Math.max(FRESH_MS, this.#watched.size * FRESH_MS_PER_SERIES);
    for (const one of this.#watched.values()) {
      if (performance.now() - one.readAt < freshMs) continue;
      one.readAt = performance.now();
      // A pass reports what is wrong with the series. Here, the last figures stand.
      one.capacity = await one.read().catch(() => one.capacity);
    }
  }
}
