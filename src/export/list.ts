import pLimit from 'p-limit';
import { contains, overlaps, rangeKey, type Period } from '../model/period.js';
import { deserialize } from '../mongo/bson.js';
import { isSameUuid, PLAIN_BSON } from '../mongo/database.js';
import type { Archive } from '../series/members.js';
import type { Series } from '../series/series.js';
import { spanFor } from './blocks/format.js';
import { readExportRecords, type ExportRecord } from './records.js';
import { inspectExport, isOwnExport, openStore, storeOf } from './stores/open.js';
import { listStore } from './stores/listing.js';
import type { ExportLocation } from './stores/store.js';

export interface ListedExport {
  name: string;
  period: Period;
  /** Reading it throws if the export is missing or damaged. */
  place: ExportLocation;
  /** Absent if only the store knows of it, as it is for a new database. */
  record?: ExportRecord;
}

/**
 * The series' finished exports, oldest first: those that are recorded, and those that only the store
 * has. It writes nothing, lists the store once, and reads no manifest of a recorded export.
 */
export async function listExports(series: Series): Promise<ListedExport[]> {
  const calendar = series.calendar.withAllUnits();
  const store = series.config.exportTo && (await openStore(series));
  let records = await readExportRecords(series);
  const known = new Set(records.map(({ _id }) => _id));
  const stored = new Map(store && (await listStore(series, store, records)));
  // An export is recorded before it is written, so one that began meanwhile is recorded by now.
  if ([...stored.keys()].some((name) => !known.has(name)))
    records = await readExportRecords(series);
  const byName = new Map(records.map((record) => [record._id, record]));

  async function recorded(record: ExportRecord): Promise<ListedExport | undefined> {
    const { _id: name, location, documents, writtenOff, deleting } = record;
    if (documents === undefined) return undefined;
    const period = calendar.parse(record.period)!;
    let place = stored.has(name) ? store!.at(name, period) : undefined;
    // The exports may have been moved along with `exportTo`, or the name there may be another's.
    if (place && place.location !== location && 'database' in series.config.exportTo!) {
      const manifest = await place.manifest().catch(() => undefined);
      if (!manifest || !isOwnExport(series, manifest)) place = undefined;
    }
    place ??= (await storeOf(series, location)).at(name, period);
    if (writtenOff && (await inspectExport(series, place.location)).missing) return undefined;
    // A deletion takes the manifest first.
    if (deleting && !(await place.manifest().catch(() => undefined))) return undefined;
    return { name, period, place, record };
  }

  async function unrecorded(name: string): Promise<ListedExport | undefined> {
    const period = stored.get(name)!;
    const place = store!.at(name, period);
    const manifest = await place.manifest().catch(() => undefined);
    // A damaged export is listed, so that reading it fails rather than passing over it.
    const isListed = manifest ? isOwnExport(series, manifest) : await place.isTaken();
    return isListed ? { name, period, place } : undefined;
  }

  const found = await pLimit(8).map(new Set([...byName.keys(), ...stored.keys()]), (name) =>
    byName.has(name) ? recorded(byName.get(name)!) : unrecorded(name),
  );
  return found
    .flatMap((one) => one ?? [])
    .sort(
      (a, b) =>
        a.period.start - b.period.start ||
        a.name.length - b.name.length ||
        (a.name < b.name ? -1 : 1),
    );
}

/** The exports that lie within consecutive periods, of their unit or a shorter one. */
export function exportsWithin(exports: ListedExport[], periods: Period[]): ListedExport[] {
  const range = { start: periods[0]!.start, end: periods.at(-1)!.end };
  return exports.filter(({ period }) => contains(range, period));
}

export function noExportOf({ name, time }: Series, periods: Period[], all: ListedExport[]): string {
  const holder = all.find(({ record }) => {
    const span = spanFor(record?.times, time);
    return span && periods.some((period) => overlaps(period, span));
  });
  const hint = holder
    ? `The export of ${holder.period.key} spans that time too, so name that period.`
    : all.length > 0
      ? '"mongo-rotate status" lists the exported periods.'
      : 'If a database of another name made the exports, give that name as exportTo.sourceDatabase.';
  return `There is no export of ${rangeKey(periods)} for "${name}". ${hint}`;
}

const SAMPLE = 100;

/** The archive that an export is a copy of, if that is in the database. */
export async function sourceArchive(
  { db, time }: Series,
  { period, place, record }: ListedExport,
  archives: Archive[],
): Promise<Archive | undefined> {
  const source = archives.find(({ uuid }) => isSameUuid(uuid, record?.source));
  const candidates = archives.filter((archive) => archive.period.key === period.key);
  if (source || candidates.length === 0) return source;
  const manifest = await place.manifest();
  const named = candidates.find(({ uuid }) => uuid.toString() === manifest.source);
  if (named) return named;
  // mongorestore gives an archive a new UUID, and late documents make a new archive of the same
  // name. Only the documents tell the two apart.
  for await (const documents of place.read(manifest)) {
    if (documents.length === 0) continue;
    const $or = documents.slice(0, SAMPLE).map((bytes) => {
      const document = deserialize(bytes, PLAIN_BSON);
      return { _id: { $eq: document._id }, [time.path]: { $eq: time.valueIn(document) ?? null } };
    });
    for (const archive of candidates) {
      const shared = await db.collection(archive.name).countDocuments({ $or });
      if (shared > $or.length / 2) return archive;
    }
    break;
  }
  return undefined;
}
