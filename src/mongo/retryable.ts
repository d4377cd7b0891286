import type { ClientSession, Db, Document, MongoError, RunCommandOptions } from 'mongodb';
import { hasCode, isOutage } from './errors.js';

function hasLabel(error: unknown, label: string): boolean {
  return Boolean((error as Partial<MongoError>).hasErrorLabel?.(label));
}

interface Retry {
  /** What to send the second time. */
  again: Document;
  /** The server that gets it may not be the one that knows of the first try. */
  isSharded: boolean;
}

/**
 * Sends a write as the driver's own methods do: with a number by which the server applies it only
 * once, and a second time after a failover. Those methods cannot send `collectionUUID`.
 */
export async function sendRetryable(
  db: Db,
  command: Document,
  options: RunCommandOptions,
  { again, isSharded }: Retry,
): Promise<Document> {
  const session: ClientSession =
    options.session ?? db.client.startSession({ causalConsistency: false });
  const txnNumber = BigInt(++session.serverSession.txnNumber);
  const send = (body: Document): Promise<Document> =>
    db.command({ ...body, txnNumber }, { ...options, session });
  try {
    return await send(command);
  } catch (first) {
    const isRetryable =
      hasLabel(first, 'RetryableWriteError') ||
      /^Mongo(Network|PoolCleared)|^PoolCleared/.test((first as Error).name);
    if (!isRetryable) throw first;
    const reply = await send(again).catch((second: unknown) => {
      throw hasLabel(second, 'NoWritesPerformed') || (isSharded && !isOutage(second))
        ? first
        : second;
    });
    // The caller would take that for "not applied".
    if (isSharded && hasCode(reply.writeErrors?.[0], 'CollectionUUIDMismatch')) throw first;
    return reply;
  } finally {
    if (!options.session) await session.endSession();
  }
}
