import type { Document } from 'mongodb';
import { union } from '../../mongo/union.js';
import type { Member } from '../../series/members.js';
import { branchesOf } from './commands.js';
import { unsupported } from './options.js';
import { splitPipeline, stageName } from './pipeline.js';

const FOUND = '__mongoRotateFound';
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
  const size = Math.ceil(members.length / most);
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

  constructor(
    private readonly series: string,
    private readonly members: Member[],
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
    if (!isSelf || this.members.length === 0)
      return [{ [name]: { ...body, ...(inner && { pipeline: inner }) } }];

    if (name === '$graphLookup')
      throw unsupported('$graphLookup from the series itself', 'Use $lookup.');
    if (body.localField) return this.#lookUpInEach(body, inner);
    const { filter, each, rest } = splitPipeline(inner ?? []);
    const all = union(
      branchesOf(
        this.members.map((member) => ({ member, filter })),
        each,
      ),
    );
    return [{ [name]: { ...body, [sourceField]: all.name, pipeline: [...all.stages, ...rest] } }];
  }

  /** The join on fields applies only to `from` itself, so each collection gets a lookup of its own. */
  #lookUpInEach(
    { localField, foreignField, as, let: variables }: Document,
    pipeline?: Document[],
  ): Document[] {
    const most = this.members.length > MOST_INLINE ? 1 : MOST_INLINE;
    const { stages, found } = joinEach(this.members, { localField, foreignField }, most);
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
