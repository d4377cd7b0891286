import type { MongoClient } from 'mongodb';
import { withEditLock, type Lease } from '../series/leases.js';
import type { SeriesId } from '../series/series.js';

/** After this, later writes queue for a new lock, behind any rotation or refile that is waiting. */
const JOINABLE_MS = 100;

/** The writes of one process that use one edit lock. Each with its own, hundreds would swamp the state. */
class Group {
  readonly #granted: Promise<Lease>;
  #released!: Promise<void>;
  #release!: () => void;
  #members = 0;
  #closesAt = Infinity;

  constructor(series: SeriesId, patienceMs?: number) {
    const emptied = new Promise<void>((resolve) => (this.#release = resolve));
    this.#granted = new Promise((resolve, reject) => {
      const hold = (lease: Lease): Promise<void> => {
        this.#closesAt = performance.now() + JOINABLE_MS;
        resolve(lease);
        return emptied;
      };
      this.#released = withEditLock(series, hold, { writeConcern: { w: 1 }, patienceMs }).catch(
        reject,
      );
    });
  }

  get isOpen(): boolean {
    return performance.now() < this.#closesAt;
  }

  async run<T>(work: (lease: Lease) => Promise<T>): Promise<T> {
    this.#members++;
    try {
      return await work(await this.#granted);
    } finally {
      if (--this.#members === 0) {
        this.#closesAt = 0;
        this.#release();
        await this.#released;
      }
    }
  }
}

const groups = new WeakMap<MongoClient, Map<string, Group>>();

/** Runs `work` while no document changes its collection and no rotation takes place. */
export async function withSharedEditLock<T>(
  series: SeriesId,
  patienceMs: number | undefined,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  const { client, databaseName } = series.db;
  const open = groups.get(client) ?? new Map<string, Group>();
  const key = `${patienceMs} ${databaseName}.${series.name}`;
  const joined = open.get(key);
  const group = joined?.isOpen ? joined : new Group(series, patienceMs);
  groups.set(client, open.set(key, group));
  return group.run(work).finally(() => !open.get(key)?.isOpen && open.delete(key));
}
