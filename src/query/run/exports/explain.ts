import type { Block } from '../../../export/blocks/format.js';
import { formatNumber, formatSize, plural } from '../../../text.js';
import type { PlanContext } from '../../plan/layout.js';
import type { ReadPlan } from '../../plan/read-plan.js';
import { mapConcurrently } from '../concurrently.js';
import { exportOf } from './open-export.js';
import { questionOf } from './read.js';
import { selectBlocks } from './select.js';

/** The figures are there for an export with an index. A limit may be met with fewer blocks. */
export interface ExplainedExport {
  name: string;
  period: string;
  location: string;
  read: boolean;
  reason: string;
  blocks?: number;
  totalBlocks?: number;
  /** To be fetched, of the blocks and of the index. */
  bytes?: number;
  /** Of all its blocks. */
  totalBytes?: number;
}

function bytesOf(blocks: Block[]): number {
  return blocks.reduce((sum, { length }) => sum + length, 0);
}

export function explainExports(plan: ReadPlan, context: PlanContext): Promise<ExplainedExport[]> {
  const commands = [...plan.commands, ...((plan.kind === 'collect' && plan.joined) || [])];
  return mapConcurrently(context.layout.exports!, async (member) => {
    const exported = exportOf(member);
    const { name, location } = exported.place;
    const about = { name, period: member.period.key, location };
    const command = commands.find(({ members }) => members[0] === member);
    if (!command) return { ...about, read: false, reason: "its times are outside the filter's" };
    const index = await exported.index();
    if (!index) {
      const reason = (await exported.isCopy())
        ? 'it is a collection, which the server reads'
        : 'it has no index, so it is read whole';
      return { ...about, read: true, reason };
    }
    const question = questionOf(context, command.exported!.filter);
    const { blocks, indexBytes } = await exported.checked(() => selectBlocks(index, question));
    const all = index.table.blocks;
    const [bytes, totalBytes] = [indexBytes + bytesOf(blocks), bytesOf(all)];
    const reason = `${formatNumber(blocks.length)} of ${plural(all.length, 'block')} may match; ${formatSize(bytes)} of ${formatSize(totalBytes)} to fetch`;
    const figures = { blocks: blocks.length, totalBlocks: all.length, bytes, totalBytes };
    return { ...about, read: blocks.length > 0, reason, ...figures };
  });
}
