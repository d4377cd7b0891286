import { RotateError } from '../errors.js';
import { NAMEABLE } from '../model/period.js';
import { isSameUuid } from '../mongo/database.js';
import { readDefinition } from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import type { Archive } from '../series/members.js';
import { sourceDatabase, type Series } from '../series/series.js';
import { readStats, timeSpan } from '../series/stats.js';
import {
  contentsOf,
  counted,
  NO_CONTENTS,
  readCollection,
  sameContents,
  tracked,
} from './contents.js';
import {
  deleteExportRecord,
  readExportRecords,
  writeExportRecord,
  type ExportRecord,
} from './records.js';
import type { ExportLocation, Store } from './stores/store.js';
import { discardExport } from './unfinished.js';
import { explainFailure, verify } from './verify.js';

export interface Export {
  location: string;
  documents: number;
  /** Reads the archive again, to see whether it still holds exactly what was exported. */
  isComplete(): Promise<boolean>;
  /** Takes back a provisional export. Any other stays. */
  withdraw(): Promise<void>;
}

async function write(
  series: Series,
  place: ExportLocation,
  archive: Archive,
  lease: Lease,
): Promise<void> {
  const { db, time } = series;
  const [definition, { documents }, { oldest, newest }, now] = await Promise.all([
    readDefinition(db, series.server, archive),
    readStats(db, archive.name),
    timeSpan(db, archive.name, time, NAMEABLE),
    series.now(),
  ]);
  const contents = { ...NO_CONTENTS };
  const stored = readCollection(db, series.server, archive, { prefetch: true });
  const batches = counted(tracked(series, `export ${place.name}`, documents, stored), contents);
  const about = {
    database: sourceDatabase(series),
    series: series.name,
    collection: place.name,
    period: archive.period.key,
    ...time.recorded,
    oldest: oldest?.toISOString(),
    newest: newest?.toISOString(),
    source: archive.uuid.toString(),
    exportedAt: new Date(now).toISOString(),
  };
  await place.write(definition, batches, () => ({ ...about, ...contents }), lease, time);
}

/** The archive's own earlier export, or else the first part that no other archive's export has. */
async function chooseLocation(
  { db, server, naming }: Series,
  store: Store,
  archive: Archive,
  records: ExportRecord[],
): Promise<ExportLocation> {
  const { period } = archive;
  const own = records.find(({ source }) => isSameUuid(source, archive.uuid));
  if (own) return store.at(own._id, period);
  if (records.length > 0) {
    // After a dump and restore, an archive has a new UUID but may have been exported already.
    const contents = await contentsOf(readCollection(db, server, archive));
    for (const { _id } of records.filter(({ documents }) => documents === contents.count)) {
      const place = store.at(_id, period);
      const manifest = await place.manifest().catch(() => undefined);
      if (manifest && sameContents(manifest, contents)) return place;
    }
  }
  let { part } = archive;
  const nameOf = (): string => naming.part(period, part, naming.formatOf(archive.name));
  while (records.some(({ _id }) => _id === nameOf())) part++;
  return store.at(nameOf(), period);
}

/** Ends with a verified export of the archive, made now or earlier, or throws. */
export async function exportArchive(
  series: Series,
  store: Store,
  archive: Archive,
  lease: Lease,
  { provisional }: { provisional: boolean },
): Promise<Export> {
  const { db, server } = series;
  if ('database' in series.config.exportTo!) await store.checkWritable(archive.period);
  const records = await readExportRecords(series, archive.period.key);
  const place = await chooseLocation(series, store, archive, records);
  const { name: _id, location } = place;
  const entry = { _id, period: archive.period.key, location, source: archive.uuid };
  const failed = explainFailure(
    `${place.name} could not be exported to ${location}`,
    'Nothing was dropped. Fix that, and run it again.',
  );

  const isUnfinished = records.some(
    (known) =>
      known.provisional && known.location === location && isSameUuid(known.source, archive.uuid),
  );
  if (isUnfinished) await discardExport(series, { archive, place }, lease).catch(failed);
  const isNew = !(await place.isTaken().catch(failed));
  if (isNew) {
    await writeExportRecord(series, { ...entry, provisional: true });
    await write(series, place, archive, lease).catch(failed);
  }
  const manifest = await verify(series, place);
  const isComplete = async (): Promise<boolean> =>
    sameContents(await contentsOf(readCollection(db, server, archive)), manifest);
  if (!isNew && !(await isComplete())) {
    throw new RotateError(
      'EXPORT',
      `The export at ${location} does not hold what ${place.name} holds now, and is never overwritten. Nothing was dropped. Move or delete that export, and run it again.`,
    );
  }
  const mayWithdraw = isNew && provisional;
  const documents = manifest.count;
  await writeExportRecord(series, {
    ...entry,
    provisional: mayWithdraw,
    documents,
    times: manifest.index?.times,
  });
  return {
    location,
    documents,
    isComplete,
    async withdraw() {
      if (!mayWithdraw) return;
      await place.remove().catch(failed);
      await deleteExportRecord(series, place.name);
    },
  };
}
