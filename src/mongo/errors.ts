import type { MongoError } from 'mongodb';
import { messageOf, RotateError } from '../errors.js';

export const SERVER_CODES = {
  BadValue: 2,
  FailedToParse: 9,
  Unauthorized: 13,
  AuthenticationFailed: 18,
  IllegalOperation: 20,
  AlreadyInitialized: 23,
  LockTimeout: 24,
  NamespaceNotFound: 26,
  IndexNotFound: 27,
  CursorNotFound: 43,
  LockBusy: 46,
  NamespaceExists: 48,
  MaxTimeMSExpired: 50,
  WriteConcernTimeout: 64,
  InvalidOptions: 72,
  IndexOptionsConflict: 85,
  IndexKeySpecsConflict: 86,
  ConflictingOperationInProgress: 117,
  DocumentValidationFailure: 121,
  ExceededMemoryLimit: 146,
  ReadConcernMajorityNotEnabled: 148,
  QueryPlanKilled: 175,
  SnapshotTooOld: 239,
  SnapshotUnavailable: 246,
  StaleChunkHistory: 250,
  OperationNotSupportedInTransaction: 263,
  MigrationConflict: 272,
  CannotConvertIndexToUnique: 359,
  CollectionUUIDMismatch: 361,
  CannotDropShardKeyIndex: 370,
  TransactionTooLargeForCache: 388,
  BSONObjectTooLarge: 10334,
  DuplicateKey: 11000,
  Interrupted: 11601,
  IndexBuildInProgress: 12587,
  StaleConfig: 13388,
  UnknownField: 40415,
  FacetTooLarge: 4031700,
} as const;
type CodeName = keyof typeof SERVER_CODES;

/** A collection's own rules: a unique index, and its validator. */
export const BROKEN_RULES: number[] = [
  SERVER_CODES.DuplicateKey,
  SERVER_CODES.DocumentValidationFailure,
];

/** Overflow, InvalidBSON and NonConformantBSON, for which a server may not even read the command. */
export const MALFORMED = [15, 22, 378];

/** Every way in which an insert refuses one document, and would take others. */
export const REJECTIONS = [
  BROKEN_RULES,
  MALFORMED,
  // BadValue, a $ field, an invalid _id, too large, an _id too large for a clustered collection.
  [2, 52, 53, 10334, 5894900],
  // An array as a shard key, parallel arrays, no keys to be had, an ambiguous path, a hashed array.
  [61, 171, 201, 16746, 16766],
  // Coordinates that a 2d or 2dsphere index cannot take.
  [13026, 13027, 13067, 13068, 13654, 16433, 16754, 16755, 16756, 16804],
  // A language that a text index does not know.
  [17261, 17262],
].flat();

/** Errors are told by code, not by class: the caller's driver may be another copy than ours. */
function codeOf(error: unknown): number {
  // With promoteValues off, the code is an Int32.
  return Number((error as Partial<MongoError> | undefined)?.code);
}

export function isRejection(error: unknown): boolean {
  return REJECTIONS.includes(codeOf(error));
}

// What a member answers while it shuts down, steps down or cannot reach another.
const FAILOVER_CODES = new Set([6, 7, 89, 91, 133, 189, 9001, 10107, 11600, 11602, 13435, 13436]);
// BadValue, FailedToParse, TypeMismatch, an index or option that cannot be, an unknown operator or stage.
const MISTAKE_CODES = new Set([2, 9, 14, 67, 72, 168, 197, 15952, 40324]);
const NAMESPACE_CODES = ['NamespaceExists', 'NamespaceNotFound'] as const;
const LOCK_CODES = ['LockBusy', 'LockTimeout'] as const;
const CONNECTION_ERROR = /^(Mongo(Network|ServerSelection|PoolCleared)|PoolClearedOnNetwork)/;

export function hasCode(error: unknown, ...names: CodeName[]): boolean {
  return names.some((name) => SERVER_CODES[name] === codeOf(error));
}

/** The collection that a command named, or was reading, has been renamed or dropped. */
export function isRenamed(error: unknown): boolean {
  return hasCode(error, 'CollectionUUIDMismatch', 'QueryPlanKilled');
}

export function isOutage(error: unknown): boolean {
  return CONNECTION_ERROR.test((error as Error).name) || FAILOVER_CODES.has(codeOf(error));
}

/** For `.catch()`: the named failures are expected, and give undefined. */
export function tolerate(...names: CodeName[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...names)) return undefined;
    throw error;
  };
}

/** Sorts any failure by what its caller can do about it. */
export function toRotateError(cause: unknown): RotateError {
  if (cause instanceof RotateError) return cause;
  const message = messageOf(cause);
  if (hasCode(cause, 'AuthenticationFailed')) {
    return new RotateError(
      'AUTHENTICATION',
      'Authentication failed. Check the user name, password and authSource in the URI.',
    );
  }
  if (hasCode(cause, 'Unauthorized')) {
    // The server's text goes on to quote the whole command, documents included.
    const refusal = message.replace(/ \{ (\w+).*/s, ' $1');
    return new RotateError(
      'PRIVILEGE',
      `MongoDB refused: ${refusal}. Connect as a user with the roles in docs/operations.md.`,
    );
  }
  // A new primary does not have the old one's cursors.
  if (isOutage(cause) || hasCode(cause, 'WriteConcernTimeout', 'CursorNotFound')) {
    return new RotateError(
      'UNAVAILABLE',
      `Cannot reach MongoDB (${message}). Check that it is running and that the URI is right.`,
      { cause },
    );
  }
  if (hasCode(cause, 'CollectionUUIDMismatch', 'QueryPlanKilled', ...NAMESPACE_CODES)) {
    return new RotateError(
      'LAYOUT_CHANGED',
      `A collection was created, renamed or dropped meanwhile (${message}). Try again.`,
      { cause },
    );
  }
  if (hasCode(cause, 'IndexBuildInProgress', 'ConflictingOperationInProgress', ...LOCK_CODES)) {
    return new RotateError('BUSY', `The collection is busy (${message}). Try again.`, { cause });
  }
  if (MISTAKE_CODES.has(codeOf(cause))) {
    return new RotateError(
      'USAGE',
      `MongoDB refused: ${message.replace(/\.$/, '')}. Correct the query or the configuration.`,
      { cause },
    );
  }
  return new RotateError('FAILED', message, { cause });
}

/** Reads again when another process renames or drops a collection in the middle of `look`. */
export async function retryOnLayoutChange<T>(look: () => Promise<T>, tries = 10): Promise<T> {
  try {
    return await look();
  } catch (error) {
    if (tries === 1 || toRotateError(error).code !== 'LAYOUT_CHANGED') throw error;
    return retryOnLayoutChange(look, tries - 1);
  }
}

/** A failure as plain data, for a report. */
export type Failure = Pick<RotateError, 'code' | 'message' | 'retryable'>;

export function toFailure(cause: unknown): Failure {
  const { code, message, retryable } = toRotateError(cause);
  return { code, message, retryable };
}
