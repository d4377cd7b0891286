import type { Document } from 'mongodb';
import { forScanning, readUnion, singly, type Bundle } from '../plan/bundles.js';
import { mostNeeded, STREAM_BATCH, WHOLE_BATCH, type FindSpec } from '../plan/find-spec.js';
import { isFindOnly, keyedProjection } from '../plan/projection.js';
import { targetsToScan } from '../plan/targets.js';
import { fanOut } from './fan-out.js';
import type { Feed } from './feed.js';
import { Given } from './given.js';
import { cannotResume, type Batches, type Query } from './query.js';
import type { Read } from './read.js';

/** How many collections may have a reply waiting. */
const MOST_AHEAD = 4;

function findInBundle(read: Read, bundle: Bundle, projection?: Document): Promise<Document[]> {
  if (bundle.length > 1)
    return readUnion(read, bundle, projection ? [{ $project: projection }] : []);
  const [{ member, filter }] = bundle;
  return read.feed(member, { find: member.name, filter, projection, batchSize: WHOLE_BATCH }).all();
}

/** Each bundle's matches, from several collections at a time. */
export function findByBundle(
  query: Query,
  filter: Document,
  projection?: Document,
): Promise<{ bundle: Bundle; documents: Document[] }[]> {
  return fanOut(query, filter, (read, targets) => ({
    bundles: isFindOnly(projection)
      ? singly(targets)
      : forScanning(read, targets, { filter, projection }),
    ask: async (bundle) => ({ bundle, documents: await findInBundle(read, bundle, projection) }),
  }));
}

/** All matches at once. */
export async function findAll(
  query: Query,
  filter: Document,
  projection?: Document,
): Promise<Document[]> {
  const found = await findByBundle(query, filter, projection);
  return ([] as Document[]).concat(...found.map(({ documents }) => documents));
}

/** Streams one collection after another, oldest first, or newest first for `$natural: -1`. */
export function findUnsorted(query: Query, spec: FindSpec): Batches {
  const { filter, sort } = spec;
  const limit = mostNeeded(spec);
  const batchSize = query.options.batchSize || STREAM_BATCH;
  const finished = new Set<string>();
  const fromFinished = new Given();
  /** By member, for those that have been begun. A resume may put another before them. */
  const fromBegun = new Map<string, Given>();
  let version: number | undefined;
  let documentsMoved = false;

  function givenAnywhere(): Given {
    for (const given of fromBegun.values()) fromFinished.addAll(given);
    fromBegun.clear();
    finished.clear();
    return fromFinished;
  }

  return query.resuming(async function* (read) {
    const { layout } = read;
    const keys = keyedProjection(spec.projection, layout.shape.time);
    let hasTwins = false;
    const sieveOf = (given: Given): ReturnType<Given['sieve']> => {
      if (given.isComplete) return given.sieve(keys, () => (hasTwins = true));
      throw cannotResume(layout.shape.name, 'sorted by time, a cursor of any length can resume');
    };
    // Once documents have moved, any collection may hold some that were given out.
    documentsMoved ||= version !== undefined && version !== layout.version;
    const sharedSieve = documentsMoved ? sieveOf(givenAnywhere()) : undefined;

    const targets = targetsToScan(layout, filter, query.options.hint).filter(
      ({ member }) => !finished.has(member.id),
    );
    if (sort.get('$natural') === -1) targets.reverse();
    const feeds: Feed[] = [];
    for (const [position, { member }] of targets.entries()) {
      // A limit is often met by the first collection, so look ahead only as far as we have come.
      const ahead = Math.min(MOST_AHEAD, limit === undefined ? Infinity : position + 1);
      for (const next of targets.slice(feeds.length, position + ahead)) {
        const find = {
          find: next.member.name,
          filter: next.filter,
          sort: sort.size > 0 ? sort : undefined,
        };
        feeds.push(
          read.feed(
            next.member,
            { ...find, projection: keys.projection, limit, batchSize },
            { batchSize },
          ),
        );
        feeds.at(-1)!.prefetch();
      }

      const feed = feeds[position]!;
      const given = fromBegun.get(member.id) ?? new Given();
      const isNew = sharedSieve ?? sieveOf(given);
      for await (const reply of feed) {
        feed.prefetch();
        const batch = reply.filter(isNew);
        if (batch.length === 0) continue;
        await read.confirm();
        // Either may be the one that was given. Hashing contents to tell would slow every stream.
        if (hasTwins)
          throw cannotResume(
            layout.shape.name,
            'two documents have the same _id and time, which only a sort by time tells apart',
          );
        version ??= layout.version;
        given.add(batch, keys);
        fromBegun.set(member.id, given);
        if (keys.strip) batch.forEach(keys.strip);
        yield batch;
      }
      if (version === undefined) continue;
      finished.add(member.id);
      fromBegun.delete(member.id);
      fromFinished.addAll(given);
    }
    await read.confirm();
  });
}
