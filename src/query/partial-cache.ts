import { BSON, type Document } from 'mongodb';
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { readPartials, storePartials, type Partial } from '../catalog/partials.js';
import { splitDocuments } from '../catalog/raw.js';
import { editStamp } from '../catalog/state.js';
import { readSize } from '../catalog/stats.js';
import { WIDTH, type Query } from './query.js';
import type { Read } from './read.js';
import type { Target } from './targets.js';

/** Whatever depends on the time, on chance or on who asks. Stored stages never read another collection. */
const UNREPEATABLE =
  /\$\$(NOW|CLUSTER_TIME|USER_ROLES)|\$(rand|sampleRate|function|where|currentDate|createUUID|createObjectId)\0/;

/** Archives' stored results for one query, on a series that is `appendOnly`. */
export class PartialCache {
  readonly #entries = new Map<string, Omit<Partial, 'rows'>>();
  readonly #hits = new Map<string, Buffer[]>();
  readonly #fresh = new Map<string, Partial>();

  constructor(
    private readonly query: Query,
    private readonly workFor: (target: Target) => Document,
  ) {}

  async load(read: Read, targets: Target[]): Promise<void> {
    const { layout, snapshot } = read;
    for (const known of [this.#entries, this.#hits, this.#fresh]) known.clear();
    if (!layout.appendOnly || snapshot) return;
    const archives = targets.flatMap((target) => {
      const key = target.member.role === 'archive' && this.#keyOf(read, target);
      return key ? { ...target.member, key } : [];
    });
    if (archives.length === 0) return;

    const { source } = this.query;
    const [{ state, version }, stats, stored] = await Promise.all([
      source.glance(),
      pLimit(WIDTH).map(archives, ({ name }) => readSize(source.db, name)),
      readPartials(
        source.db,
        archives.map(({ key }) => key),
      ),
    ]);
    const edits = editStamp(state);
    if (edits === undefined || version !== layout.version) return;
    for (const [position, { id, uuid, key }] of archives.entries()) {
      const { documents, bytes } = stats[position]!;
      const stamp = [version, edits, documents, bytes].join();
      const entry = stored.get(key);
      if (entry?.stamp === stamp)
        this.#hits.set(id, splitDocuments(Buffer.from(entry.rows)).documents);
      else this.#entries.set(id, { _id: key, archive: uuid, stamp });
    }
  }

  get({ member }: Target): Buffer[] | undefined {
    return this.#hits.get(member.id);
  }

  set({ member }: Target, rows: Buffer[]): void {
    const entry = this.#entries.get(member.id);
    if (entry) this.#fresh.set(member.id, { ...entry, rows: Buffer.concat(rows) });
  }

  /** A reader who may not write, or cannot just now, still has the right answer. */
  async store(): Promise<void> {
    if (this.#fresh.size > 0)
      await storePartials(this.query.source.db, [...this.#fresh.values()]).catch(() => {});
  }

  #keyOf(read: Read, target: Target): string | undefined {
    const { options, driverOptions } = this.query;
    const { collation = read.layout.collation, hint, let: variables } = options;
    const question = { work: this.workFor(target), collation, hint, variables };
    const { ignoreUndefined = false, serializeFunctions } = driverOptions;
    const bytes = Buffer.from(BSON.serialize(question, { ignoreUndefined, serializeFunctions }));
    if (UNREPEATABLE.test(bytes.toString('latin1'))) return undefined;
    return `${target.member.id}:${createHash('sha256').update(bytes).digest('base64url')}`;
  }
}
