import type { Document } from 'mongodb';
import { RotateError } from '../../../errors.js';
import { exportArchive, type Export } from '../../../export/export.js';
import { openStore } from '../../../export/stores/open.js';
import type { Store } from '../../../export/stores/store.js';
import { overlaps } from '../../../model/period.js';
import { dropCollection, renameCollection } from '../../../mongo/database.js';
import { changeLayout } from '../../../series/change-layout.js';
import { heldPeriods } from '../../../series/holds.js';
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

const MOST_TRIES = 3;
const CALLED_OFF = 'called off, as the period has been held meanwhile';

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

/** An archive on its way out, under the name that it has now. */
interface Retired {
  archive: Archive;
  exported?: Export;
}

/** Applies the stages of one job's drops, and passes what each stage made on to the next. */
export class Drops {
  readonly #retired = new Map<string, Retired>();
  readonly #tries = new Map<string, number>();

  constructor(private readonly series: Series) {}

  async apply(step: DropStep, lease: Lease): Promise<string | undefined> {
    const { series } = this;
    const { id } = step.archive;
    const store = series.config.exportTo && (await openStore(series));
    // Under another name, it is out of reach of anyone who writes to the archive directly.
    const retired = this.#retired.get(id) ?? {
      archive: step.archive.expiring ? step.archive : await rename(series, step.archive, true),
    };
    if (step.action === 'retire') return void this.#retired.set(id, retired);
    this.#retired.delete(id);
    try {
      const outcome = await this.#stage(step, retired, store, lease);
      if (step.action !== 'drop') this.#retired.set(id, retired);
      return outcome;
    } catch (error) {
      // It may be days before someone sees to the export.
      if (error instanceof RotateError && error.code === 'EXPORT')
        await cancelDrop(series, retired.archive);
      throw error;
    }
  }

  async #stage(
    { action, cutoff, open }: DropStep,
    retired: Retired,
    store: Store | undefined,
    lease: Lease,
  ): Promise<string | undefined> {
    const { series } = this;
    const { db, calendar, time } = series;
    const { archive, exported } = retired;
    const now = await series.now();
    const toKeep = (state: SeriesState): Document =>
      keptFilter(time, cutoff, heldPeriods(calendar, state, now));
    const isHeld = (state: SeriesState): boolean =>
      heldPeriods(calendar, state, now).some((period) => overlaps(period, archive.period));

    if (action !== 'drop') {
      if (isHeld(lease.state)) return CALLED_OFF;
      if (action === 'export') {
        retired.exported = await exportArchive(series, store!, archive, lease, {
          provisional: true,
        });
        return describeExport(retired.exported);
      }
      const filter = toKeep(lease.state);
      const scattered = await readScattered(series, archive, filter, open.start);
      return describeFiled(
        await refile(series, archive, filter, { closedUntil: open.start, scattered }),
      );
    }

    const stamp = editStamp(lease.state);
    const isCopied = async (): Promise<boolean> => !store || Boolean(await exported?.isComplete());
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
    const tries = (this.#tries.get(archive.id) ?? 0) + 1;
    this.#tries.set(archive.id, tries);
    // LAYOUT_CHANGED has the runner plan the drop and its stages again.
    const code = tries < MOST_TRIES ? 'LAYOUT_CHANGED' : 'BUSY';
    throw new RotateError(
      code,
      `${archive.name} keeps changing, so it was not dropped. Try again.`,
    );
  }
}
