import type { Document } from 'mongodb';
import { types } from 'node:util';
import { isPlainObject } from '../../documents.js';
import { RotateError } from '../../errors.js';
import { copyOf } from '../../mongo/copy.js';
import { mapsToDocuments } from '../../mongo/exact.js';
import { hasOperator, someField } from '../../query/plan/pipeline.js';

/** The server runs these only on a collection, and an export's documents are not in one. */
const NEED_A_COLLECTION = ['$where', '$text', '$near', '$nearSphere'];
/** These would match other documents at the erase than at the count. */
const RANDOM = ['$rand', '$sampleRate'];

/** Whether a condition holds for every document or for none. Undefined if it depends on them. */
type Verdict = boolean | undefined;

const all = (verdicts: Verdict[]): Verdict =>
  verdicts.includes(false) ? false : verdicts.includes(undefined) ? undefined : true;
const not = (verdict: Verdict): Verdict => (verdict === undefined ? undefined : !verdict);
const none = (verdicts: Verdict[]): Verdict => all(verdicts.map(not));
const isEmptyList = (value: unknown): boolean => Array.isArray(value) && value.length === 0;

/** A pattern made from an empty variable matches any text. */
function matchesAnyText(value: unknown, isPattern = false): boolean {
  const { source, pattern, _bsontype } = Object(value) as Document;
  const text: unknown = types.isRegExp(value) ? source : _bsontype ? pattern : isPattern && value;
  return typeof text === 'string' && /^\^?(\(\?:\)|\.\*\$?)?$/.test(text);
}

function ofField(path: string, condition: unknown): Verdict {
  if (!isPlainObject(condition)) return matchesAnyText(condition) || undefined;
  const verdicts = Object.entries<unknown>(condition).map(([operator, operand]): Verdict => {
    if (operator === '$not') return not(ofField(path, operand));
    if (operator === '$regex') return matchesAnyText(operand, true) || undefined;
    if (operator === '$options') return true;
    if (isEmptyList(operand) && /^\$n?in$/.test(operator)) return operator === '$nin';
    if (path !== '_id') return undefined;
    if (operator === '$exists') return Boolean(operand);
    return operator === '$ne' && operand === null ? true : undefined;
  });
  return verdicts.length > 0 ? all(verdicts) : undefined;
}

function ofExpression(expression: unknown): Verdict {
  const readsFields = someField(
    [expression],
    (name, value) => name === '$getField' || (typeof value === 'string' && value.startsWith('$')),
  );
  return readsFields ? undefined : Boolean(expression);
}

function verdictOf(filter: unknown): Verdict {
  if (!isPlainObject(filter)) return undefined;
  return all(
    Object.entries<unknown>(filter).map(([name, value]): Verdict => {
      const parts = (): Verdict[] => (Array.isArray(value) ? value.map(verdictOf) : [undefined]);
      if (name === '$and') return all(parts());
      if (name === '$or') return not(none(parts()));
      if (name === '$nor') return none(parts());
      if (name === '$expr') return ofExpression(value);
      if (name === '$comment' || name === '$alwaysTrue') return true;
      if (name === '$jsonSchema') return Object.keys(Object(value)).length === 0 || undefined;
      return ofField(name, value);
    }),
  );
}

/** A copy of the filter, if it is fit to erase by. No message quotes it. */
export function checkedFilter(given: unknown): Document {
  const refuse = (message: string): never => {
    throw new RotateError('USAGE', message);
  };
  const filter = mapsToDocuments(copyOf(given));
  if (!isPlainObject(filter)) return refuse('Give a filter, like { user: "ann" }.');
  // The serializer leaves these out, and the rest of the filter would match more.
  if (someField(filter, (_, value) => ['undefined', 'function', 'symbol'].includes(typeof value)))
    refuse('The filter has an undefined value, or a function. Give every field a value.');
  if (verdictOf(filter))
    refuse(
      'The filter is empty, or matches any document. Say which documents to erase, like { user: "ann" }.',
    );
  const operator = [...NEED_A_COLLECTION, ...RANDOM].find((name) => hasOperator(filter, name));
  if (operator)
    refuse(`An erase cannot use ${operator}. Find the documents first, and erase them by _id.`);
  return filter;
}
