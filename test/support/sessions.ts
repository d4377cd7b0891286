import { rotatingCollection } from '../../src/index.js';
import { compareQueries } from './differential.js';

export const STRICT = { serverApi: { version: '1', strict: true, deprecationErrors: true } };

/** The same collection, with `session` among the options of every read. */
export function inSession(collection, session) {
  const bound = (method, position) => [
    method,
    (...given) => {
      given[position] = { ...given[position], session };
      return collection[method](...given);
    },
  ];
  return Object.fromEntries([
    ...['find', 'findOne', 'countDocuments', 'aggregate', 'page'].map((name) => bound(name, 1)),
    bound('distinct', 2),
  ]);
}

/** Runs the differential test in transactions, each of which it lets `withTransaction` retry. */
export async function compareInTransactions(
  db,
  plain,
  make,
  count,
  options = undefined,
  seriesOptions = {},
) {
  const series = rotatingCollection(db, 'events', seriesOptions);
  let withMatches = 0;
  await db.client.withSession(async (session) => {
    for (let done = 0; done < count; done += 2)
      withMatches += await session.withTransaction(
        () =>
          compareQueries(inSession(series, session), plain, make, 2).catch((error) => {
            // Only servers before 8.0 get this refusal.
            if (error.message.includes('from the series through mongos')) return 0;
            throw error.cause?.hasErrorLabel?.('TransientTransactionError') ? error.cause : error;
          }),
        options,
      );
  });
  return withMatches;
}

/** Counts the commands that were sent in a transaction while another in it was under way. */
export function countOverlaps(client) {
  const running = new Set();
  const tally = { commands: 0, overlaps: 0 };
  client.on('commandStarted', ({ command, requestId }) => {
    if (command.autocommit !== false) return;
    tally.commands++;
    if (running.size > 0) tally.overlaps++;
    running.add(requestId);
  });
  for (const event of ['commandSucceeded', 'commandFailed'])
    client.on(event, ({ requestId }) => running.delete(requestId));
  return tally;
}
