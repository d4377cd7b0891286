import type { Document } from 'mongodb';
import type { RotateError } from '../../../errors.js';
import { aggregateOn, type Command, type ExportRead } from '../commands.js';
import { fieldsRead } from '../gather.js';
import type { ExportMember, PlanContext } from '../layout.js';
import { hasOperator } from '../pipeline.js';
import { isEmpty, targetsToScan, type Target } from '../targets.js';
import { mayMatch, timeBounds } from '../time-bounds.js';
import { needsRestore } from './limits.js';

/** Every export but those that cannot have a match. */
export function exportTargets({ layout }: PlanContext, filter: Document): Target[] {
  if (!layout.exports) return [];
  const bounds = timeBounds(filter, layout.shape.time);
  const members = layout.exports.filter(({ spans }: ExportMember) =>
    spans ? spans.some((span) => mayMatch(bounds, span)) : true,
  );
  return targetsToScan({ ...layout, members }, filter);
}

function refusal(filter: Document): RotateError | undefined {
  if (hasOperator(filter, '$text'))
    return needsRestore('$text needs an index, which an export lacks', 'Use $regex');
  if (hasOperator(filter, '$where'))
    return needsRestore('$where cannot run on an export', 'Use $expr');
  return undefined;
}

export function exportCommand(
  { member, filter }: Target,
  work: Omit<ExportRead, 'filter' | 'fields'>,
): Command {
  const error = refusal(filter);
  if (error) throw error;
  const stages = [...(isEmpty(filter) ? [] : [{ $match: filter }]), ...work.stages];
  const all = [...stages, ...(work.finish ?? [])];
  return {
    members: [member],
    fields: aggregateOn(['<a block of the export>'], all),
    exported: { ...work, filter, stages, fields: work.order ? undefined : fieldsRead(all) },
  };
}

/** The commands on exports, each among those on the archives in its period's place. */
export function inPeriodOrder(cold: Command[], hot: Command[], direction = 1): Command[] {
  const startOf = ({ members: [member] }: Command): number =>
    member?.role === 'archive' ? member.period.start : Number.MAX_SAFE_INTEGER;
  const all = direction === 1 ? [...cold, ...hot] : [...hot, ...cold.toReversed()];
  return cold.length > 0 ? all.sort((a, b) => direction * (startOf(a) - startOf(b))) : hot;
}
