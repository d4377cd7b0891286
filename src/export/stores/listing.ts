import pLimit from 'p-limit';
import { DatabaseTemplate } from '../../model/database-names.js';
import { DEFAULT_FORMATS, escapeRegex } from '../../model/name-format.js';
import { Naming } from '../../model/naming.js';
import type { Period } from '../../model/period.js';
import { listCollections } from '../../mongo/collections.js';
import { ownDatabase } from '../../mongo/database.js';
import { sourceDatabase, type Series } from '../../series/series.js';
import { recordedByOthers, type ExportRecord } from '../records.js';
import { exportName } from './generations.js';
import type { Store } from './store.js';

/** A name in a store. `within` is the period of the database that it is in, if that has one. */
interface Stored {
  name: string;
  within?: Period;
}

/** The collections that may be the series' copies, in every database that the template stands for. */
async function listCopies(series: Series, text: string): Promise<Stored[]> {
  const { db, name, calendar } = series;
  const [template, source] = [new DatabaseTemplate(text), sourceDatabase(series)];
  let databases: { database: string; within?: Period }[] = [
    { database: template.nameFor(source, '') },
  ];
  if (template.isPerPeriod) {
    const $regex = template.patternFor(source);
    const listed = await ownDatabase(db)
      .admin()
      .listDatabases({ filter: { name: { $regex } }, nameOnly: true, authorizedDatabases: true });
    const anyUnit = calendar.withAllUnits();
    databases = listed.databases.flatMap(({ name: database }) => {
      const within = anyUnit.parse(new RegExp($regex).exec(database)![1]!);
      return within ? { database, within } : [];
    });
  }
  const filter = { name: { $regex: escapeRegex(name) } };
  const found = await pLimit(8).map(databases, async ({ database, within }) => {
    const collections = await listCollections(ownDatabase(db, database), filter);
    return collections.map((collection) => ({ name: exportName(collection.name), within }));
  });
  return found.flat();
}

/**
 * The names in the configured store that are those of the series' archives, with their periods.
 * A new database does not know the name formats that the series had before, so for a name in
 * none of its own, the manifest decides.
 */
export async function listStore(
  series: Series,
  store: Store,
  records: ExportRecord[],
): Promise<Map<string, Period>> {
  const { exportTo } = series.config;
  const calendar = series.calendar.withAllUnits();
  const earlierNameFormats = [
    ...series.naming.formats.map(({ text }) => text),
    DEFAULT_FORMATS.month,
  ];
  const naming = new Naming(series.name, calendar, {
    ...series.naming.recorded,
    earlierNameFormats,
  });
  const recorded = new Map(records.map(({ _id, period }) => [_id, calendar.parse(period)]));
  const stored: Stored[] =
    'database' in exportTo!
      ? await listCopies(series, exportTo.database)
      : (await store.names!([...recorded.keys()])).map((name) => ({ name }));

  const periods = new Map<string, Period>();
  const note = ({ name, within }: Stored, period?: Period): void => {
    if (period && (within ?? period).key === period.key) periods.set(name, period);
  };
  for (const one of stored) note(one, recorded.get(one.name) ?? naming.periodOf(one.name));
  const unknown = stored.filter(
    ({ name }) => !periods.has(name) && name.includes(series.name) && /\d{4}/.test(name),
  );
  if (unknown.length === 0) return periods;

  const names = unknown.map(({ name }) => name);
  const others = new Set(await recordedByOthers(series, names));
  await pLimit(8).map(unknown, async (one) => {
    if (others.has(one.name)) return;
    // The period matters only where each has a database of its own.
    const place = store.at(one.name, one.within ?? calendar.at(0));
    // A damaged export of another series must not stand in the way of this one.
    const manifest = await place.manifest().catch(() => undefined);
    // One that has been set aside under another name is no longer an export.
    if (manifest?.series === series.name && exportName(manifest.collection) === one.name)
      note(one, calendar.parse(manifest.period));
  });
  return periods;
}
