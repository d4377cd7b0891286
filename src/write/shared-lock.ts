import type { MongoClient } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { withEditLock, type Lease } from '../series/leases.js';
import { NOTICE_MS } from '../series/moves/notice.js';
import type { SeriesId } from '../series/series.js';

/** After this, later writes queue for a new lock, behind any rotation or refile that is waiting. */
const JOINABLE_MS = 100;

export type LockKind = 'edit' | 'rekey';

/** The writes of one process that use one lock. Each with its own, hundreds would swamp the state. */
class Group {
  readonly #granted: Promise<Lease>;
  /** A rekey lock is exclusive, so its writes take turns. */
  readonly #limit: LimitFunction;
  #released!: Promise<void>;
  #release!: () => void;
  #members = 0;
  #closesAt = Infinity;

  constructor(series: SeriesId, kind: LockKind, patienceMs?: number) {
    this.#limit = pLimit(kind === 'rekey' ? 1 : Infinity);
    const emptied = new Promise<void>((resolve) => (this.#release = resolve));
    this.#granted = new Promise((resolve, reject) => {
      const hold = async (lease: Lease): Promise<void> => {
        if (kind === 'rekey') await sleep(NOTICE_MS);
        this.#closesAt = performance.now() + JOINABLE_MS;
        resolve(lease);
        return emptied;
      };
      this.#released = withEditLock(
        series,
        hold,
        { writeConcern: { w: 1 }, patienceMs },
        kind,
      ).catch(reject);
    });
  }

  get isOpen(): boolean {
    return performance.now() < this.#closesAt;
  }

  async run<T>(work: (lease: Lease) => Promise<T>): Promise<T> {
    this.#members++;
    try {
      return await this.#limit(work, await this.#granted);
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
  kind: LockKind,
  patienceMs: number | undefined,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  const { client, databaseName } = series.db;
  const open = groups.get(client) ?? new Map<string, Group>();
  const key = `${kind} ${patienceMs} ${databaseName}.${series.name}`;
  const joined = open.get(key);
  const group = joined?.isOpen ? joined : new Group(series, kind, patienceMs);
  groups.set(client, open.set(key, group));
  return group.run(work).finally(() => !open.get(key)?.isOpen && open.delete(key));
}
