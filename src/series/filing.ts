import { RotateError } from '../errors.js';
import type { Destination } from '../model/naming.js';
import { contains, type Period } from '../model/period.js';
import { requireCollection, type ListedCollection } from '../mongo/collections.js';
import { isSameUuid } from '../mongo/database.js';
import { retryOnLayoutChange, tolerate } from '../mongo/errors.js';
import { takesAnyValue } from '../mongo/stand-ins.js';
import {
  acceptingAll,
  BARE,
  completeCollection,
  createWithOptions,
  listIndexes,
  uncapped,
  type Definition,
} from './definition.js';
import { readDesiredDefinition } from './desired-definition.js';
import { heldPeriods, isHeldIn } from './holds.js';
import { whenShardable } from './lock-wait.js';
import { listMembers, type Member, type Members } from './members.js';
import type { AnySeries } from './series.js';
import { readState } from './state.js';
import { hasDocuments } from './stats.js';
import { withoutTtl } from './ttl.js';
import { refreshView } from './view.js';

/** Finds the collections that documents are filed into, and makes those that are missing. */
export class Filing {
  readonly #ready = new Set<string>();

  private constructor(
    private readonly series: AnySeries,
    public members: Members,
  ) {}

  static async open(series: AnySeries): Promise<Filing> {
    return new Filing(series, await listMembers(series));
  }

  async archive(period: Period): Promise<ListedCollection> {
    const existing = this.members.archives.find(
      (archive) =>
        archive.period.key === period.key &&
        !archive.expiring &&
        !archive.options.capped &&
        (!archive.fence || contains(archive.fence, period)),
    );
    return this.#provide(existing, this.#freeName(period), async (desired) =>
      (await this.#isHeld(period)) ? withoutTtl(uncapped(desired)) : uncapped(desired),
    );
  }

  /** A new archive part with no rules. With `unindexable`, its indexes take any value too. */
  async lenientPart(period: Period, unindexable: boolean): Promise<ListedCollection> {
    return this.#provide(undefined, this.#freeName(period), (desired) =>
      acceptingAll(desired, unindexable),
    );
  }

  /**
   * Later parts take what the earlier ones refuse. A part has the series' indexes, so that reads
   * work alike there, unless it is made for a document that one of those cannot take.
   */
  async unfiled(position = 0, unindexable = false): Promise<ListedCollection> {
    const { unfiled } = this.members;
    if (position > 0 && !unfiled[position]) await this.#requireReason(unfiled[position - 1]!);
    return this.#provide(unfiled[position], this.#freeName('unfiled'), (desired) =>
      acceptingAll(desired, unindexable),
    );
  }

  async live(): Promise<ListedCollection> {
    return (
      this.members.live ?? this.#provide(undefined, this.series.name, (definition) => definition)
    );
  }

  /** If a part had no reason of its own to refuse a document, parts would be made without end. */
  async #requireReason({ name, options }: Member): Promise<void> {
    const { db } = this.series;
    if (options.validator || (await hasDocuments(db, name))) return;
    if (!(await listIndexes(db, name)).every(takesAnyValue)) return;
    throw new RotateError(
      'FAILED',
      `"${this.series.name}" has a document that this server will not store again, even in the empty "${name}". Find it with the validate command, and correct or delete it.`,
    );
  }

  async #isHeld(period: Period): Promise<boolean> {
    const { db, name, calendar } = this.series;
    const [state, now] = await Promise.all([readState({ db, name }), this.series.now()]);
    return isHeldIn(heldPeriods(calendar, state, now), period);
  }

  /** Only a series with periods hands its definition on to new collections. */
  async #readDesired(): Promise<Definition> {
    const state = await readState(this.series);
    if (state.settings && !state.settings.period) return BARE;
    const members = await listMembers(this.series);
    const { desired } = await readDesiredDefinition(this.series, members, state);
    // After a swap, the name may have led to a bare collection.
    const live = members.live && (await requireCollection(this.series.db, this.series.name));
    if (!live || isSameUuid(live.uuid, members.live!.uuid)) return desired;
    throw new RotateError('LAYOUT_CHANGED', `"${live.name}" was rotated meanwhile. Try again.`);
  }

  #freeName(destination: Destination): string {
    return this.series.naming.freePart(destination, this.members.taken);
  }

  async #provide(
    existing: Member | undefined,
    name: string,
    adapt: (desired: Definition) => Definition | Promise<Definition>,
  ): Promise<ListedCollection> {
    const { series } = this;
    const { db } = series;
    // An empty one may be left from a process that died before it had made the indexes.
    if (existing && (this.#ready.has(existing.name) || (await hasDocuments(db, existing.name)))) {
      this.#ready.add(existing.name);
      return existing;
    }
    // It is read each time, as the application may have created or dropped an index since the last.
    const definition = await adapt(await retryOnLayoutChange(() => this.#readDesired()));
    await whenShardable(series, definition);
    const collection =
      existing ??
      // Another process may have just made it. Only from 7.0 is that no error.
      (await createWithOptions(db, name, definition.options).catch(tolerate('NamespaceExists'))) ??
      (await requireCollection(db, name));
    await completeCollection(db, collection, definition).catch(
      tolerate('IndexOptionsConflict', 'IndexKeySpecsConflict', 'AlreadyInitialized'),
    );
    this.#ready.add(collection.name);
    if (!existing) this.members = await listMembers(series);
    await refreshView(series);
    return collection;
  }
}
