import { type Document } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { NAMEABLE, type Period } from '../../model/period.js';
import { rawBatches } from '../../mongo/batch-cursor.js';
import { deserialize } from '../../mongo/bson.js';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import type { CollectionRef } from '../../mongo/database.js';
import { rawId, RawValue } from '../../mongo/raw.js';
import { Filing } from '../filing.js';
import type { AnySeries } from '../series.js';
import { withMover, type Move } from './move.js';
import { MoveNotice } from './notice.js';
import type { Moved } from './recorded-move.js';

const DECODING = { bsonRegExp: true, validation: { utf8: false } } as const;
const BATCH_DOCUMENTS = 2000;
/** How many ids may wait for their batches to fill up. */
const MOST_WAITING = 100_000;
/** How long updates across periods are kept waiting at a time. */
const LOCK_MS = 1000;
/** Without transactions, reads can only succeed while the lock is released. */
const READERS_PAUSE_MS = 100;

interface FilingRules {
  /** Documents from this time on, and undated ones, go to the unfiled collection. */
  closedUntil: number;
  /** File into new parts that reject nothing. */
  lenient?: boolean;
  /** Periods of strays, oldest first. They share one lenient part, or else go unfiled where they have no archive. */
  scattered?: Period[];
  rate?: number;
  total?: number;
}

export interface Filed {
  archived: number;
  unfiled: number;
}

interface Batch {
  period?: Period;
  ids: RawValue[];
  bytes: number;
}

/** Sorts the matching documents' ids into batches that each have one destination. */
async function* batchesByPeriod(
  { db, server, time, calendar }: AnySeries,
  source: CollectionRef,
  filter: Document,
  { closedUntil, rate }: FilingRules,
  redirected: Map<string, Period | undefined>,
): AsyncGenerator<Batch> {
  const limit = Math.max(1, Math.min(BATCH_DOCUMENTS, Math.floor((rate ?? Infinity) / 4)));
  const field = `$${time.path}`;
  const projection = {
    time: { $cond: [{ $in: [{ $type: field }, time.types] }, field, null] },
    bytes: { $bsonSize: '$$ROOT' },
  };
  const find = { find: source.name, collectionUUID: source.uuid, filter, projection };
  const waiting = new Map<Period | undefined, Batch>();
  let waitingIds = 0;

  for await (const rows of rawBatches(db, server, find, limit * 4)) {
    for (const row of rows) {
      const { time: value, bytes } = deserialize(row, DECODING);
      const instant = time.instantOf(value) ?? NaN;
      const own =
        instant >= NAMEABLE.start && instant < closedUntil ? calendar.at(instant) : undefined;
      const period = own && redirected.has(own.key) ? redirected.get(own.key) : own;
      const batch = waiting.get(period) ?? { period, ids: [], bytes: 0 };
      waiting.set(period, batch);
      const id = rawId(row);
      // A copy, so that a waiting id does not keep its whole reply in memory.
      batch.ids.push(new RawValue(Buffer.from(id.bytes), id.type));
      batch.bytes += bytes as number;
      const isFull = batch.ids.length >= limit || batch.bytes >= BATCH_BYTES / 2;
      const due = ++waitingIds > MOST_WAITING ? [...waiting.values()] : isFull ? [batch] : [];
      for (const ready of due) {
        waiting.delete(ready.period);
        waitingIds -= ready.ids.length;
        yield ready;
      }
    }
  }
  yield* waiting.values();
}

/** Moves the matching documents to their own periods' archives, or else to the unfiled collection. */
export async function refile(
  series: AnySeries,
  source: CollectionRef,
  filter: Document,
  rules: FilingRules,
): Promise<Filed> {
  const filed: Filed = { archived: 0, unfiled: 0 };
  const filing = await Filing.open(series);
  const fromUnfiled = filing.members.unfiled.some(({ name }) => name === source.name);
  const { lenient, scattered = [] } = rules;
  const archived = new Set(
    filing.members.archives.flatMap(({ period, expiring }) => (expiring ? [] : period.key)),
  );
  const redirected = new Map(
    scattered
      .filter(({ key }) => lenient || !archived.has(key))
      .map(({ key }) => [key, lenient ? scattered.at(-1) : undefined]),
  );
  const lenientParts = new Map<Period, CollectionRef>();

  async function archiveFor(period: Period): Promise<CollectionRef> {
    if (!lenient) return filing.archive(period);
    if (!lenientParts.has(period))
      lenientParts.set(period, await filing.lenientPart(period, false));
    return lenientParts.get(period)!;
  }

  async function file({ period, ids }: Batch, move: Move): Promise<void> {
    let last: Moved = { count: 0, rejected: ids };
    if (period) {
      last = await move(source, await archiveFor(period), ids);
      filed.archived += last.count;
    }
    if (period && rules.lenient && last.unindexable) {
      lenientParts.set(period, await filing.lenientPart(period, true));
      last = await move(source, await archiveFor(period), last.rejected);
      filed.archived += last.count;
    }
    for (let position = 0; last.rejected.length > 0 && !fromUnfiled; position++) {
      last = await move(source, await filing.unfiled(position, last.unindexable), last.rejected);
      filed.unfiled += last.count;
    }
  }

  const began = performance.now();
  let done = 0;
  const aheadOfRate = (): number =>
    began + (done * 1000) / (rules.rate ?? Infinity) - performance.now();
  const batches = batchesByPeriod(series, source, filter, rules, redirected);
  const notice = new MoveNotice(series);
  try {
    let next = await batches.next();
    while (!next.done) {
      await withMover(series, notice, async (move) => {
        const unlockAt = performance.now() + LOCK_MS;
        while (!next.done) {
          series.signal?.throwIfAborted();
          const batch = next.value;
          [next] = await settleAll(batches.next(), file(batch, move));
          done += batch.ids.length;
          series.onProgress?.({ task: `refile ${source.name}`, done, total: rules.total });
          if (performance.now() > unlockAt || aheadOfRate() > 0) break;
        }
      });
      const pause = !next.done && series.server.topology === 'standalone' ? READERS_PAUSE_MS : 0;
      await sleep(Math.max(pause, aheadOfRate()), undefined, { signal: series.signal });
    }
  } finally {
    await notice.withdraw();
    await batches.return(undefined);
  }
  return filed;
}

/** Like Promise.all, but a failure waits for the other, so no move outlives its lock. */
async function settleAll<A, B>(a: Promise<A>, b: Promise<B>): Promise<[A, B]> {
  await Promise.allSettled([a, b]);
  return Promise.all([a, b]);
}
