import { MinKey, type Document } from 'mongodb';
import { union } from '../../mongo/union.js';
import type { Member } from '../../series/members.js';
import {
  forGrouping,
  forScanning,
  forStoring,
  readBundle,
  singly,
  type Bundle,
} from '../plan/bundles.js';
import { isEmpty, type Target } from '../plan/targets.js';
import { fanOut } from './fan-out.js';
import { PartialCache } from './partial-cache.js';
import type { Query } from './query.js';
import type { Read } from './read.js';
import { emptyBranch } from './union-read.js';

const BATCH_ROWS = 10_000;
const SAMPLE_SIZE = 200;
const EVERY_ID = { _id: { $gte: new MinKey() } };

/** The work that collections do apart: per-document stages, and then one `$group`. */
export interface PartialWork {
  filter: Document;
  each: Document[];
  group: Document;
}

/** Each may throw, to give up. */
export interface Inspector {
  /** Sees every row of the answer. */
  rows: (rows: Buffer[]) => void;
  /** Sees the totals of a few documents, before any archive is read in full. */
  sample?: (rows: Buffer[]) => void;
}

function onlyCounts({ _id, ...accumulators }: Document): boolean {
  return (
    _id === null &&
    Object.values<Document>(accumulators).every(({ $sum, $count }) => $sum === 1 || $count)
  );
}

/** The aggregate command that gives a bundle's rows. */
export function partialCommand(bundle: Bundle, work: PartialWork, isSharded: boolean): Document {
  const { each, group: $group } = work;
  const counts = onlyCounts($group);
  const isBare = Object.keys($group).length === 1;
  // Counting keys is about twice as fast as counting documents, but shards must look for orphans.
  const byKeys = counts && each.length === 0 && !isSharded;
  // A clustered collection has no index on `_id`, and the server finds nothing from MinKey up in it.
  const keysIn = ({ options }: Member): Document =>
    isEmpty(work.filter) && !options.clusteredIndex ? EVERY_ID : work.filter;
  // A union would take the work away from the shards, and the index from a count or a bare grouping.
  const groupsApart = counts || isBare || isSharded;
  const branches = bundle.map(({ member, filter }) => ({
    name: member.name,
    stages: [
      { $match: byKeys && isEmpty(filter) ? keysIn(member) : filter },
      ...each,
      ...(groupsApart ? [{ $group }] : []),
    ],
  }));
  // On the 8.x builds measured, a leading $group is up to ten times slower than one after a union.
  if (!groupsApart && bundle.length === 1) branches.push(emptyBranch(bundle[0].member.name));
  const { name, stages } = union(branches);
  if (!groupsApart) stages.push({ $group });
  else if (isBare && bundle.length > 1) stages.push({ $group: { _id: '$_id' } });
  return { aggregate: name, pipeline: stages, cursor: { batchSize: BATCH_ROWS } };
}

/** Only a hint at what is to come, so a failure, as of a `$text` that is not first, says nothing. */
function sampleRows(read: Read, { member, filter }: Target, work: PartialWork): Promise<Buffer[]> {
  const totals = { $group: { ...work.group, _id: null } };
  const pipeline = [{ $limit: SAMPLE_SIZE }, { $match: filter }, ...work.each, totals];
  return read
    .feed<Buffer>(member, { aggregate: member.name, pipeline, cursor: {} }, { raw: true })
    .all()
    .catch(() => []);
}

/** All the collections' rows, as raw BSON. */
export async function partialRows(
  query: Query,
  work: PartialWork,
  inspector?: Inspector,
): Promise<Buffer[]> {
  let cache: PartialCache | undefined;
  const perBundle = await fanOut(query, work.filter, (read, targets) => {
    const { isSharded, appendOnly } = read.layout;
    const stores = appendOnly && !read.snapshot;
    const bundled = stores ? forStoring : work.group._id === null ? forScanning : forGrouping;
    const bundles = isSharded ? singly(targets) : bundled(read, targets, work);
    const ownCache = (cache = stores ? new PartialCache(read, bundles, work) : undefined);
    let sampled: Promise<void> | undefined;

    async function ask(bundle: Bundle): Promise<Buffer[]> {
      const stored = await ownCache?.get(bundle);
      if (stored) {
        inspector?.rows(stored);
        return stored;
      }
      if (inspector?.sample && bundles.length > 2 && bundle[0].member.role !== 'live')
        await (sampled ??= sampleRows(read, bundle[0], work).then(inspector.sample));
      const command = partialCommand(bundle, work, isSharded);
      const rows = await readBundle<Buffer>(
        read,
        bundle,
        command,
        { raw: true, batchSize: BATCH_ROWS },
        inspector?.rows,
      );
      ownCache?.set(bundle, rows);
      return rows;
    }
    return { bundles, ask };
  });
  await cache?.store();
  return perBundle.flat();
}
