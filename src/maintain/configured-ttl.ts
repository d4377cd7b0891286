import type { SeriesConfig } from '../config/schema.js';
import { stringify } from '../mongo/bson.js';
import { namedIndexes } from '../mongo/indexes.js';
import { hasHeldDocuments } from '../series/holds.js';
import { listMembers, type Members } from '../series/members.js';
import type { AnySeries } from '../series/series.js';
import type { SeriesState, Settings } from '../series/state.js';
import {
  CLUSTERED_INDEX,
  isSuspended,
  readTtlIndexes,
  ttlIndexesOf,
  type TtlIndex,
} from '../series/ttl.js';
import { awaitingConfirmation, type Attention } from './job.js';

interface ConfiguredTtl {
  /** The configuration without the TTL indexes that must not be made yet. */
  config: SeriesConfig;
  accepted: Settings['ttlIndexes'];
  attention: Attention[];
}

function scopeOf({ key, partialFilterExpression = {} }: TtlIndex): string {
  return stringify([Object.keys(key), partialFilterExpression]);
}

/** How many documents the index would delete at once. An unfenced archive's may yet be refiled under it. */
async function countDoomed(
  { db }: AnySeries,
  { all, live }: Members,
  index: TtlIndex,
  now: number,
): Promise<number> {
  const isInForce = (present: TtlIndex): boolean =>
    scopeOf(present) === scopeOf(index) &&
    (present.expireAfterSeconds <= index.expireAfterSeconds || isSuspended(present));
  if (live && (await readTtlIndexes(db, live)).some(isInForce)) return 0;
  const expiry = new Date(now - index.expireAfterSeconds * 1000);
  const filter = {
    $and: [{ [Object.keys(index.key)[0]!]: { $lt: expiry } }, index.partialFilterExpression ?? {}],
  };
  let doomed = 0;
  for (const { name, fence } of all)
    if (!fence) doomed += await db.collection(name).countDocuments(filter);
  return doomed;
}

/** A configured TTL is a limit like any other: it waits for a person if it would delete at once. */
export async function reviewConfiguredTtl(
  series: AnySeries,
  state: SeriesState,
  yes = false,
): Promise<ConfiguredTtl> {
  const { config } = series;
  const recorded = state.settings?.ttlIndexes;
  const indexes = namedIndexes(config.indexes);
  const wanted = ttlIndexesOf('options' in config ? config.options : {}, indexes);
  if (wanted.length === 0) return { config, accepted: recorded, attention: [] };

  const [now, members] = await Promise.all([series.now(), listMembers(series)]);
  const isHeld = members.live && (await hasHeldDocuments(series, members.live, state, now));
  const accepted: Settings['ttlIndexes'] = [];
  const attention: Attention[] = [];
  const withheld = new Set(isHeld ? wanted.map(({ name }) => name) : []);
  for (const index of wanted) {
    const entry = { scope: scopeOf(index), seconds: index.expireAfterSeconds };
    const isConfirmed =
      yes ||
      recorded?.some(({ scope, seconds }) => scope === entry.scope && seconds <= entry.seconds);
    const doomed = isConfirmed ? 0 : await countDoomed(series, members, index, now);
    if (doomed === 0) accepted.push(entry);
    else {
      withheld.add(index.name);
      attention.push(awaitingConfirmation(config.name, `The TTL index ${index.name}`, doomed));
    }
  }
  const allowed = {
    ...config,
    indexes: config.indexes.filter((_, position) => !withheld.has(indexes[position]!.name)),
  };
  if ('options' in allowed && withheld.has(CLUSTERED_INDEX)) {
    const { expireAfterSeconds, ...options } = allowed.options;
    allowed.options = options;
  }
  return { config: allowed, accepted, attention };
}
