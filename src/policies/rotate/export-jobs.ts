import { RotateError } from '../../errors.js';
import { exportArchive, type Export } from '../../export/export.js';
import { exportsToRestore, restore } from '../../export/restore.js';
import { openStore } from '../../export/stores/open.js';
import type { Store } from '../../export/stores/store.js';
import { oneOff, type Job, type Plan, type Step } from '../../maintain/job.js';
import { periodsLacking, rangeKey, type Period } from '../../model/period.js';
import { RESTORED } from '../../series/holds.js';
import { listMembers, type Archive } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { listNames, plural } from '../../text.js';
import { changeHolds } from './hold-jobs.js';

export function describeExport({ documents, location }: Export): string {
  return `${plural(documents, 'document')} verified at ${location}`;
}

export function exportJob(series: Series, periods: Period[]): Job<Step & { archive: Archive }> {
  let store: Store;
  const plan = async (): Promise<Partial<Plan<Step & { archive: Archive }>>> => {
    store = await openStore(series);
    const archives = (await listMembers(series)).archives.filter(({ period }) =>
      periods.some(({ key }) => key === period.key),
    );
    if (archives.length === 0) {
      throw new RotateError(
        'USAGE',
        `"${series.name}" has no archive of ${rangeKey(periods)}. "mongo-rotate status" lists its periods.`,
      );
    }
    const gaps = periodsLacking(periods, archives);
    return {
      notes: gaps.length > 0 ? [`There is no archive of ${listNames(gaps)}.`] : [],
      steps: archives.map((archive) => ({
        action: 'export',
        collection: archive.name,
        reason: 'as asked',
        archive,
      })),
    };
  };
  return oneOff(series, 'archives', plan, async ({ archive }, lease) =>
    describeExport(await exportArchive(series, store, archive, lease, { provisional: false })),
  );
}

/** Each period is a step of its own, so a restore that is run again carries on where it stopped. */
export function restoreJob(series: Series, periods: Period[]): Job<Step & { period: Period }> {
  const plan = async (): Promise<Partial<Plan<Step & { period: Period }>>> => {
    const exports = await exportsToRestore(series, periods);
    const steps = periods.flatMap((period) => {
      const parts = exports.filter((one) => one.period.key === period.key);
      if (parts.length === 0) return [];
      const collection = parts.map(({ name }) => name).join(', ');
      const reason = `from ${parts.map(({ place }) => place.location).join(', ')}`;
      return { action: 'restore', collection, reason, period };
    });
    const gaps = listNames(periodsLacking(periods, exports));
    return { steps, notes: gaps ? [`Not exported, or in the database already: ${gaps}.`] : [] };
  };
  return oneOff(series, 'archives', plan, async ({ period }, lease) =>
    restore(series, period, await exportsToRestore(series, [period]), lease, () =>
      changeHolds(lease, [{ period: period.key, reason: RESTORED }], []),
    ),
  );
}
