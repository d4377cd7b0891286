import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import { toRotateError } from '../../mongo/errors.js';

/* The errors of an erase, which must quote neither its filter nor a document. */

/** For `.catch()` on a command with the filter. The server's message may quote it, or a document. */
export function withoutValues(cause: unknown): never {
  const error = toRotateError(cause);
  if (cause instanceof RotateError || !['USAGE', 'FAILED'].includes(error.code)) throw error;
  const { codeName, code, name } = cause as Document;
  throw new RotateError(
    error.code,
    `MongoDB failed a command of the erase (${codeName ?? code ?? name}). Its message may quote personal data and is left out. If the filter is the cause, "mongo-rotate count --include-exports" with it shows why; if not, see the server's log, and erase again.`,
  );
}

/** For `.catch()`: gives what is wrong with one export, and throws what would strike the others too. */
export function exportFailure(cause: unknown): RotateError {
  const error = toRotateError(cause);
  if (error.retryable || (cause as Error).name === 'AbortError') throw cause;
  // The advice that comes with a failed check is for a drop or a restore.
  const root = (error.code === 'EXPORT' && error.cause) || cause;
  const { name, code, codeName } = root as Document;
  // The server quotes the document that it refuses.
  const mayQuote = name === 'MongoServerError' && toRotateError(root).code !== 'PRIVILEGE';
  const message = mayQuote ? `MongoDB refused (${codeName ?? code})` : toRotateError(root).message;
  return new RotateError('EXPORT', message.replace(/\.$/, ''));
}
