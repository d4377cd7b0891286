import { RotateError } from '../errors.js';
import { NAMEABLE } from '../model/period.js';
import { readDefinition } from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import type { Archive } from '../series/members.js';
import type { Series } from '../series/series.js';
import { readStats, timeSpan } from '../series/stats.js';
import {
  addContents,
  contentsOf,
  noContents,
  readCollection,
  sameContents,
  tracked,
  type Batches,
  type Contents,
} from './contents.js';
import {
  deleteExportRecord,
  readExportRecords,
  writeExportRecord,
  type ExportRecord,
} from './records.js';
import { explainFailure, verify, type ExportLocation, type Store } from './stores/store.js';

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
  slot: ExportLocation,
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
  const contents = noContents();
  async function* counted(): Batches {
    for await (const batch of tracked(
      series,
      `export ${slot.name}`,
      documents,
      readCollection(db, series.server, archive),
    )) {
      addContents(contents, batch);
      yield batch;
    }
  }
  const about = {
    database: db.databaseName,
    collection: slot.name,
    period: archive.period.key,
    timeField: time.path,
    oldest: oldest?.toISOString(),
    newest: newest?.toISOString(),
    exportedAt: new Date(now).toISOString(),
  };
  await slot.write(definition, counted(), () => ({ ...about, ...contents }), lease);
}

/** The archive's own earlier export, or else the first part that no other archive's export has. */
function chooseSlot(
  { naming }: Series,
  store: Store,
  archive: Archive,
  ledger: ExportRecord[],
): ExportLocation {
  const { period } = archive;
  const own = ledger.find(({ source }) => source.equals(archive.uuid));
  if (own) return store.slot(own._id, period);
  let { part } = archive;
  while (ledger.some(({ _id }) => _id === naming.part(period, part))) part++;
  return store.slot(naming.part(period, part), period);
}

/** After a dump and restore, an archive has a new UUID but may have been exported already. */
async function findTwin(
  store: Store,
  archive: Archive,
  ledger: ExportRecord[],
  current: () => Promise<Contents>,
): Promise<ExportLocation | undefined> {
  if (ledger.length === 0 || ledger.some(({ source }) => source.equals(archive.uuid)))
    return undefined;
  const contents = await current();
  for (const { _id } of ledger.filter(({ documents }) => documents === contents.count)) {
    const slot = store.slot(_id, archive.period);
    const manifest = await slot.manifest().catch(() => undefined);
    if (manifest && sameContents(manifest, contents)) return slot;
  }
  return undefined;
}

/** Ends with a verified export of the archive, made now or earlier, or throws. */
export async function exportArchive(
  series: Series,
  store: Store,
  archive: Archive,
  lease: Lease,
  { provisional }: { provisional: boolean },
): Promise<Export> {
  const { db } = series;
  const current = (): Promise<Contents> => contentsOf(readCollection(db, series.server, archive));
  const ledger = await readExportRecords(db, series.name, archive.period.key);
  const slot =
    (await findTwin(store, archive, ledger, current)) ?? chooseSlot(series, store, archive, ledger);
  const { location } = slot;
  const entry = {
    _id: slot.name,
    series: series.name,
    period: archive.period.key,
    location,
    source: archive.uuid,
  };
  const failed = explainFailure(
    `${slot.name} could not be exported to ${location}`,
    'Nothing was dropped. Fix that, and run it again.',
  );

  const isUnfinished = ledger.some(
    (known) =>
      known.provisional && known.location === location && known.source.equals(archive.uuid),
  );
  if (isUnfinished) await slot.remove().catch(failed);
  const isNew = !(await slot.isTaken().catch(failed));
  if (isNew) {
    await writeExportRecord(db, { ...entry, provisional: true });
    await write(series, slot, archive, lease).catch(failed);
  }
  const manifest = await verify(series, slot);
  const isComplete = async (): Promise<boolean> => sameContents(await current(), manifest);
  if (!isNew && !(await isComplete())) {
    throw new RotateError(
      'EXPORT',
      `The export at ${location} does not hold what ${slot.name} holds now, and is never overwritten. Nothing was dropped. Move or delete that export, and run it again.`,
    );
  }
  const mayWithdraw = isNew && provisional;
  await writeExportRecord(db, { ...entry, provisional: mayWithdraw, documents: manifest.count });
  return {
    location,
    documents: manifest.count,
    isComplete,
    async withdraw() {
      if (!mayWithdraw) return;
      await slot.remove().catch(failed);
      await deleteExportRecord(db, slot.name);
    },
  };
}
