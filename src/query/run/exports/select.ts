import type { BSONSerializeOptions, Document } from 'mongodb';
import type { Block } from '../../../export/blocks/format.js';
import type { BlockIndex } from '../../../export/blocks/read.js';
import type { TimeCodec } from '../../../model/time-codec.js';
import { requiredValues, type Requirement } from '../../plan/required-values.js';
import { mayMatch, timeBounds } from '../../plan/time-bounds.js';

export interface Question {
  filter: Document;
  time: TimeCodec;
  collation: Document;
  bson?: BSONSerializeOptions;
}

export interface Selection {
  /** In the order in which they are stored. */
  blocks: Block[];
  /** Of the index, its table included, that it takes to choose them. */
  indexBytes: number;
}

/** Whether the blocks' spans are of this time. The series may have had another. */
export function hasSpansOf({ table }: BlockIndex, { path, bsonType }: TimeCodec): boolean {
  return table.time.path === path && table.time.bsonType === bsonType;
}

/** Every block but those that are certain to have no match. */
export async function selectBlocks(index: BlockIndex, question: Question): Promise<Selection> {
  const { filter, time, collation, bson } = question;
  let indexBytes = index.tableLength;

  async function meeting(requirement: Requirement, blocks: Block[]): Promise<Block[]> {
    if ('path' in requirement) {
      const found = await index.mayHave(requirement.path, requirement.hashes, blocks);
      indexBytes += found.bytes;
      return found.blocks;
    }
    if ('every' in requirement) {
      for (const part of requirement.every) blocks = await meeting(part, blocks);
      return blocks;
    }
    const found = new Set<Block>();
    for (const part of requirement.any) {
      const others = blocks.filter((block) => !found.has(block));
      for (const block of await meeting(part, others)) found.add(block);
    }
    return blocks.filter((block) => found.has(block));
  }

  const bounds = timeBounds(hasSpansOf(index, time) ? filter : {}, time);
  const inTime = index.table.blocks.filter(({ span }) => !span || mayMatch(bounds, span));
  const blocks = await meeting(requiredValues(filter, collation, bson), inTime);
  return { blocks, indexBytes };
}
