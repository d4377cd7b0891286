import type { ClientSession } from 'mongodb';
import { defined } from '../query/plan/options.js';
import type { WriteCall } from './call.js';

/** Thrown by the work, it aborts the transaction. Callers never see it. */
export class Abandoned extends Error {}

/** Runs `work` in a transaction of the helper's own, once. Undefined if it met another write, or was abandoned. */
export async function inOwnTransaction<T>(
  call: WriteCall,
  work: (session: ClientSession) => Promise<T>,
): Promise<T | undefined> {
  const { session: callers, writeConcern } = call;
  const session = call.db.client.startSession({ causalConsistency: false });
  let tries = 0;
  try {
    return await session.withTransaction(
      async () => {
        if (tries++ > 0) throw new Abandoned();
        call.session = session;
        return work(session);
      },
      { readConcern: { level: 'local' }, readPreference: 'primary', ...defined({ writeConcern }) },
    );
  } catch (error) {
    if (error instanceof Abandoned) return undefined;
    throw error;
  } finally {
    call.session = callers;
    if (session.clusterTime) callers?.advanceClusterTime(session.clusterTime);
    // eslint-disable-next-line @typescript-eslint/no-base-to-string -- It misreads the driver's Timestamp type.
    if (session.operationTime) callers?.advanceOperationTime(session.operationTime);
    await session.endSession();
  }
}
