import type { Document } from 'mongodb';
import { RotateError } from '../../../errors.js';
import { exportArchive, type Export } from '../../../export/export.js';
import { openStore } from '../../../export/stores/open.js';
import type { Store } from '../../../export/stores/store.js';
import { dropCollection, renameCollection } from '../../../mongo/database.js';
import { changeLayout } from '../../../series/change-layout.js';
import { heldPeriods, isHeldIn } from '../../../series/holds.js';
import type { Lease } from '../../../series/leases.js';
import { listMembers, type Archive } from '../../../series/members.js';
import { refile } from '../../../series/moves/refile.js';
import type { Series } from '../../../series/series.js';
import { editStamp, type SeriesState } from '../../../series/state.js';
import { hasDocuments } from '../../../series/stats.js';
import { forgetPartials } from '../../../series/stored-results.js';
import { describeExport } from '../export-jobs.js';
import type { DropStep } from '../facts.js';
import { keptFilter } from '../retention.js';
import { readScattered } from '../strays.js';
import { describeFiled } from './refile.js';

export const CALLED_OFF = 'called off, as the period has been held meanwhile';

async function rename(series: Series, archive: Archive, expiring: boolean): Promise<Archive> {
  const { naming } = series;
  const { taken } = await listMembers(series);
  const own = naming.expiring(archive.name, expiring);
  const name = taken.has(own)
    ? naming.expiring(naming.freePart(archive.period, taken), expiring)
    : own;
  await changeLayout(series, 'rename', () => renameCollection(series.db, archive, name));
  return { ...archive, name, expiring };
}

export async function cancelDrop(series: Series, archive: Archive): Promise<void> {
  await rename(series, archive, false);
}

/** An archive on its way out, under the name that it has now, and what the stages so far have made. */
interface Retired {
  archive: Archive;
  store?: Store;
  exported?: Export;
}

async function applyStage(
  series: Series,
  { action, cutoff, open }: DropStep,
  retired: Retired,
  lease: Lease,
): Promise<string | undefined> {
  const { db, config, calendar, time } = series;
  const { archive, exported } = retired;
  const now = await series.now();
  const toKeep = (state: SeriesState): Document =>
    keptFilter(time, cutoff, heldPeriods(calendar, state, now));
  const isHeld = (state: SeriesState): boolean =>
    isHeldIn(heldPeriods(calendar, state, now), archive.period);

  if (action !== 'drop' && isHeld(lease.state)) return CALLED_OFF;
  if (action === 'rescue') {
    const filter = toKeep(lease.state);
    const scattered = await readScattered(series, archive, filter, open.start);
    return describeFiled(
      await refile(series, archive, filter, { closedUntil: open.start, scattered }),
    );
  }
  if (action === 'export') {
    retired.exported = await exportArchive(series, retired.store!, archive, lease, {
      provisional: true,
    });
    return describeExport(retired.exported);
  }

  const stamp = editStamp(lease.state);
  const isCopied = async (): Promise<boolean> =>
    !config.exportTo || Boolean(await exported?.isComplete());
  // Within the lock, no hold and no update can come between this last look and the drop.
  async function mustWait({ state }: Lease): Promise<true | undefined> {
    if (isHeld(state) || (await hasDocuments(db, archive.name, toKeep(state)))) return true;
    const isUnedited = stamp !== undefined && stamp === editStamp(state);
    return isUnedited || (await isCopied()) ? undefined : true;
  }
  const drop = (): Promise<void> => dropCollection(db, archive);
  if ((await isCopied()) && !(await changeLayout(series, 'drop', drop, mustWait))) {
    await forgetPartials(db, archive);
    return exported && `exported to ${exported.location}`;
  }
  await lease.renew();
  await exported?.withdraw();
  if (isHeld(lease.state)) return CALLED_OFF;
  // The runner then plans the drop and its stages again.
  throw new RotateError(
    'LAYOUT_CHANGED',
    `${archive.name} keeps changing, so it was not dropped. Try again.`,
  );
}

/** Applies the stages of one job's drops, which come one drop after another. */
export function dropper(series: Series): (step: DropStep, lease: Lease) => Promise<string | void> {
  let carried: Retired | undefined;
  return async (step, lease) => {
    const { action, archive } = step;
    const earlier = carried?.archive.id === archive.id ? carried : undefined;
    carried = undefined;
    const retired = earlier ?? {
      // A store that cannot be opened must fail before the archive is renamed.
      store: series.config.exportTo && (await openStore(series)),
      // Under another name, it is out of reach of anyone who writes to the archive directly.
      archive: archive.expiring ? archive : await rename(series, archive, true),
    };
    try {
      const outcome =
        action === 'retire' ? undefined : await applyStage(series, step, retired, lease);
      if (action !== 'drop') carried = retired;
      return outcome;
    } catch (error) {
      // It may be days before someone sees to the export.
      if (error instanceof RotateError && error.code === 'EXPORT')
        await cancelDrop(series, retired.archive);
      throw error;
    }
  };
}
