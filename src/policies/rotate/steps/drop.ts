import type { Document } from 'mongodb';
import { RotateError } from '../../../errors.js';
import { exportArchive, type Export } from '../../../export/export.js';
import { openStore } from '../../../export/stores/open.js';
import type { Store } from '../../../export/stores/store.js';
import { overlaps, type Range } from '../../../model/period.js';
import { dropCollection, renameCollection } from '../../../mongo/database.js';
import { heldPeriods } from '../../../series/holds.js';
import type { Lease } from '../../../series/leases.js';
import { listMembers, type Archive } from '../../../series/members.js';
import { withMoveLock } from '../../../series/moves/move.js';
import { refile } from '../../../series/moves/refile.js';
import type { Series } from '../../../series/series.js';
import { editStamp, type SeriesState } from '../../../series/state.js';
import { hasDocuments } from '../../../series/stats.js';
import { forgetPartials } from '../../../series/stored-results.js';
import { keptFilter } from '../retention.js';
import { readScattered } from '../strays.js';

const MOST_TRIES = 3;

async function rename(series: Series, archive: Archive, expiring: boolean): Promise<Archive> {
  const { naming } = series;
  const { taken } = await listMembers(series.db, series);
  const own = naming.expiring(archive.name, expiring);
  const name = taken.has(own)
    ? naming.expiring(naming.freePart(archive.period, taken), expiring)
    : own;
  await withMoveLock(series, async (lock) => {
    await lock.update({ $inc: { version: 1 } });
    await renameCollection(series.db, archive, name);
  });
  return { ...archive, name, expiring };
}

export async function reprieve(series: Series, archive: Archive): Promise<void> {
  await rename(series, archive, false);
}

interface Drop {
  archive: Archive;
  cutoff: number;
  open: Range;
}

async function dropExpiring(
  series: Series,
  { archive, cutoff, open }: Drop,
  store: Store | undefined,
  lease: Lease,
): Promise<string | undefined> {
  const { db, calendar, time } = series;
  const now = await series.now();
  const toKeep = (state: SeriesState): Document =>
    keptFilter(time, cutoff, heldPeriods(calendar, state, now));
  const isHeld = (state: SeriesState): boolean =>
    heldPeriods(calendar, state, now).some((period) => overlaps(period, archive.period));

  async function dropIfSafe(exported?: Export): Promise<boolean> {
    await lease.renew();
    const stamp = editStamp(lease.state);
    if (exported && !(await exported.isComplete())) return false;
    // Within the lock, no hold and no update can come between the last look and the drop.
    return withMoveLock(series, async (lock) => {
      if (isHeld(lock.state) || (await hasDocuments(db, archive.name, toKeep(lock.state))))
        return false;
      const untouched = stamp !== undefined && stamp === editStamp(lock.state);
      if (exported && !untouched && !(await exported.isComplete())) return false;
      await lock.update({ $inc: { version: 1 } });
      await dropCollection(db, archive);
      return true;
    });
  }

  for (let tries = 0; tries < MOST_TRIES; tries++) {
    if (isHeld(lease.state)) return 'called off, as the period has been held meanwhile';
    if (await hasDocuments(db, archive.name, toKeep(lease.state))) {
      const filter = toKeep(lease.state);
      const scattered = await readScattered(series, archive, filter, open.start);
      await refile(series, archive, filter, { closedUntil: open.start, scattered });
    }
    const exported =
      store && (await exportArchive(series, store, archive, lease, { provisional: true }));
    if (await dropIfSafe(exported)) {
      await forgetPartials(db, archive);
      return exported && `exported to ${exported.location}`;
    }
    await lease.renew();
    await exported?.withdraw();
  }
  throw new RotateError(
    'BUSY',
    `${archive.name} keeps changing, so it was not dropped. Try again.`,
  );
}

export async function drop(series: Series, step: Drop, lease: Lease): Promise<string | undefined> {
  const store = series.config.exportTo && (await openStore(series));
  // Under another name, it is out of reach of anyone who writes to the archive directly.
  const archive = step.archive.expiring ? step.archive : await rename(series, step.archive, true);
  try {
    return await dropExpiring(series, { ...step, archive }, store, lease);
  } catch (error) {
    // It may be days before someone sees to the export.
    if (error instanceof RotateError && error.code === 'EXPORT') await reprieve(series, archive);
    throw error;
  }
}
