import type { Document } from 'mongodb';
import { union } from '../../mongo/union.js';
import type { Member } from '../../series/members.js';
import { branchesOf } from './commands.js';
import { unsupported } from './options.js';
import { hasOperator, splitPipeline, stageName } from './pipeline.js';

const FOUND = '__mongoRotateFound';
/** The variable with the documents that the series has in exports. */
export const EXPORTED = 'mongoRotateExported';
/** A pipeline may have as few as 50 stages, so more lookups than this are nested. */
const MOST_LOOKUPS = 40;
/** The same among the user's own stages: enough for a year of months. */
const MOST_INLINE = 13;

interface Join {
  localField: string;
  foreignField: string;
}

/** Stages that join with each member, and an expression for all that they find, in order. */
function joinEach(
  members: Member[],
  join: Join,
  most = MOST_LOOKUPS,
): { stages: Document[]; found: Document } {
  const size = Math.ceil(members.length / most) || 1;
  const lookups = Array.from({ length: Math.ceil(members.length / size) }, (_, position) => {
    const group = members.slice(position * size, (position + 1) * size);
    const as = `${FOUND}.${position}x`;
    return group.length === 1
      ? { from: group[0]!.name, ...join, as }
      : { ...joinNested(group, join), as };
  });
  return {
    stages: lookups.map(($lookup) => ({ $lookup })),
    found: { $concatArrays: lookups.map(({ as }) => `$${as}`) },
  };
}

/** A `$lookup` that does the joins on a copy of the document's local field. */
function joinNested(members: Member[], join: Join): Document {
  const field = join.localField.split('.')[0]!;
  const { stages, found } = joinEach(members, join);
  return {
    let: { mongoRotateLocal: `$${field}` },
    pipeline: [
      { $documents: [{ [field]: '$$mongoRotateLocal' }] },
      ...stages,
      { $project: { found } },
      { $unwind: '$found' },
      { $replaceWith: '$found' },
    ],
  };
}

/** Stages that read the series again by name would see only its live collection. This widens them. */
export class SelfReferences {
  /** Whether any stage so far reads the series. */
  found = false;
  /** What those stages can find matches one of these. */
  readonly filters: Document[] = [];

  constructor(
    private readonly series: string,
    private readonly members: Member[],
    private readonly hasExports = false,
  ) {}

  widen(stages: Document[]): Document[] {
    return Array.isArray(stages) ? stages.flatMap((stage) => this.#widenStage(stage)) : stages;
  }

  #widenStage(stage: Document): Document[] {
    const name = stageName(stage);
    const body: Document =
      name === '$unionWith' && typeof stage[name] === 'string'
        ? { coll: stage[name] }
        : stage[name];
    if (name === '$facet') {
      return [
        {
          $facet: Object.fromEntries(
            Object.entries(body).map(([key, facet]) => [key, this.widen(facet)]),
          ),
        },
      ];
    }
    if (!['$lookup', '$unionWith', '$graphLookup'].includes(name)) return [stage];
    const sourceField = name === '$unionWith' ? 'coll' : 'from';
    const inner = body.pipeline && this.widen(body.pipeline);
    const isSelf = body[sourceField] === this.series;
    this.found ||= isSelf;
    if (!isSelf || (this.members.length === 0 && !this.hasExports))
      return [{ [name]: { ...body, ...(inner && { pipeline: inner }) } }];

    if (name === '$graphLookup')
      throw unsupported('$graphLookup from the series itself', 'Use $lookup.');
    const { filter, each, rest } = splitPipeline(inner ?? []);
    // An expression may use the lookup's variables.
    this.filters.push(hasOperator(filter, '$expr') ? {} : filter);
    if (body.localField) return this.#lookUpInEach(body, inner);
    const branches = branchesOf(
      this.members.map((member) => ({ member, filter })),
      each,
    );
    if (this.hasExports) {
      const stages = [{ $documents: `$$${EXPORTED}` }, { $match: filter }, ...each];
      const { [sourceField]: _, ...others } = body;
      const pipeline = [...union([{ name: '', stages }, ...branches]).stages, ...rest];
      return [{ [name]: { ...others, pipeline } }];
    }
    const all = union(branches);
    return [{ [name]: { ...body, [sourceField]: all.name, pipeline: [...all.stages, ...rest] } }];
  }

  /** The join on fields applies only to `from` itself, so each collection gets a lookup of its own. */
  #lookUpInEach(
    { localField, foreignField, as, let: variables }: Document,
    pipeline?: Document[],
  ): Document[] {
    const most = this.members.length > MOST_INLINE ? 1 : MOST_INLINE;
    const join = { localField, foreignField };
    const { stages, found } = joinEach(this.members, join, most);
    if (this.hasExports) {
      const exported = { ...join, pipeline: [{ $documents: `$$${EXPORTED}` }] };
      stages.push({ $lookup: { ...exported, as: `${FOUND}.exported` } });
      found.$concatArrays = [`$${FOUND}.exported`, ...found.$concatArrays];
    }
    const gather = pipeline
      ? {
          $lookup: {
            let: { ...variables, mongoRotateFound: found },
            pipeline: [{ $documents: '$$mongoRotateFound' }, ...pipeline],
            as,
          },
        }
      : { $set: { [as]: found } };
    return [...stages, gather, { $unset: FOUND }];
  }
}
