import type { AggregationCursor, Document } from 'mongodb';
import type { KeepLastConfig } from '../../config/schema.js';
import {
  emptyPlan,
  record,
  type Job,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../../maintain/job.js';
import { mend } from '../../maintain/mend.js';
import { planIndexes, type MendStep } from '../../maintain/plan-mend.js';
import type { ScanCache } from '../../maintain/scan-cache.js';
import { recordSettings } from '../../maintain/settings.js';
import { namedIndexes, withIndexOn, type Index } from '../../mongo/indexes.js';
import { rawId } from '../../mongo/raw.js';
import { createCollection } from '../../series/definition.js';
import type { Series } from '../../series/series.js';
import type { Settings } from '../../series/state.js';
import { plural } from '../../text.js';
import {
  awaitingConfirmation,
  observeCollection,
  type CollectionFacts,
} from '../single-collection.js';
import { hasOneKey, keepLastIndex, trimBatch, type KeepLastRule } from './newest.js';

type KeepLastSeries = Series<KeepLastConfig>;
type KeepLastStep = RecordStep | MendStep | (Step & { action: 'create' | 'trim' });

export interface Surplus {
  /** Keys with more than `keep` documents. */
  keys: number;
  documents: number;
}

function ruleOf({ config, time }: KeepLastSeries): KeepLastRule {
  return { by: config.by, keep: config.keep, timeField: time.path };
}

function indexesOf(series: KeepLastSeries, present: Index[] = []): Index[] {
  const wanted = [...present, ...namedIndexes(series.config.indexes)];
  return withIndexOn(wanted, keepLastIndex(ruleOf(series)).key).slice(present.length);
}

function crowdedKeys(
  series: KeepLastSeries,
  then: Document[] = [],
  raw = false,
): AggregationCursor<Document> {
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
      { allowDiskUse: true, raw },
    );
}

export async function countSurplus(series: KeepLastSeries): Promise<Surplus> {
  const over = { $subtract: ['$count', series.config.keep] };
  const [total] = await crowdedKeys(series, [
    { $group: { _id: null, keys: { $sum: 1 }, documents: { $sum: over } } },
  ]).toArray();
  return { keys: total?.keys ?? 0, documents: total?.documents ?? 0 };
}

async function trim(series: KeepLastSeries): Promise<string> {
  const collection = series.db.collection(series.name);
  let done = 0;
  for await (const row of crowdedKeys(series, [], true)) {
    const key = rawId(row as Buffer);
    for (let deleted = 1; deleted > 0; done += deleted) {
      series.signal?.throwIfAborted();
      deleted = await trimBatch(collection, ruleOf(series), key);
    }
    series.onProgress?.({ task: `trim ${series.name}`, done });
  }
  return `${plural(done, 'document')} deleted`;
}

function planKeepLast(
  series: KeepLastSeries,
  settings: Settings,
  facts: CollectionFacts,
  surplus: Surplus,
  request: Request,
): Plan<KeepLastStep> {
  const { config } = series;
  const { name: collection, by, keep } = config;
  const { state } = facts;
  const plan = emptyPlan<KeepLastStep>(facts.now);
  const recorded = state.settings;
  const isAgreed =
    recorded?.by === by && recorded.timeField === settings.timeField && recorded.keep! <= keep;
  if (surplus.documents > 0 && !isAgreed && !request.yes) {
    return {
      ...plan,
      attention: [
        awaitingConfirmation(
          collection,
          `Keeping the newest ${keep} for each ${by}`,
          surplus.documents,
        ),
      ],
    };
  }
  plan.steps.push(...recordSettings(config, settings, state));
  if (!facts.collection) {
    return {
      ...plan,
      steps: [...plan.steps, { action: 'create', collection, reason: 'it does not exist' }],
    };
  }
  const { steps, attention } = planIndexes(
    facts.collection,
    indexesOf(series, facts.collection.definition.indexes),
    state.refusedIndexes,
  );
  plan.steps.push(...steps);
  if (surplus.documents > 0 && request.prune) {
    const reason = `${plural(surplus.documents, 'document')} of ${plural(surplus.keys, 'key')} are not among the newest ${keep}`;
    plan.steps.push({ action: 'trim', collection, reason });
  }
  return { ...plan, attention };
}

export function keepLastJob(
  series: KeepLastSeries,
  settings: Settings,
  scans: ScanCache,
): Job<KeepLastStep> {
  /** Counting reads the whole collection, so it is done again only when that has changed. */
  function surplusOf({ collection }: CollectionFacts): Promise<Surplus> {
    const inputs = [collection?.uuid, collection?.documents, collection?.bytes];
    return scans.recall(series.name, 'surplus', inputs, () => countSurplus(series));
  }
  return {
    name: 'live',
    async plan(request) {
      const facts = await observeCollection(series, request);
      return planKeepLast(series, settings, facts, await surplusOf(facts), request);
    },
    async apply(step, lease) {
      switch (step.action) {
        case 'create':
          return void (await createCollection(series.db, series.name, {
            options: {},
            indexes: indexesOf(series),
          }));
        case 'trim':
          return trim(series);
        case 'mend':
          return mend(series, step, lease);
        default:
          return record(step, lease);
      }
    },
  };
}
