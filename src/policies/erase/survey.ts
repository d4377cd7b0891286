import type { Document } from 'mongodb';
import type { RotateError } from '../../errors.js';
import { tracked } from '../../export/contents.js';
import { listExports, type ListedExport } from '../../export/list.js';
import type { ExportLocation } from '../../export/stores/store.js';
import { readChecked } from '../../export/verify.js';
import type { Period } from '../../model/period.js';
import { retryOnLayoutChange } from '../../mongo/errors.js';
import { rotatingCollection, type RotatingCollection } from '../../query/api/collection.js';
import { both } from '../../query/plan/targets.js';
import { LayoutSource } from '../../query/run/layout.js';
import { isRotating, type AnySeries } from '../../series/series.js';
import { readRepairedState } from '../../series/state-backup.js';
import { holdsAgainstDeletes, type Holds } from '../../write/held.js';
import { exportFailure, withoutValues } from './errors.js';
import { Matcher } from './matcher.js';

/** How many documents match, and in which held periods some of them are. */
export interface Tally {
  documents: number;
  held: string[];
}

export interface SurveyedExport extends ListedExport, Tally {
  /** Why it could not be searched. */
  failure?: RotateError;
}

export interface Findings {
  holds: Holds;
  collation: Document;
  database: Tally;
  exports: SurveyedExport[];
}

/** Counts a filter's matches everywhere, and changes nothing. */
export class Survey {
  /** A job plans before and after it takes its lease, and an export is slow to search. */
  readonly #searched = new Map<string, Tally>();

  constructor(
    private readonly series: AnySeries,
    private readonly filter: Document,
  ) {}

  async findings(): Promise<Findings> {
    const { series } = this;
    const { db, name } = series;
    const [state, now, { collation }] = await Promise.all([
      readRepairedState(series),
      series.now(),
      new LayoutSource(db, name, {}).load(),
    ]);
    const holds = holdsAgainstDeletes(series.calendar, state, now);
    const database = await this.#inDatabase(holds.periods).catch(withoutValues);
    const exports: SurveyedExport[] = [];
    for (const listed of isRotating(series) ? await listExports(series) : []) {
      const { place } = listed;
      const found = await retryOnLayoutChange(() =>
        this.#inExport(place, holds.periods, collation),
      ).catch((error: unknown) => ({ documents: 0, held: [], failure: exportFailure(error) }));
      exports.push({ ...listed, ...found });
    }
    return { holds, collation, database, exports };
  }

  async #inDatabase(periods: Period[]): Promise<Tally> {
    const { series, filter } = this;
    const collection = collectionOf(series);
    const held = [];
    for (const period of periods)
      if (await collection.countDocuments(both(filter, series.time.inside(period)), { limit: 1 }))
        held.push(period.key);
    return { documents: await collection.countDocuments(filter), held };
  }

  /** It is read whole and checked, as an index cannot vouch for blocks that were not read. */
  async #inExport(place: ExportLocation, periods: Period[], collation: Document): Promise<Tally> {
    const { series, filter } = this;
    const manifest = await place.manifest();
    const key = JSON.stringify([place.location, manifest, periods.map(({ key }) => key)]);
    const known = this.#searched.get(key);
    if (known) return known;

    await place.definition(manifest);
    const batches = tracked(
      series,
      `search ${place.name}`,
      manifest.count,
      readChecked(place, manifest),
    );
    const held = new Set<string>();
    let documents = 0;
    for await (const { matches } of new Matcher(series, filter, collation).inEach(batches)) {
      documents += matches.length;
      for (const period of matches.length > 0 ? periods : []) {
        if (held.has(period.key)) continue;
        const inside = new Matcher(series, series.time.inside(period), collation);
        if ((await inside.matches(matches)).length > 0) held.add(period.key);
      }
    }
    const tally = { documents, held: [...held] };
    this.#searched.set(key, tally);
    return tally;
  }
}

/** The series in the database, as the configuration describes it. */
export function collectionOf({ db, name, time }: AnySeries): RotatingCollection {
  return rotatingCollection(db, name, {
    timeField: time.path,
    timeFormat: time.format,
    appendOnly: false,
  });
}
