import type { Document } from 'mongodb';
import type { Member } from '../catalog/members.js';
import { union } from '../catalog/union.js';
import { unsupported } from './options.js';
import { splitPipeline, stageName } from './pipeline.js';

const FOUND = '__mongoRotateFound';

/** Stages that read the series again by name would see only its live collection. This widens them. */
export class SelfReferences {
  /** Whether any stage so far reads the series. */
  found = false;
  /** Whether any stage so far reads any collection. */
  readsCollections = false;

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
    this.readsCollections = true;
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
      this.members.map((member) => ({ name: member.name, stages: [{ $match: filter }, ...each] })),
    );
    return [{ [name]: { ...body, [sourceField]: all.name, pipeline: [...all.stages, ...rest] } }];
  }

  /** The join on fields applies only to `from` itself, so each collection gets a lookup of its own. */
  #lookUpInEach(
    { localField, foreignField, as, let: variables }: Document,
    pipeline?: Document[],
  ): Document[] {
    const lookups = this.members.map(({ name }, position) => ({
      $lookup: { from: name, localField, foreignField, as: `${FOUND}.${position}x` },
    }));
    const found = { $concatArrays: lookups.map(({ $lookup }) => `$${$lookup.as}`) };
    const gather = pipeline
      ? {
          $lookup: {
            let: { ...variables, mongoRotateFound: found },
            pipeline: [{ $documents: '$$mongoRotateFound' }, ...pipeline],
            as,
          },
        }
      : { $set: { [as]: found } };
    return [...lookups, gather, { $unset: FOUND }];
  }
}
