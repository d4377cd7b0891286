import { openStore } from '../../export/stores/open.js';
import type { Finding } from '../../maintain/report.js';
import type { Definition } from '../../series/definition.js';
import { readDesiredDefinition } from '../../series/desired-definition.js';
import { listMembers } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { readState } from '../../series/state.js';
import { isSuspended, ttlIndexesOf } from '../../series/ttl.js';
import { formatDuration } from '../../text.js';
import { describeLookalikes } from './lookalikes.js';
import { windowStart } from './retention.js';

function* judgeDefinition(
  series: Series,
  { options, indexes, sharding }: Definition,
  now: number,
): Generator<Finding> {
  const { calendar, time } = series;
  const start = windowStart(series, now);
  const longestKept = start === undefined ? Infinity : calendar.at(now).end - start;
  for (const index of ttlIndexesOf(options, indexes)) {
    const { name, expireAfterSeconds: seconds } = index;
    if (!isSuspended(index) && seconds * 1000 < longestKept) {
      const message = `TTL index ${name} stays with each archive, and deletes unheld documents after ${formatDuration(seconds * 1000)}, whatever retention says. Drop it to let retention decide.`;
      yield { level: 'problem', message };
    }
  }
  if (options.capped) {
    yield {
      level: 'problem',
      message:
        'The collection is capped, so MongoDB deletes its oldest documents before they are archived. Use policy: capped, or an ordinary collection.',
    };
  }
  const [field, kind] = Object.entries(sharding?.key ?? {})[0] ?? [];
  if (kind !== 'hashed' && (field === time.path || field === '_id')) {
    const message = `The shard key begins with ${field}, which only grows, so all inserts go to one shard. Hash it, or put a field with many values first.`;
    yield { level: 'note', message };
  }
}

export async function* checkRotation(series: Series): AsyncGenerator<Finding> {
  const { config, server } = series;
  const [now, state, members] = await Promise.all([
    series.now(),
    readState(series),
    listMembers(series),
  ]);
  yield* judgeDefinition(
    series,
    (await readDesiredDefinition(series, members, state)).desired,
    now,
  );
  for (const message of await describeLookalikes(series, state)) yield { level: 'note', message };
  if (!server.can('collMod')) {
    yield {
      level: 'note',
      message:
        'The user lacks collMod, so archives are not fenced (reads ask every one), and a unique index that duplicates have got past is not restored until the next rotation.',
    };
  }
  if (!config.exportTo) return;
  await (await openStore(series)).checkWritable();
  yield { level: 'ok', message: 'Exports can be written.' };
}
