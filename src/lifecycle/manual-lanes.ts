import type { Period } from '../calendar/period.js';
import { RESTORED } from '../catalog/holds.js';
import { listMembers, type Archive } from '../catalog/members.js';
import type { Series } from '../catalog/series.js';
import { exportArchive } from '../cold/export.js';
import { restore, slotsToRestore } from '../cold/restore.js';
import { openStore } from '../cold/store.js';
import { RotateError } from '../errors.js';
import { plural } from '../text.js';
import { changeHolds } from './hold-lanes.js';
import { oneOff, type Lane, type Plan, type Step } from './lane.js';

export function exportLane(series: Series, period: Period): Lane<Step & { archive: Archive }> {
  const plan = async (): Promise<Partial<Plan<Step & { archive: Archive }>>> => {
    await openStore(series);
    const archives = (await listMembers(series.db, series)).archives.filter(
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
  return oneOff(series, 'archives', plan, async ({ archive }, claim) => {
    const { documents, location } = await exportArchive(
      series,
      await openStore(series),
      archive,
      claim,
      { provisional: false },
    );
    return `${plural(documents, 'document')} verified at ${location}`;
  });
}

export function restoreLane(series: Series, period: Period): Lane {
  const slots = async (): ReturnType<typeof slotsToRestore> =>
    slotsToRestore(series, await openStore(series), period);
  const plan = async (): Promise<Partial<Plan>> => {
    const parts = await slots();
    const reason = `from ${parts.map(({ location }) => location).join(', ')}`;
    return {
      steps: [{ action: 'restore', collection: parts.map(({ name }) => name).join(', '), reason }],
    };
  };
  return oneOff(series, 'archives', plan, async (_step, claim) =>
    restore(series, period, await slots(), claim, () =>
      changeHolds(claim, [{ period: period.key, reason: RESTORED }], []),
    ),
  );
}
