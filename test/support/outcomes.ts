import { BSON, MongoBulkWriteError, MongoError } from 'mongodb';
import { CHOSEN_ID } from './generate-writes.js';

/** An id that a driver or a server made differs each time. */
const maskIds = (text) =>
  text.replace(/\b[0-9a-f]{24}\b/g, (hex) => (CHOSEN_ID.test(hex) ? hex : 'generated'));

export const exactText = (value) =>
  maskIds(BSON.EJSON.stringify(value ?? null, { relaxed: false }));

/** Much quicker to make, but blind to the types of numbers. */
export const roughText = (value) => maskIds(JSON.stringify(value));

/** The server puts the fields of an upsert's filter in no set order. */
export const withSortedFields = (document) =>
  Object.fromEntries(
    Object.keys(document)
      .sort()
      .map((name) => [name, document[name]]),
  );

/** The driver adds `_id` to what it is given, so each collection gets its own arguments. */
export function copyOf(value) {
  if (Array.isArray(value)) return value.map(copyOf);
  if (value?.constructor?.name !== 'Object') return value;
  return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, copyOf(one)]));
}

const indexNamedIn = (message) => / index: (\S+)/.exec(message)?.[1];

function describeResult(result, options) {
  if (result?.getWriteErrors) {
    // After an error, the driver also lists ids that it never got to.
    const insertedIds = Object.entries(result.insertedIds).slice(0, result.insertedCount);
    // In an unordered bulk write, the driver files upserted ids under the wrong positions.
    const upsertedIds =
      options?.ordered === false ? Object.values(result.upsertedIds) : result.upsertedIds;
    return {
      ...result,
      insertedIds,
      upsertedIds,
      ok: result.ok,
      errors: result.getWriteErrorCount(),
    };
  }
  if (!result?.lastErrorObject) return result;
  const { lastErrorObject, value, ok } = result;
  return { lastErrorObject, value, ok };
}

/** What an application can rely on in an error. Messages name the collection, so they differ. */
function describeError(error, options) {
  const { name, code, keyPattern, keyValue, errInfo, message } = error;
  return {
    name,
    code,
    isDriverError: error instanceof MongoError,
    keyPattern,
    keyValue,
    index: indexNamedIn(message),
    failingDocumentId: errInfo?.failingDocumentId,
    ...(error instanceof MongoBulkWriteError && {
      result: describeResult(error.result, options),
      writeErrors: [error.writeErrors]
        .flat()
        .map((one) => [one.index, one.code, indexNamedIn(one.errmsg)]),
    }),
  };
}

/** Makes a call, and gives its result or its error in a form that is equal for equal collections. */
export async function outcomeOf(
  collection,
  { method, args, isUnordered = false },
  session = undefined,
) {
  const given = copyOf(args);
  if (session) given.at(-1).session = session;
  const plainly = (value) => JSON.parse(exactText(value));
  try {
    const returned = collection[method](...given);
    const result = await (returned.toArray?.() ?? returned);
    if (session) delete given.at(-1).session;
    const described = isUnordered
      ? result.map((one) => exactText(one._id === undefined ? one : withSortedFields(one))).sort()
      : describeResult(result, args[1]);
    return { seen: plainly({ result: described, argumentsAfter: given }) };
  } catch (error) {
    return { seen: plainly({ error: describeError(error, args[1]) }), error };
  }
}
