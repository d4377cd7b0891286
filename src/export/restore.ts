import { RotateError } from '../errors.js';
import type { Period } from '../model/period.js';
import { isSameUuid, renameCollection, type CollectionRef } from '../mongo/database.js';
import { changeLayout } from '../series/change-layout.js';
import type { Lease } from '../series/leases.js';
import { listMembers } from '../series/members.js';
import type { Series } from '../series/series.js';
import { ttlIndexesOf } from '../series/ttl.js';
import { plural } from '../text.js';
import { tracked } from './contents.js';
import { listExports, noExportOf, type ListedExport } from './list.js';
import { discardLoading, load } from './load.js';
import { writeExportRecord } from './records.js';
import { openStore } from './stores/open.js';
import type { ExportLocation } from './stores/store.js';
import { explainFailure, verify } from './verify.js';

/** The periods' exports that have yet to be restored. Throws if one would overwrite a collection. */
export async function exportsToRestore(series: Series, periods: Period[]): Promise<ListedExport[]> {
  const { naming } = series;
  await openStore(series);
  const [all, { archives, taken }] = await Promise.all([listExports(series), listMembers(series)]);
  const keys = new Set(periods.map(({ key }) => key));
  const exported = all.filter(({ period }) => keys.has(period.key));
  if (exported.length === 0) throw new RotateError('USAGE', noExportOf(series, periods, all));
  const absent = exported.filter(
    ({ record }) => !archives.some(({ uuid }) => isSameUuid(uuid, record?.source)),
  );
  const blocked =
    absent.length === 0
      ? exported[0]
      : absent.find(({ name }) => taken.has(name) || taken.has(naming.expiring(name)));
  if (blocked) {
    throw new RotateError(
      'FAILED',
      `${blocked.name} is in the database already, and a restore never overwrites. Rename or drop it first.`,
    );
  }
  return absent;
}

/** `hold` runs once everything is loaded, so that retention never sees the period unheld. */
export async function restore(
  series: Series,
  period: Period,
  exports: ListedExport[],
  lease: Lease,
  hold: () => Promise<void>,
): Promise<string> {
  const { db, naming } = series;
  const places = exports.map(({ place }) => place);
  const parts: { collection: CollectionRef; place: ExportLocation; documents: number }[] = [];
  const ttlIndexes = new Set<string>();
  try {
    const manifests = [];
    for (const place of places) manifests.push(await verify(series, place, { withIndex: false }));
    for (const [position, manifest] of manifests.entries()) {
      const place = places[position]!;
      const batches = tracked(
        series,
        `restore ${place.name}`,
        manifest.count,
        place.read(manifest),
      );
      const definition = await place.definition(manifest);
      for (const { name } of ttlIndexesOf(definition.options, definition.indexes))
        ttlIndexes.add(name);
      const collection = await load(series, lease, db, definition, batches).catch(
        explainFailure(
          `${place.name} could not be restored`,
          series.server.can('collMod')
            ? 'Nothing was changed. Fix that, and run it again.'
            : 'Nothing was changed. Documents that predate their validator need the collMod privilege.',
        ),
      );
      parts.push({ collection, place, documents: manifest.count });
    }
    await hold();
    await changeLayout(series, 'publish', async () => {
      const { taken } = await listMembers(series);
      for (const { name } of places) taken.add(name);
      for (const { place, collection, documents } of parts) {
        const { name: _id, location } = place;
        const record = { _id, period: period.key, location, source: collection.uuid };
        await writeExportRecord(series, {
          ...record,
          provisional: false,
          documents,
          restored: true,
          ...(exports.some(({ name, record }) => name === _id && !record) && { found: true }),
        });
        // A name in a format that this database never had would leave it out of the series.
        const isOwn = naming.periodOf(place.name)?.key === period.key;
        const name = isOwn ? place.name : naming.freePart(period, taken);
        taken.add(name);
        await renameCollection(db, collection, name);
      }
    });
  } finally {
    await discardLoading(series, lease);
  }
  const total = parts.reduce((sum, { documents }) => sum + documents, 0);
  const notes = [...ttlIndexes].map((name) => `index ${name} has no TTL, which would delete them`);
  return [plural(total, 'document'), 'the period is held', ...notes].join('; ');
}
