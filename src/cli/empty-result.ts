import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { OUTPUT_STAGES, stageName } from '../query/plan/pipeline.js';
import { isOff } from '../query/plan/projection.js';
import type { OpenQuery } from './querying.js';

const SAMPLE = 20;
const SAMPLE_MS = 2000;
const NARROWING = ['$match', '$skip', '$limit', '$sort'];

/** The fields that the stages name in their result, in so far as that shows without running them. */
function namedFields(stages: Document[], fields: string[]): string[] {
  for (const stage of stages) {
    const name = stageName(stage);
    const body: unknown = stage[name];
    const keys = isPlainObject(body) ? Object.keys(body) : [];
    const removed = keys.filter((key) => isOff(stage[name][key]));
    const includes = name === '$group' || (name === '$project' && removed.length < keys.length);
    if (includes) fields = ['_id', ...keys];
    if (name === '$project') fields = fields.filter((field) => !removed.includes(field));
    if (name === '$set' || name === '$addFields') fields = [...fields, ...keys];
    if (name === '$unset') fields = fields.filter((field) => ![body].flat().includes(field));
    if (name === '$count') fields = [String(body)];
    if (name === '$sortByCount') fields = ['_id', 'count'];
  }
  return fields;
}

/** Documents with the fields that a result would have had, for the header of one that is empty. */
export async function likelyDocuments(
  { series, time }: OpenQuery,
  pipeline: Document[],
): Promise<Document[]> {
  if (pipeline.some((stage) => OUTPUT_STAGES.includes(stageName(stage)))) return [];
  const stages = pipeline.filter((stage) => !NARROWING.includes(stageName(stage)));
  const named = namedFields(stages, ['_id', time.path]);
  // The stages may fail on documents that the filter would have kept from them.
  const sample = await series
    .aggregate([{ $limit: SAMPLE }, ...stages, { $limit: SAMPLE }], {
      maxTimeMS: SAMPLE_MS,
      includeExports: false,
    })
    .toArray()
    .catch(() => []);
  const isSampled = sample.some((document) => Object.keys(document).length > 0);
  const has = (field: string): boolean => sample.some((one) => field.split('.')[0]! in one);
  // A field that was asked for by name gets its column, whether the sample has it or not.
  const lacking = isSampled ? namedFields(stages.slice(-1), []).filter((one) => !has(one)) : named;
  return [...sample, ...lacking.map((field) => ({ [field]: null }))];
}
