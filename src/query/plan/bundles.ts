import { BSON, type Document } from 'mongodb';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import { union } from '../../mongo/union.js';
import type { Archive } from '../../series/members.js';
import { WIDTH } from '../run/fan-out.js';
import type { FeedOptions, Read } from '../run/read.js';
import { WHOLE_BATCH } from './find-spec.js';
import type { Target } from './targets.js';

/** Archives that one command reads as a union, or any one collection. */
export type Bundle = [Target, ...Target[]];

/** Up to this many collections, a command for each is as fast as a union. */
const FEW = 2 * WIDTH;

/** Neighbours with the same key make a bundle. The live collection may be renamed, so it is alone. */
function bundleBy(
  targets: Target[],
  keyOf: (archive: Archive, position: number) => unknown,
): Bundle[] {
  const bundles: Bundle[] = [];
  let lastKey: unknown;
  for (const [position, target] of targets.entries()) {
    const key = target.member.role === 'archive' ? keyOf(target.member, position) : target;
    if (key === lastKey) bundles.at(-1)!.push(target);
    else bundles.push([target]);
    lastKey = key;
  }
  return bundles;
}

export function singly(targets: Target[]): Bundle[] {
  return targets.map((target) => [target]);
}

/** A union takes no hint and no `$where`, loses text scores, and repeats `work` for each collection. */
function canUnite({ query }: Read, targets: Target[], work: Document): boolean {
  if (query.options.hint) return false;
  const text = Buffer.from(BSON.serialize(work, query.driverOptions));
  return (
    text.length * targets.length < BATCH_BYTES &&
    !text.includes('$where\0') &&
    !text.includes('$meta\0')
  );
}

/** Hundreds of small archives would spend more on commands than on reading. */
export function isWorthBundling(read: Read, targets: Target[], work: Document): boolean {
  return targets.length > FEW && canUnite(read, targets, work);
}

export function inParts(targets: Target[], count: number): Bundle[] {
  const size = Math.ceil(targets.length / count);
  return bundleBy(targets, (_, position) => Math.floor(position / size));
}

export function forScanning(read: Read, targets: Target[], work: Document): Bundle[] {
  return isWorthBundling(read, targets, work) ? inParts(targets, WIDTH) : singly(targets);
}

/** Each bundle builds and sends a row for every key, so a grouping has few. */
export function forGrouping(read: Read, targets: Target[], work: Document): Bundle[] {
  return canUnite(read, targets, work) ? inParts(targets, WIDTH / 2) : singly(targets);
}

/** A month's archives make a bundle, which stays the same as others come and go. */
export function forStoring(read: Read, targets: Target[], work: Document): Bundle[] {
  if (!isWorthBundling(read, targets, work)) return singly(targets);
  const filters = [...new Set(targets.map(({ filter }) => filter))];
  return bundleBy(targets, ({ period }, position) => {
    const { filter } = targets[position]!;
    // Mid-period, as a month in another zone begins on the last day of one in UTC.
    const middle = new Date((period.start + period.end) / 2);
    // An archive at the edge of a time range has another filter, which the next query may change.
    return [middle.getUTCFullYear(), middle.getUTCMonth(), filters.indexOf(filter)].join();
  });
}

/** Reads a command on a bundle to its end. Only the first collection is named by UUID. */
export async function readBundle<T = Document>(
  read: Read,
  bundle: Bundle,
  command: Document,
  options?: FeedOptions,
  onReply?: (reply: T[]) => void,
): Promise<T[]> {
  const [first, ...others] = bundle.map(({ member }) => member);
  const all = await read.feed<T>(first, command, options).all(onReply);
  await read.confirmNames(others);
  return all;
}

/** Runs `each` on every collection's matches, and `together` on all that they give. */
export function readUnion(
  read: Read,
  bundle: Bundle,
  each: Document[],
  together: Document[] = [],
): Promise<Document[]> {
  const { name, stages } = union(
    bundle.map(({ member, filter }) => ({
      name: member.name,
      stages: [{ $match: filter }, ...each],
    })),
  );
  const pipeline = [...stages, ...together];
  return readBundle(read, bundle, {
    aggregate: name,
    pipeline,
    cursor: { batchSize: WHOLE_BATCH },
  });
}
