import { parseSeries, type RotateConfig } from '../../../config/schema.js';
import { listExports, sourceArchive, type ListedExport } from '../../../export/list.js';
import type { Manifest } from '../../../export/manifest.js';
import { NAMEABLE, type Range } from '../../../model/period.js';
import { ALL_TIME, type TimeCodec } from '../../../model/time-codec.js';
import { isSameUuid } from '../../../mongo/database.js';
import type { Series } from '../../../series/series.js';
import { spanFor } from '../../../export/blocks/format.js';
import { mapConcurrently } from '../concurrently.js';
import type { LoadedLayout } from '../layout.js';
import type { Query } from '../query.js';
import { OpenExport, type ReadableExport } from './open-export.js';

/** A reader opens a store as maintenance does, but leaves it to the store to refuse. */
function asSeries({ source, options }: Query, layout: LoadedLayout): Series {
  const { exportTo = layout.state.settings?.exportTo } = options;
  const stated = { settings: {}, isComplete: false };
  const topology = layout.isSharded ? 'sharded' : 'replica set';
  return {
    ...layout.shape,
    db: source.db,
    config: parseSeries(source.name, stated, { exportTo }) as RotateConfig,
    server: { version: '', topology, can: () => true },
    now: () => Promise.resolve(Date.now()),
  };
}

/**
 * Retention drops only documents with a single time, and a manifest without an index gives the
 * oldest and the newest of those that a period can be named for.
 */
function spansOfDropped(manifest: Manifest, time: TimeCodec): Range[] | undefined {
  const { timezone, oldest, newest } = manifest;
  if (!time.isNamedBy(manifest) || timezone !== time.zone || !oldest || !newest) return undefined;
  return [
    { start: ALL_TIME.start, end: NAMEABLE.start },
    { start: time.stepAt(Date.parse(oldest)).start, end: time.stepAt(Date.parse(newest)).end },
  ];
}

/** From the record where possible, so that a query does not depend on exports outside its range. */
async function spansOf(
  exported: OpenExport,
  { record }: ListedExport,
  time: TimeCodec,
): Promise<Range[] | undefined> {
  const times = record?.times ?? (await exported.manifest()).index?.times;
  const span = spanFor(times, time);
  if (times) return span && [span];
  return record?.provisional ? spansOfDropped(await exported.manifest(), time) : undefined;
}

/** The exports whose documents are not in the layout's collections. They must be listed after those. */
export async function exportsBeside(query: Query, layout: LoadedLayout): Promise<ReadableExport[]> {
  const { members, shape } = layout;
  const series = asSeries(query, layout);
  const archives = members.filter((member) => member.role === 'archive');
  const listing = (await listExports(series)).filter(
    ({ record }) =>
      !record?.deleting && !members.some(({ uuid }) => isSameUuid(uuid, record?.source)),
  );
  const found = await mapConcurrently(listing, async (listed) => {
    const { name, period, record } = listed;
    const exported = new OpenExport(series, listed);
    if (await exported.checked(() => sourceArchive(series, listed, archives))) return [];
    const spans = await spansOf(exported, listed, shape.time);
    const fence = spans && { start: spans[0]!.start, end: spans.at(-1)!.end };
    const member = { role: 'archive', name, period, id: `export ${name}`, options: {} };
    return { ...member, uuid: record?.source, fence, spans, exported } as ReadableExport;
  });
  return found.flat();
}
