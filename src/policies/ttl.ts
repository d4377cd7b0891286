import type { TtlConfig } from '../config/schema.js';
import {
  emptyPlan,
  record,
  type Job,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../maintain/job.js';
import { mend } from '../maintain/mend.js';
import { planIndexes, type MendStep } from '../maintain/plan-mend.js';
import { recordSettings } from '../maintain/settings.js';
import { ALL_TIME } from '../model/time-codec.js';
import type { CollectionRef } from '../mongo/database.js';
import { indexBeside, namedIndexes, type Index } from '../mongo/indexes.js';
import { requirePrivileges } from '../mongo/server.js';
import { createCollection } from '../series/definition.js';
import { buildIndexes } from '../series/lock-wait.js';
import type { Series } from '../series/series.js';
import type { Settings } from '../series/state.js';
import { setTtl } from '../series/ttl.js';
import { formatDuration } from '../text.js';
import {
  awaitingConfirmation,
  observeCollection,
  type CollectionFacts,
} from './single-collection.js';

type TtlStep =
  | RecordStep
  | MendStep
  | (Step & { action: 'create' })
  | (Step & { action: 'expire'; target: CollectionRef; index: Index; exists: boolean });

/** The index that does the expiring, or one that could be made to. */
function findTimeIndex(
  { timeField }: TtlConfig,
  { collection }: CollectionFacts,
): Index | undefined {
  const candidates = (collection?.definition.indexes ?? []).filter(
    ({ key, partialFilterExpression }) =>
      Object.keys(key).length === 1 &&
      typeof key[timeField] === 'number' &&
      !partialFilterExpression,
  );
  return candidates.find((index) => index.expireAfterSeconds !== undefined) ?? candidates[0];
}

/** How many documents the configured expiry deletes that the present one would not. */
async function countDoomed(
  { db, name, config }: Series<TtlConfig>,
  facts: CollectionFacts,
): Promise<number> {
  const present: number = findTimeIndex(config, facts)?.expireAfterSeconds ?? Infinity;
  if (!facts.collection || present <= config.expireAfter) return 0;
  const ago = (seconds: number): Date =>
    new Date(Math.max(ALL_TIME.start, facts.now - seconds * 1000));
  return db.collection(name).countDocuments({
    [config.timeField]: { $lt: ago(config.expireAfter), $not: { $lt: ago(present) } },
  });
}

function planTtl(
  config: TtlConfig,
  settings: Settings,
  facts: CollectionFacts,
  doomed: number,
  request: Request,
): Plan<TtlStep> {
  const { name: collection, expireAfter } = config;
  const plan: Plan<TtlStep> = { ...emptyPlan(facts.now), cutoff: facts.now - expireAfter * 1000 };
  const expiry = `expiry after ${formatDuration(expireAfter * 1000)}`;
  plan.steps.push(...recordSettings(config, settings, facts.state));
  if (!facts.collection) {
    plan.steps.push({ action: 'create', collection, reason: `it does not exist; ${expiry}` });
    return plan;
  }
  const index = findTimeIndex(config, facts);
  const others = [...facts.collection.definition.indexes, ...namedIndexes(config.indexes)];
  if (index?.expireAfterSeconds !== expireAfter) {
    if (doomed > 0 && !request.yes)
      plan.attention.push(awaitingConfirmation(collection, `An ${expiry}`, doomed));
    else
      plan.steps.push({
        action: 'expire',
        collection,
        reason: `set an ${expiry}`,
        target: facts.collection,
        index: index ?? indexBeside(others, { [config.timeField]: 1 }),
        exists: Boolean(index),
      });
  }
  const mending = planIndexes(
    facts.collection,
    namedIndexes(config.indexes),
    facts.state.refusedIndexes,
  );
  return {
    ...plan,
    steps: [...plan.steps, ...mending.steps],
    attention: [...plan.attention, ...mending.attention],
  };
}

export function ttlJob(series: Series<TtlConfig>, settings: Settings): Job<TtlStep> {
  const { db, name, config, server } = series;
  return {
    name: 'live',
    async plan(request) {
      const facts = await observeCollection(series, request);
      return planTtl(config, settings, facts, await countDoomed(series, facts), request);
    },
    async apply(step, lease) {
      switch (step.action) {
        case 'create':
          // The expiry is a step of its own, in case a writer has filled the collection meanwhile.
          return void (await createCollection(db, name, {
            options: {},
            indexes: namedIndexes(config.indexes),
          }));
        case 'expire':
          if (!step.exists) {
            const index = { ...step.index, expireAfterSeconds: config.expireAfter };
            return buildIndexes(series, step.target, [index]);
          }
          requirePrivileges(server, db.databaseName, ['collMod']);
          return setTtl(series, step.target, step.index.name, config.expireAfter);
        case 'mend':
          return mend(series, step, lease);
        default:
          return record(step, lease);
      }
    },
  };
}

export interface TtlStatus {
  expireAfterSeconds: number;
  /** For how long the oldest document has been due for deletion. */
  lagSeconds: number;
  /** Documents with no date, which never expire. */
  undated: number;
}

export async function ttlStatus(
  { db, name, config, time }: Series<TtlConfig>,
  now: number,
): Promise<TtlStatus> {
  const cutoff = now - config.expireAfter * 1000;
  const collection = db.collection(name);
  const [due, undated] = await Promise.all([
    collection.findOne(time.between({ start: ALL_TIME.start, end: cutoff }), {
      sort: { [time.path]: 1 },
      projection: { _id: 0, dates: [`$${time.path}`] },
      enableUtf8Validation: false,
    }),
    collection.countDocuments({ [time.path]: { $not: { $type: 'date' } } }),
  ]);
  // Of an array of dates, MongoDB goes by the earliest.
  const oldest = ((due?.dates ?? []) as unknown[])
    .flat(Infinity)
    .reduce<number>((least, date) => Math.min(least, time.instantOf(date) ?? least), cutoff);
  return {
    expireAfterSeconds: config.expireAfter,
    lagSeconds: Math.round((cutoff - oldest) / 1000),
    undated,
  };
}
