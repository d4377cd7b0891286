import type { AggregationCursor, Document } from 'mongodb';
import type { KeepLastConfig } from '../../config/schema.js';
import { awaitingConfirmation, type Step } from '../../maintain/job.js';
import { sampleTimeField } from '../../maintain/preflight.js';
import type { SeriesStatus } from '../../maintain/report.js';
import { namedIndexes, withIndexOn, type Index } from '../../mongo/indexes.js';
import { rawCursor, rawId } from '../../mongo/raw.js';
import type { Series } from '../../series/series.js';
import { sizeQuery } from '../../series/stats.js';
import { plural } from '../../text.js';
import { collectionPolicy, planCollection } from '../single-collection.js';
import { hasOneKey, keepLastIndex, trimBatch, type KeepLastRule } from './newest.js';

type KeepLastSeries = Series<KeepLastConfig>;
type Surplus = NonNullable<SeriesStatus['surplus']>;

function ruleOf({ config, time }: KeepLastSeries): KeepLastRule {
  return { by: config.by, keep: config.keep, timeField: time.path };
}

function indexesOf(series: KeepLastSeries, present: Index[] = []): Index[] {
  const wanted = [...present, ...namedIndexes(series.config.indexes)];
  return withIndexOn(wanted, keepLastIndex(ruleOf(series)).key).slice(present.length);
}

function crowdedKeys(series: KeepLastSeries, then: Document[] = []): AggregationCursor<Document> {
  const { by, keep } = series.config;
  return series.db
    .collection(series.name)
    .aggregate(
      [
        { $match: hasOneKey(ruleOf(series)) },
        { $group: { _id: `$${by}`, count: { $sum: 1 } } },
        { $match: { count: { $gt: keep } } },
        ...then,
      ],
      { allowDiskUse: true },
    );
}

async function countSurplus(series: KeepLastSeries): Promise<Surplus> {
  const over = { $subtract: ['$count', series.config.keep] };
  const [total] = await crowdedKeys(series, [
    { $group: { _id: null, keys: { $sum: 1 }, documents: { $sum: over } } },
  ]).toArray();
  return { keys: total?.keys ?? 0, documents: total?.documents ?? 0 };
}

async function trim(series: KeepLastSeries): Promise<string> {
  const collection = series.db.collection(series.name);
  let done = 0;
  for await (const row of rawCursor(crowdedKeys(series))) {
    const key = rawId(row as Buffer);
    for (let deleted = 1; deleted > 0; done += deleted) {
      series.signal?.throwIfAborted();
      deleted = await trimBatch(collection, ruleOf(series), key);
    }
    series.onProgress?.({ task: `trim ${series.name}`, done });
  }
  return `${plural(done, 'document')} deleted`;
}

export const keepLastPolicy = collectionPolicy<KeepLastConfig, Step>({
  limits: ({ by, keep }) => ({ by, keep }),
  // keepLast works without a time, so the default field is left unnamed and is not sampled.
  fromRecord: ({ by, keep, timeField }) => ({
    by,
    keep,
    ...(timeField !== 'time' && { timeField }),
  }),
  sampleTime: async (series) =>
    (Boolean(series.config.timeField) || series.time.format !== 'date') && sampleTimeField(series),
  async plan(series, facts, { yes }) {
    const { name, config, time, scans } = series;
    const { by, keep } = config;
    const { collection, state } = facts;
    // Counting reads the whole collection, so it is done again only when that has changed.
    const inputs = [collection?.uuid, collection?.documents, collection?.bytes];
    const { documents, keys } = await scans.recall(name, 'surplus', inputs, () =>
      countSurplus(series),
    );
    const recorded = state.settings;
    const isAgreed =
      recorded?.by === by && recorded.timeField === time.path && recorded.keep! <= keep;
    if (documents > 0 && !isAgreed && !yes) {
      const change = `Keeping the newest ${keep} for each ${by}`;
      return [{ attention: [awaitingConfirmation(name, change, documents)] }];
    }
    const indexes = indexesOf(series, collection?.definition.indexes);
    const reason = `${plural(documents, 'document')} of ${plural(keys, 'key')} are not among the newest ${keep}`;
    return [
      facts.record,
      planCollection(facts, { options: {}, indexes }),
      { steps: documents > 0 ? [{ action: 'trim', collection: name, reason }] : [] },
    ];
  },
  apply: trim,
  probes: ({ name }, { members }) => (members.live ? [sizeQuery(name)] : []),
  status: async (series) => ({ surplus: await countSurplus(series) }),
});
