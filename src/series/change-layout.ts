import { setTimeout as sleep } from 'node:timers/promises';
import { endAbandonedSession } from '../mongo/sessions.js';
import { MOVE_NOTICE_MS, withLease, type Lease } from './leases.js';
import { finishRecordedMove } from './moves/recorded-move.js';
import type { AnySeries } from './series.js';
import type { LeaseKind } from './state.js';
import { refreshView } from './view.js';

interface Protocol {
  lock: LeaseKind;
  /** Wait until no reader still relies on having seen the series without this lock. */
  notice?: true;
  /** Make the reads that are under way start over. */
  raisesVersion?: true;
}

const PROTOCOLS = {
  /** Documents move between collections. Each batch raises the version as it commits. */
  move: { lock: 'move', notice: true },
  /** Restored collections get their names. Readers wait, and so see all of them or none. */
  publish: { lock: 'publish', notice: true, raisesVersion: true },
  /** A collection is renamed or dropped. That needs no notice, as a read of it fails by its UUID. */
  rename: { lock: 'move', raisesVersion: true },
  drop: { lock: 'move', raisesVersion: true },
  /** The live collection becomes an archive. No document moves, so reads carry on. */
  swap: { lock: 'swap' },
  /** Only finishes what a dead process left. */
  recover: { lock: 'move' },
} satisfies Record<string, Protocol>;

async function finishDeadMove({ db }: AnySeries, lock: Lease): Promise<void> {
  if (lock.state.mover) {
    await endAbandonedSession(db, lock.state.mover);
    await lock.update({ $unset: { mover: true } });
  }
  await finishRecordedMove(db, lock);
}

/**
 * Every change to a series' collections, or to which of them holds a document, goes through here.
 * Meanwhile writes across periods wait, and the view fails.
 *
 * `reasonToSkip` runs first, under the lock. If it gives one, that is returned and nothing changes.
 */
export async function changeLayout<T, Reason = never>(
  series: AnySeries,
  kind: keyof typeof PROTOCOLS,
  work: (lock: Lease) => Promise<T>,
  reasonToSkip?: (lock: Lease) => Promise<Reason | undefined>,
): Promise<T | Reason> {
  const protocol: Protocol = PROTOCOLS[kind];
  try {
    return await withLease(series, protocol.lock, async (lock) => {
      // A swap may run beside a move, whose process is then alive.
      if (kind !== 'swap') await finishDeadMove(series, lock);
      const reason = await reasonToSkip?.(lock);
      if (reason !== undefined) return reason;
      await Promise.all([
        protocol.raisesVersion && lock.raiseVersion(),
        protocol.notice && sleep(MOVE_NOTICE_MS),
      ]);
      return work(lock);
    });
  } finally {
    // A view that could not be refreshed keeps failing until the next pass.
    await refreshView(series).catch(() => {});
  }
}
