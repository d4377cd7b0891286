import { freeName, UNFILED } from '../calendar/names.js';
import { contains, overlaps, type Calendar, type Period, type Range } from '../calendar/period.js';
import { readBlueprint } from './blueprint.js';
import {
  acceptingAll,
  BARE,
  completeCollection,
  createWithOptions,
  uncapped,
  type Definition,
} from './definition.js';
import { heldPeriods } from './holds.js';
import { listMembers, type ListedCollection, type Member, type Members } from './members.js';
import { isRotating, type AnySeries } from './series.js';
import { tolerate } from './server-errors.js';
import { readState, type SeriesState } from './state.js';
import { hasDocuments } from './stats.js';
import { withoutTtl } from './ttl.js';
import { refreshView } from './view.js';

/** The times that belong in the live collection. Before it periods are closed; after it is the future. */
export function openRange(calendar: Calendar, state: SeriesState, now: number): Range {
  const current = calendar.at(now);
  const recorded = state.live && calendar.parse(state.live.period);
  return { start: Math.min(current.start, recorded?.start ?? Infinity), end: current.end };
}

/** Finds the collections that documents are filed into, and makes those that are missing. */
export class Filing {
  readonly #ready = new Set<string>();
  #blueprint?: Definition;

  private constructor(
    private readonly series: AnySeries,
    public members: Members,
  ) {}

  static async open(series: AnySeries): Promise<Filing> {
    return new Filing(series, await listMembers(series.db, series));
  }

  async archive(period: Period): Promise<ListedCollection> {
    const existing = this.members.archives.find(
      (archive) =>
        archive.period.key === period.key &&
        !archive.expiring &&
        !archive.options.capped &&
        (!archive.fence || contains(archive.fence, period)),
    );
    return this.#provide(existing, this.#freeName(period.key), async (blueprint) =>
      (await this.#isHeld(period)) ? withoutTtl(uncapped(blueprint)) : uncapped(blueprint),
    );
  }

  /** A new archive part that rejects nothing. */
  async lenientPart(period: Period): Promise<ListedCollection> {
    return this.#provide(undefined, this.#freeName(period.key), acceptingAll);
  }

  /** Later parts take the documents whose `_id` the earlier ones already have. */
  async unfiled(position = 0): Promise<ListedCollection> {
    return this.#provide(this.members.unfiled[position], this.#freeName(UNFILED), acceptingAll);
  }

  async live(): Promise<ListedCollection> {
    return (
      this.members.live ?? this.#provide(undefined, this.series.name, (definition) => definition)
    );
  }

  async #isHeld(period: Period): Promise<boolean> {
    const { db, name, calendar } = this.series;
    const [state, now] = await Promise.all([readState(db, name), this.series.now()]);
    return heldPeriods(calendar, state, now).some((held) => overlaps(held, period));
  }

  #freeName(key: string): string {
    return freeName(this.series.name, key, this.members.taken);
  }

  async #provide(
    existing: Member | undefined,
    name: string,
    adapt: (blueprint: Definition) => Definition | Promise<Definition>,
  ): Promise<ListedCollection> {
    const { series } = this;
    const { db } = series;
    // An empty one may be left from a process that died before it had made the indexes.
    if (existing && (this.#ready.has(existing.name) || (await hasDocuments(db, existing.name)))) {
      this.#ready.add(existing.name);
      return existing;
    }
    this.#blueprint ??= isRotating(series)
      ? (await readBlueprint(series, this.members, await readState(db, series.name))).blueprint
      : BARE;
    const definition = await adapt(this.#blueprint);
    const collection = existing ?? (await createWithOptions(db, name, definition.options));
    await completeCollection(db, collection, definition).catch(
      tolerate('IndexOptionsConflict', 'IndexKeySpecsConflict', 'AlreadyInitialized'),
    );
    this.#ready.add(collection.name);
    if (!existing) this.members = await listMembers(db, series);
    if (isRotating(series)) await refreshView(series);
    return collection;
  }
}
