import { deleteExportRecord, writeExportRecord } from '../../../export/records.js';
import { explainFailure } from '../../../export/verify.js';
import { changeLayout } from '../../../series/change-layout.js';
import { heldPeriods } from '../../../series/holds.js';
import type { Lease } from '../../../series/leases.js';
import type { Series } from '../../../series/series.js';
import { forgetExportPartials } from '../../../series/stored-results.js';
import { plural } from '../../../text.js';
import type { AgedExport } from '../facts.js';
import { isExportHeld } from '../plan/keep.js';
import { CALLED_OFF } from './drop.js';

/** The record is marked first and deleted last, so that what a killed process leaves is not "missing". */
export async function deleteExport(
  series: Series,
  target: AgedExport,
  lease: Lease,
): Promise<string> {
  const { name: _id, period, place, record, documents } = target;
  const { location } = place;
  const now = await series.now();
  async function remove(): Promise<string> {
    const entry = { provisional: false, documents: documents ?? 0, ...record };
    await writeExportRecord(series, {
      ...entry,
      _id,
      period: period.key,
      location,
      deleting: true,
    });
    await place
      .remove(lease)
      .catch(
        explainFailure(
          `The export at ${location} could not be deleted`,
          'Fix that, and run it again.',
        ),
      );
    await forgetExportPartials(series.db, record?.source);
    await deleteExportRecord(series, _id);
    return documents === undefined ? location : `${plural(documents, 'document')} at ${location}`;
  }
  // Within the lock, no hold can come between this last look and the deletion.
  return changeLayout(series, 'drop', remove, ({ state }) => {
    const isHeld = isExportHeld(target, heldPeriods(series.calendar, state, now));
    return Promise.resolve(isHeld ? CALLED_OFF : undefined);
  });
}
