import type { Document, W } from 'mongodb';
import pLimit from 'p-limit';
import { NAMEABLE, overlaps, type Period, type Range } from '../model/period.js';
import { timeCodec } from '../model/time-codec.js';
import { deserialize, isEqual, serialize } from '../mongo/bson.js';
import { commandSized, insertCommand, readByIds, runWrite } from '../mongo/bulk.js';
import type { CollectionRef } from '../mongo/database.js';
import { REJECTIONS } from '../mongo/errors.js';
import { rawId, type RawValue } from '../mongo/raw.js';
import { Filing } from '../series/filing.js';
import { withEditLock } from '../series/leases.js';
import type { Member } from '../series/members.js';
import { isRotating, type AnySeries } from '../series/series.js';
import { openRange, readState, type SeriesState } from '../series/state.js';
import { hasDocuments } from '../series/stats.js';
import type { Entry } from './entries.js';
import type { Place } from './item.js';

export class ImportResult {
  imported = 0;
  /** Lines that an earlier import had brought in. */
  alreadyThere = 0;
  rejected = 0;
  readonly collections = new Map<string, { documents: number; period?: Period }>();
}

export type Reject = (place: Place, reason: string) => void;
type Destination = Period | 'live' | 'unfiled';

const ID_TIME = timeCodec('_id');
/** Double, document and long. */
const VARYING_TYPES = [0x01, 0x03, 0x12];
const INSERT_DOCUMENTS = 5000;
const INSERTS_AT_ONCE = 2;

function spanOf(entries: Entry[]): Range {
  const span = { start: Infinity, end: -Infinity };
  for (const { instant } of entries) {
    // To the whole second, which is all that an ObjectId keeps.
    span.start = Math.min(span.start, instant - 1000);
    span.end = Math.max(span.end, instant + 1000);
  }
  return span;
}

const decoded = (bytes: Uint8Array): Document =>
  deserialize(bytes, { bsonRegExp: true, validation: { utf8: false } });

/** 20 is the same as 20.0 here, and key order is ignored: release 0.1.0 stored lines without either. */
function isSameDocument(stored: Buffer, line: Uint8Array): boolean {
  return stored.equals(line) || isEqual(decoded(stored), decoded(line));
}

/** Normalizes an `_id`, so that those which `isSameDocument` takes as equal have equal bytes. */
function plainId(id: RawValue): RawValue {
  return VARYING_TYPES.includes(id.type) ? rawId(serialize(decoded(serialize({ _id: id })))) : id;
}

/** Puts one file's entries in their periods' collections, unless the series has them already. */
export class Sink {
  /** A collection that was empty when this import first saw it needs no check for duplicates. */
  readonly #wasEmpty = new Map<string, boolean>();
  #version?: number;

  constructor(
    private readonly series: AnySeries,
    private readonly options: { w?: W; dryRun?: boolean },
    private readonly result: ImportResult,
    private readonly reject?: Reject,
  ) {}

  /** Holds the lock, so that no document moves between the check for duplicates and the insert. */
  async put(entries: Entry[]): Promise<void> {
    const { series } = this;
    if (this.options.dryRun) return this.#put(entries, await readState(series));
    await withEditLock(series, (lease) => this.#put(entries, lease.state));
  }

  async #put(entries: Entry[], state: SeriesState): Promise<void> {
    const { series } = this;
    const [filing, now] = await Promise.all([Filing.open(series), series.now()]);
    if (this.#version !== state.version) this.#wasEmpty.clear();
    this.#version = state.version;

    // A capped collection keeps the order of inserts, so that must be the file's.
    const limit = pLimit(isRotating(series) ? INSERTS_AT_ONCE : 1);
    const inserts: Promise<void>[] = [];
    const open = openRange(series.calendar, state, now);
    try {
      for (const [destination, group] of this.#byDestination(entries, open)) {
        const fresh = await this.#withoutStored(group, filing.members.all);
        if (fresh.length === 0) continue;
        const period = typeof destination === 'string' ? undefined : destination;
        if (this.options.dryRun) {
          const name = destination === 'live' ? series.name : series.naming.part(destination);
          this.#count(name, fresh.length, period);
          continue;
        }
        const target = await (period
          ? filing.archive(period)
          : destination === 'live'
            ? filing.live()
            : filing.unfiled());
        await this.#isEmptyAtFirst(target);
        for (const chunk of commandSized(fresh, ({ bytes }) => bytes.length, INSERT_DOCUMENTS)) {
          inserts.push(limit(() => this.#insert(target, chunk, period)));
          inserts.at(-1)!.catch(() => {});
        }
      }
    } finally {
      await Promise.allSettled(inserts);
    }
    await Promise.all(inserts);
  }

  #byDestination(entries: Entry[], open: Range): Map<Destination, Entry[]> {
    if (!isRotating(this.series)) return new Map([['live', entries]]);
    const groups = new Map<Destination, Entry[]>();
    for (const entry of entries) {
      const { instant } = entry;
      const destination =
        instant >= open.end || instant < NAMEABLE.start
          ? 'unfiled'
          : instant >= open.start
            ? 'live'
            : this.series.calendar.at(instant);
      const group = groups.get(destination);
      if (group) group.push(entry);
      else groups.set(destination, [entry]);
    }
    return groups;
  }

  async #isEmptyAtFirst({ name, uuid }: CollectionRef): Promise<boolean> {
    const id = uuid.toString('hex');
    if (!this.#wasEmpty.has(id))
      this.#wasEmpty.set(id, !(await hasDocuments(this.series.db, name)));
    return this.#wasEmpty.get(id)!;
  }

  async #withoutStored(entries: Entry[], members: Member[]): Promise<Entry[]> {
    const { db } = this.series;
    const span = spanOf(entries);
    // A generated `_id` begins with its time, so one range query rules out most collections.
    const hasTimedIds =
      span.start > 0 && span.end < 2 ** 32 * 1000 && !entries.some(({ hasOwnId }) => hasOwnId);
    const near: Document = hasTimedIds ? ID_TIME.between(span) : {};
    let left = entries;
    for (const member of members) {
      if (left.length === 0 || (member.fence && !overlaps(member.fence, span))) continue;
      if ((await this.#isEmptyAtFirst(member)) || !(await hasDocuments(db, member.name, near)))
        continue;
      left = await this.#absentFrom(member, left);
    }
    return left;
  }

  async #absentFrom(collection: CollectionRef, entries: Entry[]): Promise<Entry[]> {
    const projection = entries.some(({ hasOwnId }) => hasOwnId) ? undefined : { _id: 1 };
    const absent: Entry[] = [];
    for (const group of commandSized(entries, ({ bytes }) => bytes.length)) {
      const ids = group.map(({ bytes }) => rawId(bytes));
      const plainIds = ids.map(plainId);
      const wanted = ids.concat(plainIds.filter((id, position) => id !== ids[position]));
      for (const { formerId } of group) if (formerId) wanted.push(formerId);
      const found = await readByIds(this.series.db, collection, wanted, { projection });
      const stored = new Map(found.map((document) => [plainId(rawId(document)).key, document]));
      for (const [position, entry] of group.entries()) {
        const twin =
          stored.get(plainIds[position]!.key) ?? (entry.formerId && stored.get(entry.formerId.key));
        if (!twin || (entry.hasOwnId && !isSameDocument(twin, entry.bytes))) absent.push(entry);
      }
    }
    this.result.alreadyThere += entries.length - absent.length;
    return absent;
  }

  async #insert(target: CollectionRef, entries: Entry[], period?: Period): Promise<void> {
    const { w } = this.options;
    const documents = entries.map(({ bytes }) => bytes);
    const command = {
      ...insertCommand(target, documents),
      ordered: false,
      ...(w !== undefined && { writeConcern: { w } }),
    };
    const { writeErrors } = await runWrite(this.series.db, command, { expected: REJECTIONS });
    this.#count(target.name, entries.length - writeErrors.length, period);
    const reasons = new Map(writeErrors.map(({ index, errmsg }) => [entries[index]!, errmsg]));
    // Another import of the same file may have got there first.
    for (const entry of await this.#absentFrom(target, [...reasons.keys()]))
      this.reject?.(entry, `${target.name} refused it: ${reasons.get(entry)!.slice(0, 200)}`);
  }

  #count(name: string, added: number, period?: Period): void {
    const { collections } = this.result;
    this.result.imported += added;
    collections.set(name, { documents: (collections.get(name)?.documents ?? 0) + added, period });
  }
}
