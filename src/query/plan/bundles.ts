import type { Document } from 'mongodb';
import { serialize } from '../../mongo/bson.js';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import type { Archive } from '../../series/members.js';
import { allowsUnion } from './gather.js';
import type { PlanContext } from './layout.js';
import { hasOperator } from './pipeline.js';
import type { Target } from './targets.js';

/** How many commands a query runs at once. */
export const CONCURRENCY = 8;

/** Archives that one command reads as a union, or any one collection. */
export type Bundle = [Target, ...Target[]];

/** Up to this many collections, a command for each is as fast as a union. */
const FEW = 2 * CONCURRENCY;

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

/** Only the first of a command goes by UUID, so the live collection always begins one. */
function inUnions(targets: Target[]): Bundle[] {
  const size = Math.max(FEW, Math.ceil(targets.length / CONCURRENCY));
  const bundles: Bundle[] = [];
  for (const target of targets) {
    const last = bundles.at(-1);
    if (last && last.length < size && target.member.role !== 'live') last.push(target);
    else bundles.push([target]);
  }
  return bundles;
}

/** A union repeats `work` for each collection, and must still fit in a command. */
export function fitsInUnion({ bson }: PlanContext, targets: Target[], work: Document): boolean {
  return serialize(work, bson).length * targets.length < BATCH_BYTES;
}

/**
 * Divides the targets among commands.
 * - `scan`: hundreds of small archives would spend more on commands than on reading.
 * - `group`: each bundle builds and sends a row for every key, so there are few.
 * - `key`: each collection answers at once, so one union is faster than two.
 * - `store`: a month's archives make a bundle, which stays the same as others come and go.
 */
export function bundlesFor(
  purpose: 'scan' | 'group' | 'key' | 'store' | undefined,
  context: PlanContext,
  targets: Target[],
  work: Document,
): Bundle[] {
  const few = purpose === 'group' || purpose === 'key' ? 0 : FEW;
  if (!purpose || !shouldBundle(context, targets, work, few))
    return targets.map((target) => [target]);
  if (purpose === 'key') return inUnions(targets);
  if (purpose !== 'store') {
    const size = Math.ceil(targets.length / (purpose === 'scan' ? CONCURRENCY : CONCURRENCY / 2));
    return bundleBy(targets, (_, position) => Math.floor(position / size));
  }
  const filters = [...new Set(targets.map(({ filter }) => filter))];
  return bundleBy(targets, ({ period }, position) => {
    const { filter } = targets[position]!;
    // Mid-period, as a month in another zone begins on the last day of one in UTC.
    const middle = new Date((period.start + period.end) / 2);
    // An archive at the edge of a time range has another filter, which the next query may change.
    return [middle.getUTCFullYear(), middle.getUTCMonth(), filters.indexOf(filter)].join();
  });
}

/** A union takes no `$where`, and loses text scores. */
export function shouldBundle(
  context: PlanContext,
  targets: Target[],
  work: Document,
  few = FEW,
): boolean {
  return (
    targets.length > few &&
    allowsUnion(context) &&
    fitsInUnion(context, targets, work) &&
    !hasOperator(work, '$where', '$meta')
  );
}
