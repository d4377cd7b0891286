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
import { discardLoading, load } from './load.js';
import { readExportRecords, writeExportRecord } from './records.js';
import { openStore } from './stores/open.js';
import type { ExportLocation } from './stores/store.js';
import { explainFailure, verify } from './verify.js';

/** The period's exports that have yet to be restored. Throws if one would overwrite a collection. */
export async function exportsToRestore(series: Series, period: Period): Promise<ExportLocation[]> {
  const { name, naming } = series;
  const store = await openStore(series);
  const records = await readExportRecords(series, period.key);
  const recorded = records.map(({ _id }) => _id);
  const [names, members] = await Promise.all([store.names(period, recorded), listMembers(series)]);
  const exported = names.sort().filter((candidate) => {
    const parsed = naming.parse(candidate);
    return parsed?.role === 'archive' && parsed.period.key === period.key;
  });
  if (exported.length === 0) {
    throw new RotateError(
      'USAGE',
      `There is no export of ${period.key} for "${name}". "mongo-rotate status" lists the exported periods.`,
    );
  }
  const isPresent = (part: string): boolean =>
    records.some(
      ({ _id, source }) =>
        _id === part && members.archives.some(({ uuid }) => isSameUuid(uuid, source)),
    );
  const absent = exported.filter((part) => !isPresent(part));
  const blocked =
    absent.length === 0
      ? exported[0]
      : absent.find((part) => members.taken.has(part) || members.taken.has(naming.expiring(part)));
  if (blocked) {
    throw new RotateError(
      'FAILED',
      `${blocked} is in the database already, and a restore never overwrites. Rename or drop it first.`,
    );
  }
  return absent.map((part) => store.at(part, period));
}

/** `hold` runs once everything is loaded, so that retention never sees the period unheld. */
export async function restore(
  series: Series,
  period: Period,
  places: ExportLocation[],
  lease: Lease,
  hold: () => Promise<void>,
): Promise<string> {
  const { db } = series;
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
      for (const { place, collection, documents } of parts) {
        const { name: _id, location } = place;
        const record = { _id, period: period.key, location, source: collection.uuid };
        await writeExportRecord(series, {
          ...record,
          provisional: false,
          documents,
          restored: true,
        });
        await renameCollection(db, collection, place.name);
      }
    });
  } finally {
    await discardLoading(series, lease);
  }
  const total = parts.reduce((sum, { documents }) => sum + documents, 0);
  const notes = [...ttlIndexes].map((name) => `index ${name} has no TTL, which would delete them`);
  return [plural(total, 'document'), 'the period is held', ...notes].join('; ');
}
