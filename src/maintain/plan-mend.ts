import type { Document, UUID } from 'mongodb';
import { indexSatisfies, type Index } from '../mongo/indexes.js';
import type { Sharding } from '../mongo/sharding.js';
import type { Definition } from '../series/definition.js';
import { isSuspended } from '../series/ttl.js';
import { formatDuration, formatNumber } from '../text.js';
import { definitionDiff } from './definition-diff.js';
import type { Attention, Step } from './job.js';

/** Above this many documents, building an index is the operator's decision. */
const BUILD_LIMIT = 1_000_000;

export function sizeObstacle(documents: number): string | undefined {
  return documents > BUILD_LIMIT ? `over ${formatNumber(BUILD_LIMIT)} documents` : undefined;
}

export interface MendStep extends Step {
  action: 'mend';
  uuid: UUID;
  options: Document;
  indexes: Index[];
  /** Plain indexes to convert. */
  makeUnique: string[];
  /** Indexes that are there, with the TTL that they are to get. */
  expiries: Index[];
  /** Duplicates came in only because the index was missing, so they may be moved aside. */
  moveDuplicates: boolean;
  shard?: Sharding;
  spread?: Sharding;
}

export interface Mendable {
  name: string;
  uuid: UUID;
  definition: Definition;
  documents: number;
  unspread?: boolean;
}

interface Mending {
  steps: MendStep[];
  attention: Attention[];
}

function describeTtl({ expireAfterSeconds: seconds }: Index): string {
  return seconds === undefined
    ? ''
    : ` (deletes documents after ${formatDuration(seconds * 1000)})`;
}

function mendSteps({ name, uuid }: Mendable, work: Partial<MendStep>): MendStep[] {
  const {
    options = {},
    indexes = [],
    makeUnique = [],
    expiries = [],
    moveDuplicates = false,
    shard,
    spread,
  } = work;
  const lacking = [
    ...Object.keys(options),
    ...indexes.map((index) => `index ${index.name}${describeTtl(index)}`),
    ...expiries.map((index) => `the TTL of ${index.name}${describeTtl(index)}`),
    ...makeUnique.map((index) => `uniqueness of ${index}`),
    ...(shard ? ['its shard key'] : spread ? ['a chunk on each shard'] : []),
  ];
  if (lacking.length === 0) return [];
  const reason = `it lacks ${lacking.join(', ')}`;
  const pending: Attention = { kind: 'drift', message: `"${name}" is incomplete: ${reason}.` };
  const details = { uuid, options, indexes, makeUnique, expiries, moveDuplicates, shard, spread };
  const summary = `add ${lacking.join(', ')} to ${name}`;
  const subject = uuid.toString();
  return [{ action: 'mend', collection: name, reason, summary, pending, subject, ...details }];
}

/** For a collection that a writer made in the middle of a swap. It gets everything. */
export function planCompletion(live: Mendable, wanted: Definition, canModify: boolean): Mending {
  const diff = definitionDiff(live.definition, wanted, canModify);
  const notUnique = diff.differingIndexes
    .filter(({ stored, wanted: index }) => index.unique && !stored.unique)
    .map(({ stored }) => stored.name);
  const shard = live.definition.sharding ? undefined : wanted.sharding;
  return {
    steps: mendSteps(live, {
      options: diff.options,
      indexes: diff.missingIndexes,
      makeUnique: canModify ? notUnique : [],
      moveDuplicates: true,
      shard,
      spread: shard ?? (live.unspread ? live.definition.sharding : undefined),
    }),
    attention: (canModify ? [] : notUnique).map((index) => ({
      kind: 'drift',
      message: `Index ${index} of "${live.name}" is not unique, and converting it needs collMod. Grant that, or wait for the next rotation.`,
    })),
  };
}

/** For a collection that is the user's own. It gets only the indexes that are safe to add. */
export function planIndexes(
  live: Mendable,
  wanted: Index[],
  refused: string[] = [],
  setsTtl = false,
): Mending {
  const diff = definitionDiff(live.definition, { options: {}, indexes: wanted }, false);
  const obstacle = ({ name }: Index): string | undefined =>
    refused.includes(name) ? 'duplicates' : sizeObstacle(live.documents);
  const expiries: Index[] = [];
  const differing = diff.differingIndexes.filter(({ stored, wanted: index }) => {
    const timed = { ...stored, expireAfterSeconds: index.expireAfterSeconds };
    if (!indexSatisfies(timed, index)) return true;
    if (isSuspended(stored)) return false;
    if (setsTtl) expiries.push(timed);
    return !setsTtl;
  });
  const messages = [
    ...diff.missingIndexes
      .filter(obstacle)
      .map(
        (index) =>
          `"${live.name}" lacks index ${index.name}, which was not built as it has ${obstacle(index)}`,
      ),
    ...differing.map(
      ({ stored }) =>
        `Index ${stored.name} of "${live.name}" has other options than the configured one`,
    ),
  ];
  return {
    steps: mendSteps(live, {
      indexes: diff.missingIndexes.filter((index) => !obstacle(index)),
      expiries,
    }),
    attention: messages.map((message) => ({
      kind: 'drift',
      message: `${message}. Build it with createIndex; a rotating series also gets it at its next rotation.`,
    })),
  };
}
