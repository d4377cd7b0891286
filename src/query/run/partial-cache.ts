import { BSON } from 'mongodb';
import { createHash } from 'node:crypto';
import { tolerate } from '../../mongo/errors.js';
import { splitDocuments } from '../../mongo/raw.js';
import { editStamp, STATE } from '../../series/state.js';
import { readSizes } from '../../series/stats.js';
import { readPartials, storePartials, type Partial } from '../../series/stored-results.js';
import type { Bundle } from '../plan/bundles.js';
import { mapAtWidth } from './fan-out.js';
import type { PartialWork } from './partials.js';
import type { Read } from './read.js';
import { findOn } from './replica.js';

/** How long a replica gets to catch up, before a query does without stored results. */
const CATCH_UP_MS = 50;

/** Whatever depends on the time, on chance or on who asks. Stored stages never read another collection. */
const UNREPEATABLE =
  /\$\$(NOW|CLUSTER_TIME|USER_ROLES)|\$(rand|sampleRate|function|where|currentDate|createUUID|createObjectId)\0/;

/** Undefined for what must never be stored. */
function keyOf({ query, layout }: Read, bundle: Bundle, work: PartialWork): string | undefined {
  const [{ member, filter }] = bundle;
  if (member.role !== 'archive') return undefined;
  const { collation = layout.collation, hint, let: variables } = query.options;
  const archives = bundle.map((target) => target.member.id);
  // Version 0.1.0 stored a count of 0 for a clustered archive, under the key without this field.
  const clustered = bundle.some((target) => target.member.options.clusteredIndex) && {
    clustered: true,
  };
  const question = { archives, ...work, filter, collation, hint, variables, ...clustered };
  const { ignoreUndefined = false, serializeFunctions } = query.driverOptions;
  const bytes = Buffer.from(BSON.serialize(question, { ignoreUndefined, serializeFunctions }));
  if (UNREPEATABLE.test(bytes.toString('latin1'))) return undefined;
  return createHash('sha256').update(bytes).digest('base64url');
}

/** Archives' stored results for one try at a query, on a series that is `appendOnly`. */
export class PartialCache {
  readonly #keys = new Map<Bundle, string>();
  readonly #stamps = new Map<Bundle, string>();
  readonly #fresh: Partial[] = [];
  #stored?: Promise<Map<string, Partial>>;

  constructor(
    private readonly read: Read,
    bundles: Bundle[],
    work: PartialWork,
  ) {
    for (const bundle of bundles) {
      const key = keyOf(read, bundle, work);
      if (key) this.#keys.set(bundle, key);
    }
  }

  /** Call it before working out rows to `set`, so that their stamp is older than they are. */
  async get(bundle: Bundle): Promise<Buffer[] | undefined> {
    const key = this.#keys.get(bundle);
    const entry = key && (await (this.#stored ??= this.#load())).get(key);
    if (!entry || entry.stamp !== this.#stamps.get(bundle)) return undefined;
    return splitDocuments(Buffer.from(entry.rows)).documents;
  }

  set(bundle: Bundle, rows: Buffer[]): void {
    const stamp = this.#stamps.get(bundle);
    if (stamp === undefined) return;
    const archives = bundle.map(({ member }) => member.uuid);
    this.#fresh.push({ _id: this.#keys.get(bundle)!, archives, stamp, rows: Buffer.concat(rows) });
  }

  /** A reader who may not write, or cannot just now, still has the right answer. */
  async store(): Promise<void> {
    await storePartials(this.read.query.source.db, this.#fresh).catch(() => {});
  }

  async #load(): Promise<Map<string, Partial>> {
    const { source } = this.read.query;
    const bundles = [...this.#keys.keys()];
    const [{ state, version }, stored, sizes] = await Promise.all([
      source.glance(),
      readPartials(source.db, [...this.#keys.values()]),
      mapAtWidth(bundles, (bundle) =>
        readSizes(
          source.db,
          bundle.map(({ member }) => member.name),
        ),
      ),
    ]);
    const edits = editStamp(state);
    if (edits !== undefined && version === this.read.layout.version && (await this.#isCaughtUp())) {
      for (const [position, bundle] of bundles.entries())
        this.#stamps.set(bundle, JSON.stringify([version, edits, sizes[position]]));
    }
    return stored;
  }

  /** The stamps describe the primary's data, which a replica may not have yet. */
  async #isCaughtUp(): Promise<boolean> {
    const { source } = this.read.query;
    const { replica } = this.read.layout;
    if (!replica) return true;
    const readConcern = { afterClusterTime: (await source.glance()).time!.clusterTime };
    const find = { find: STATE, readConcern, maxTimeMS: CATCH_UP_MS };
    return Boolean(await findOn(source.db, replica, find).catch(tolerate('MaxTimeMSExpired')));
  }
}
