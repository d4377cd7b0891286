import type { Document } from 'mongodb';
import { entriesOf, pathsOverlap } from '../documents.js';
import { equalities, hasOperators } from '../query/plan/equalities.js';
import { unsupported } from '../query/plan/options.js';
import { stageName } from '../query/plan/pipeline.js';

/*
 * A unique key and a time must be checked before an update is made, and the server has no dry run.
 * So the update is restated as aggregation stages, for just the paths that matter. Those never
 * fail: an update that cannot be applied is left for the real write to report.
 */

type Update = Document | Document[];
type Change = [operator: string, path: string, operand: unknown];

const POSITIONAL = /^\$(\[.*\])?$/;
const INDEX = /^\d+$/;

function changesOf(update: Document): Change[] {
  return entriesOf(update).flatMap(([operator, fields]) =>
    entriesOf(fields).map(([path, operand]): Change => [operator, path, operand]),
  );
}

function reaches(written: unknown, paths: string[]): boolean {
  const bare = (path: string): string =>
    path
      .split('.')
      .filter((step, depth) => depth === 0 || !(POSITIONAL.test(step) || INDEX.test(step)))
      .join('.');
  return paths.some((path) => pathsOverlap(bare(String(written)), bare(path)));
}

function isRelevant([operator, path, operand]: Change, paths: string[]): boolean {
  return reaches(path, paths) || (operator === '$rename' && reaches(operand, paths));
}

/** Whether an update or a replacement could change one of `paths` in a stored document. */
export function mayChange(update: Update, paths: string[]): boolean {
  if (paths.length === 0) return false;
  if (!Array.isArray(update))
    return (
      !hasOperators(update) ||
      changesOf(update).some((change) => change[0] !== '$setOnInsert' && isRelevant(change, paths))
    );
  return update.some((stage: Document) => {
    const name = stageName(stage);
    if (name === '$unset')
      return [stage.$unset as unknown].flat().some((path) => reaches(path, paths));
    return (
      !['$set', '$addFields'].includes(name) ||
      entriesOf(stage[name]).some(([path]) => reaches(path, paths))
    );
  });
}

/** An expression for `value` with `leaf` at the end of the path. In `leaf`, `$$old` is what was there. */
function assign(value: unknown, [step, ...rest]: string[], leaf: unknown): Document {
  const withOld = (body: unknown): Document => ({ $let: { vars: { old: value }, in: body } });
  if (step === undefined) return withOld(leaf);
  const inArray = (changed: Document, otherwise: unknown): Document =>
    withOld({ $cond: [{ $isArray: '$$old' }, changed, otherwise] });
  // Which elements a positional operator picks is not known here, so all of them count.
  if (POSITIONAL.test(step))
    return inArray({ $map: { input: '$$old', in: assign('$$this', rest, leaf) } }, '$$old');

  const place = { field: { $literal: step }, input: { $ifNull: ['$$old', {}] } };
  const inObject = {
    $cond: [
      { $in: [{ $type: '$$old' }, ['object', 'missing']] },
      { $setField: { ...place, value: assign({ $getField: place }, rest, leaf) } },
      '$$old',
    ],
  };
  if (!INDEX.test(step)) return withOld(inObject);
  const element = { $arrayElemAt: ['$$old', '$$this'] };
  const input = { $range: [0, { $max: [{ $size: '$$old' }, Number(step) + 1] }] };
  const each = { $cond: [{ $eq: ['$$this', Number(step)] }, assign(element, rest, leaf), element] };
  return inArray({ $map: { input, in: each } }, inObject);
}

function setStage(path: string, leaf: unknown): Document {
  return { $replaceWith: assign('$$ROOT', path.split('.'), leaf) };
}

function leafOf([operator, path, operand]: Change): unknown {
  const given = { $literal: operand };
  const old = (missing: unknown): Document => ({ $ifNull: ['$$old', missing] });
  const where = (condition: unknown, value: unknown): Document => ({
    $cond: [condition, value, '$$old'],
  });
  const areNumbers = { $and: [{ $isNumber: old(0) }, { $isNumber: given }] };
  const isMissing = { $eq: [{ $type: '$$old' }, 'missing'] };
  switch (operator) {
    case '$set':
    case '$setOnInsert':
      return given;
    case '$unset':
      return '$$REMOVE';
    case '$inc':
      return where(areNumbers, { $add: [old(0), given] });
    case '$mul':
      return where(areNumbers, { $multiply: [old(0), given] });
    case '$min':
    case '$max':
      return where(
        { $or: [isMissing, { [operator === '$min' ? '$lt' : '$gt']: [given, '$$old'] }] },
        given,
      );
    case '$currentDate':
      return '$$NOW';
    case '$push':
    case '$addToSet': {
      const each: unknown = (operand as Document | null)?.$each;
      const added = { $literal: Array.isArray(each) ? each : [operand] };
      return where({ $isArray: [old([])] }, { $concatArrays: [old([]), added] });
    }
    case '$bit':
      throw unsupported(`$bit on the unique or time field "${path}"`, 'Use $set.');
    default:
      // $pop, $pull and $pullAll add no key.
      return '$$old';
  }
}

function stagesOf(change: Change): Document[] {
  const [operator, path, operand] = change;
  if (operator !== '$rename') return [setStage(path, leafOf(change))];
  const moved = { $cond: [{ $eq: [{ $type: `$${path}` }, 'missing'] }, '$$old', `$${path}`] };
  return [setStage(String(operand), moved), setStage(path, '$$REMOVE')];
}

/** Stages that do to `paths` what the update would. */
export function updateStages(update: Update, paths: string[], isInsert = false): Document[] {
  if (Array.isArray(update)) return update;
  if (!hasOperators(update)) {
    const kept = entriesOf(update).filter(([name]) => reaches(name, paths));
    return [{ $replaceWith: { $mergeObjects: [{ _id: '$_id' }, { $literal: new Map(kept) }] } }];
  }
  return changesOf(update)
    .filter((change) => isRelevant(change, paths) && (isInsert || change[0] !== '$setOnInsert'))
    .flatMap(stagesOf);
}

/** Stages that make, from an empty document, the one that an upsert would insert. */
export function upsertStages(filter: Document, update: Update, paths: string[]): Document[] {
  const isNeeded = ([path]: [string, unknown]): boolean =>
    Array.isArray(update) || reaches(path, paths);
  const seed = equalities(filter)
    .filter(isNeeded)
    .map(([path, value]) => setStage(path, { $literal: value }));
  return [...seed, ...updateStages(update, paths, true)];
}
