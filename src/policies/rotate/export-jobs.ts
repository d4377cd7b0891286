import { RotateError } from '../../errors.js';
import { exportArchive, type Export } from '../../export/export.js';
import { exportsToRestore, restore } from '../../export/restore.js';
import { openStore } from '../../export/stores/open.js';
import type { Store } from '../../export/stores/store.js';
import { oneOff, type Job, type Plan, type Step } from '../../maintain/job.js';
import type { Period } from '../../model/period.js';
import { RESTORED } from '../../series/holds.js';
import { listMembers, type Archive } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { plural } from '../../text.js';
import { changeHolds } from './hold-jobs.js';

export function describeExport({ documents, location }: Export): string {
  return `${plural(documents, 'document')} verified at ${location}`;
}

export function exportJob(series: Series, period: Period): Job<Step & { archive: Archive }> {
  let store: Store;
  const plan = async (): Promise<Partial<Plan<Step & { archive: Archive }>>> => {
    store = await openStore(series);
    const archives = (await listMembers(series)).archives.filter(
      (archive) => archive.period.key === period.key,
    );
    if (archives.length === 0) {
      throw new RotateError(
        'USAGE',
        `"${series.name}" has no archive of ${period.key}. "mongo-rotate status" lists its periods.`,
      );
    }
    return {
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

export function restoreJob(series: Series, period: Period): Job {
  const plan = async (): Promise<Partial<Plan>> => {
    const parts = await exportsToRestore(series, period);
    const reason = `from ${parts.map(({ location }) => location).join(', ')}`;
    return {
      steps: [{ action: 'restore', collection: parts.map(({ name }) => name).join(', '), reason }],
    };
  };
  return oneOff(series, 'archives', plan, async (_step, lease) =>
    restore(series, period, await exportsToRestore(series, period), lease, () =>
      changeHolds(lease, [{ period: period.key, reason: RESTORED }], []),
    ),
  );
}
