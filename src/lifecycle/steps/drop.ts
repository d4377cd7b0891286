import type { Document } from 'mongodb';
import { EXPIRING, freeName, withoutExpiring } from '../../calendar/names.js';
import { overlaps, type Range } from '../../calendar/period.js';
import type { Claim } from '../../catalog/claims.js';
import { dropCollection, renameCollection } from '../../catalog/database.js';
import { heldPeriods } from '../../catalog/holds.js';
import { listMembers, type Archive } from '../../catalog/members.js';
import { forgetPartials } from '../../catalog/partials.js';
import type { Series } from '../../catalog/series.js';
import { editStamp, type SeriesState } from '../../catalog/state.js';
import { hasDocuments } from '../../catalog/stats.js';
import { exportArchive, type Export } from '../../cold/export.js';
import { openStore, type Store } from '../../cold/store.js';
import { RotateError } from '../../errors.js';
import { keptFilter } from '../retention.js';
import { readScattered } from '../strays.js';
import { fileAway } from './file-away.js';
import { withMoveTurn } from './move.js';

const MOST_TRIES = 3;

async function rename(series: Series, archive: Archive, expiring: boolean): Promise<Archive> {
  const suffix = expiring ? EXPIRING : '';
  const { taken } = await listMembers(series.db, series);
  const own = withoutExpiring(archive.name) + suffix;
  const name = taken.has(own) ? freeName(series.name, archive.period.key, taken) + suffix : own;
  await withMoveTurn(series, async (turn) => {
    await turn.update({ $inc: { version: 1 } });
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
  claim: Claim,
): Promise<string | undefined> {
  const { db, calendar, time } = series;
  const now = await series.now();
  const toKeep = (state: SeriesState): Document =>
    keptFilter(time, cutoff, heldPeriods(calendar, state, now));
  const isHeld = (state: SeriesState): boolean =>
    heldPeriods(calendar, state, now).some((period) => overlaps(period, archive.period));

  async function dropIfSafe(exported?: Export): Promise<boolean> {
    await claim.renew();
    const stamp = editStamp(claim.state);
    if (exported && !(await exported.isComplete())) return false;
    // Within the turn, no hold and no update can come between the last look and the drop.
    return withMoveTurn(series, async (turn) => {
      if (isHeld(turn.state) || (await hasDocuments(db, archive.name, toKeep(turn.state))))
        return false;
      const untouched = stamp !== undefined && stamp === editStamp(turn.state);
      if (exported && !untouched && !(await exported.isComplete())) return false;
      await turn.update({ $inc: { version: 1 } });
      await dropCollection(db, archive);
      return true;
    });
  }

  for (let tries = 0; tries < MOST_TRIES; tries++) {
    if (isHeld(claim.state)) return 'called off, as the period has been held meanwhile';
    if (await hasDocuments(db, archive.name, toKeep(claim.state))) {
      const filter = toKeep(claim.state);
      const scattered = await readScattered(series, archive, filter, open.start);
      await fileAway(series, archive, filter, { closedUntil: open.start, scattered });
    }
    const exported =
      store && (await exportArchive(series, store, archive, claim, { provisional: true }));
    if (await dropIfSafe(exported)) {
      await forgetPartials(db, archive);
      return exported && `exported to ${exported.location}`;
    }
    await claim.renew();
    await exported?.withdraw();
  }
  throw new RotateError(
    'BUSY',
    `${archive.name} keeps changing, so it was not dropped. Try again.`,
  );
}

export async function drop(series: Series, step: Drop, claim: Claim): Promise<string | undefined> {
  const store = series.config.exportTo && (await openStore(series));
  // Under another name, it is out of reach of anyone who writes to the archive directly.
  const archive = step.archive.expiring ? step.archive : await rename(series, step.archive, true);
  try {
    return await dropExpiring(series, { ...step, archive }, store, claim);
  } catch (error) {
    // It may be days before someone sees to the export.
    if (error instanceof RotateError && error.code === 'EXPORT') await reprieve(series, archive);
    throw error;
  }
}
