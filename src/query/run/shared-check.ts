import pLimit from 'p-limit';

/** With fewer, a caller across a slow link would often wait for an earlier check. */
const MOST_UNDER_WAY = 4;

/** Lets concurrent callers share a check. Each gets the result of one that was sent after it asked. */
export function sharedCheck<T>(send: () => Promise<T>): () => Promise<T> {
  const inTurn = pLimit(MOST_UNDER_WAY);
  let unsent: Promise<T> | undefined;
  return () =>
    (unsent ??= inTurn(() => {
      unsent = undefined;
      return send();
    }));
}
