import pLimit from 'p-limit';
import { auditExports } from '../../export/audit.js';
import { listExports } from '../../export/list.js';
import type { ExportStatus } from '../../maintain/report.js';
import type { Range } from '../../model/period.js';
import { isHeldIn } from '../../series/holds.js';
import type { Members } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { spanOf } from './keep-periods.js';
import { expiryDate } from './retention.js';

export async function exportStatus(
  series: Series,
  members: Members,
  held: Range[],
): Promise<ExportStatus[]> {
  const { config, calendar } = series;
  const audited = new Map((await auditExports(series, members)).map((one) => [one._id, one]));
  // While the store is out of reach, the records still say what it should have.
  const listed = await listExports(series).catch(() =>
    listExports({ ...series, config: { ...config, exportTo: undefined } }),
  );
  return pLimit(8).map(listed, async ({ name, period, place, record }) => {
    const manifest = await place.manifest().catch(() => undefined);
    const span = spanOf(period, manifest);
    const { missing, isOnlyCopy = !members.taken.has(name) } = audited.get(name) ?? {};
    return {
      name,
      period: period.key,
      location: place.location,
      documents: manifest?.count ?? record?.documents ?? 0,
      bytes: manifest?.bytes,
      oldest: manifest?.oldest ? new Date(manifest.oldest) : undefined,
      newest: manifest?.newest ? new Date(manifest.newest) : undefined,
      inDatabase: !isOnlyCopy,
      held: isHeldIn(held, span),
      expiresAt: expiryDate(calendar, span, config.exportTo?.keepPeriods),
      ...(missing ? { missing } : !manifest && { unreadable: true }),
    };
  });
}
