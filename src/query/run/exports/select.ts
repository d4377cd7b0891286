import type { BSONSerializeOptions, Document } from 'mongodb';
import { isSameTime, type Block } from '../../../export/blocks/format.js';
import type { BlockIndex } from '../../../export/blocks/read.js';
import type { TimeCodec } from '../../../model/time-codec.js';
import { hasNumericStep, PathScanner } from '../../../mongo/scan.js';
import { hashValue } from '../../../mongo/value-hash.js';
import { requiredValues, type Requirement } from '../../plan/exports/required-values.js';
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

  const bounds = timeBounds(isSameTime(index.table.time, time) ? filter : {}, time);
  const inTime = index.table.blocks.filter(({ span }) => !span || mayMatch(bounds, span));
  const blocks = await meeting(requiredValues(filter, collation, bson), inTime);
  return { blocks, indexBytes };
}

/** Leaves out the documents that lack a value which every match has, so that they need not be sent. */
export function candidatesFor({
  filter,
  collation,
  bson,
}: Question): (documents: Buffer[]) => Buffer[] {
  const flat = (part: Requirement): Requirement[] =>
    'every' in part ? part.every.flatMap(flat) : [part];
  const required = flat(requiredValues(filter, collation, bson))
    .filter((part) => 'path' in part)
    .filter(({ path }) => !hasNumericStep(path))
    // One for each bit of `found`.
    .slice(0, 30);
  if (required.length === 0) return (documents) => documents;
  const scanner = new PathScanner();
  let found = 0;
  for (const [bit, { path, hashes }] of required.entries()) {
    const wanted = new Set(hashes);
    scanner.on(path, (bytes, element) => {
      if (wanted.has(hashValue(bytes, element))) found |= 1 << bit;
    });
  }
  return (documents) =>
    documents.filter((document) => {
      found = 0;
      scanner.scan(document);
      return found === (1 << required.length) - 1;
    });
}
