import { messageOf, RotateError } from '../../../errors.js';
import type { BlockIndex } from '../../../export/blocks/read.js';
import type { ListedExport } from '../../../export/list.js';
import type { Manifest } from '../../../export/manifest.js';
import { readExportRecords } from '../../../export/records.js';
import type { ExportLocation } from '../../../export/stores/store.js';
import { findCollection } from '../../../mongo/collections.js';
import { ownDatabase, type CollectionRef } from '../../../mongo/database.js';
import { isOutage } from '../../../mongo/errors.js';
import type { Member } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import type { ExportMember } from '../../plan/layout.js';
import { StaleLayout } from '../stale.js';

export type ReadableExport = ExportMember & { exported: OpenExport };

export function exportOf(member: Member): OpenExport {
  return (member as ReadableExport).exported;
}

/** Differs between any two contents that an export has had. */
export function stampOf({ count, bytes, crcSum, generation }: Manifest): string {
  return JSON.stringify([count, bytes, crcSum, generation]);
}

/** An export as one attempt at a query reads it. Its manifest and index are fetched once, when needed. */
export class OpenExport {
  readonly place: ExportLocation;
  #manifest?: Promise<Manifest>;
  #index?: Promise<BlockIndex | undefined>;
  #stamp?: string;

  constructor(
    private readonly series: Series,
    private readonly listed: ListedExport,
  ) {
    this.place = listed.place;
  }

  manifest(): Promise<Manifest> {
    return (this.#manifest ??= this.checked(async () => {
      const manifest = await this.place.manifest();
      this.#stamp = stampOf(manifest);
      return manifest;
    }));
  }

  index(): Promise<BlockIndex | undefined> {
    return (this.#index ??= this.manifest().then((manifest) =>
      this.checked(() => this.place.index(manifest)),
    ));
  }

  /** Whether it is a collection in an export database, and not files. */
  async isCopy(): Promise<boolean> {
    return !(await this.manifest()).sha256;
  }

  /** Throws unless the copy has as many documents as its manifest says. */
  async locateCopy(): Promise<CollectionRef & { database: string }> {
    const { collection: name, count } = await this.manifest();
    const database = this.place.location.split('.')[0]!;
    const db = ownDatabase(this.series.db, database);
    const copy = db.collection(name);
    return this.checked(async () => {
      const [listed, estimate] = await Promise.all([
        findCollection(db, name),
        copy.estimatedDocumentCount(),
      ]);
      if (!listed) throw new Error('it does not exist');
      const found = estimate === count ? count : await copy.countDocuments();
      if (found === count) return { ...listed, database };
      throw new Error(`its ${found} documents are not the ${count} in its manifest`);
    });
  }

  checked<T>(read: () => Promise<T>): Promise<T> {
    return read().catch((cause: unknown) => this.fail(cause));
  }

  async *checkedStream<T>(items: AsyncIterable<T>): AsyncGenerator<T> {
    try {
      yield* items;
    } catch (cause) {
      await this.fail(cause);
    }
  }

  /** The query starts over if the export has been erased from or has expired meanwhile. */
  async fail(cause: unknown): Promise<never> {
    if (cause instanceof StaleLayout || isOutage(cause)) throw cause;
    const code = cause instanceof RotateError && cause.code;
    if (code === 'LAYOUT_CHANGED' || (await this.#hasChanged())) throw new StaleLayout();
    if (code && code !== 'FAILED') throw cause;
    const { name, location } = this.place;
    throw new RotateError(
      'EXPORT',
      `The export of ${name} at ${location} cannot be read: ${messageOf(cause).replace(/\.$/, '')}. Put back a good copy, or leave its period out of the query. "mongo-rotate verify" checks every export.`,
      { cause },
    );
  }

  async #hasChanged(): Promise<boolean> {
    const { name, period, record } = this.listed;
    const [records, manifest] = await Promise.all([
      readExportRecords(this.series, period.key),
      this.place.manifest().catch(() => undefined),
    ]);
    if (record && !records.some(({ _id, deleting }) => _id === name && !deleting)) return true;
    return Boolean(manifest && this.#stamp && stampOf(manifest) !== this.#stamp);
  }
}
