import { overlaps } from '../calendar/period.js';
import { withClaim } from '../catalog/claims.js';
import { appendHistory } from '../catalog/history.js';
import { heldPeriods } from '../catalog/holds.js';
import { findCollection } from '../catalog/members.js';
import { isRotating, type AnySeries } from '../catalog/series.js';
import { readRepairedState, repairState } from '../catalog/state-backup.js';
import {
  importSources,
  type ImportOptions,
  type ImportResult,
  type Source,
} from '../ingest/import.js';
import { plural } from '../text.js';
import type { Keeper } from './keeper.js';
import { record } from './lane.js';
import { windowStart } from './retention.js';
import { PassError } from './rotator.js';
import { recordSettings } from './settings.js';

export interface ImportReport extends Omit<ImportResult, 'collections'> {
  collections: Record<string, number>;
  notes: string[];
}

async function warnOfRetention(
  series: AnySeries,
  { collections }: ImportResult,
): Promise<string[]> {
  if (!isRotating(series)) return [];
  const now = await series.now();
  const cutoff = windowStart(series, now) ?? -Infinity;
  const held = heldPeriods(series.calendar, await readRepairedState(series.db, series.name), now);
  const expired = [...collections]
    .filter(
      ([, { period }]) =>
        period && period.end <= cutoff && !held.some((range) => overlaps(range, period)),
    )
    .map(([name]) => name);
  if (expired.length === 0) return [];
  return [
    `Already past retention, and so dropped at the next pass unless held with "mongo-rotate hold": ${expired.sort().join(', ')}.`,
  ];
}

/** Readies the series, imports, and leaves a record of it. */
export async function importInto(
  keeper: Keeper,
  sources: Source[],
  options: ImportOptions,
): Promise<ImportReport> {
  const { series, settings } = await keeper.open({ writes: !options.dryRun });
  const { db, name, config } = series;
  if (!options.dryRun && isRotating(series)) {
    await withClaim(series, 'edit', async (claim) => {
      await repairState(db, name);
      // Readers learn the period and the time field from the state.
      for (const step of recordSettings(config, settings, await readRepairedState(db, name)))
        await record(step, claim);
    });
  } else if (!options.dryRun && !(await findCollection(db, name))) {
    const created = await keeper.pass({ prune: true });
    if (created.error) throw new PassError({ series: [created] });
  }

  const result = await importSources(series, sources, options);
  if (!options.dryRun && result.imported > 0) {
    const detail = `import ${name}: ${plural(result.imported, 'document')} from ${plural(sources.length, 'file')}`;
    await appendHistory(db, {
      series: name,
      at: new Date(await series.now()),
      action: 'import',
      detail,
    });
  }
  const counts = [...result.collections].map(
    ([collection, { documents }]) => [collection, documents] as const,
  );
  return {
    ...result,
    collections: Object.fromEntries(counts.sort()),
    notes: await warnOfRetention(series, result),
  };
}
