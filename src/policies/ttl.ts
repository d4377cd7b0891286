import { ALL_TIME } from '../calendar/time-field.js';
import type { CollectionRef } from '../catalog/database.js';
import { createCollection, createIndexes } from '../catalog/definition.js';
import { namedIndexes, type Index } from '../catalog/indexes.js';
import type { Series } from '../catalog/series.js';
import { requirePrivileges } from '../catalog/server.js';
import type { Settings } from '../catalog/state.js';
import { edgeTime } from '../catalog/stats.js';
import { setTtl } from '../catalog/ttl.js';
import type { TtlConfig } from '../config/schema.js';
import {
  emptyPlan,
  record,
  type Lane,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../lifecycle/lane.js';
import { planIndexes, type MendStep } from '../lifecycle/plan-mend.js';
import { recordSettings } from '../lifecycle/settings.js';
import { mend } from '../lifecycle/steps/mend.js';
import { formatDuration } from '../text.js';
import { awaitingConfirmation, observeCollection, type CollectionFacts } from './policy.js';

type TtlStep =
  | RecordStep
  | MendStep
  | (Step & { action: 'create' })
  | (Step & { action: 'expire'; target: CollectionRef; existing?: string });

function ttlIndex({ timeField, expireAfter }: TtlConfig): Index {
  return { key: { [timeField]: 1 }, name: `${timeField}_1`, expireAfterSeconds: expireAfter };
}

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
  return db
    .collection(name)
    .countDocuments({ [config.timeField]: { $gte: ago(present), $lt: ago(config.expireAfter) } });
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
  if (index?.expireAfterSeconds !== expireAfter) {
    if (doomed > 0 && !request.yes)
      plan.attention.push(awaitingConfirmation(collection, `An ${expiry}`, doomed));
    else
      plan.steps.push({
        action: 'expire',
        collection,
        reason: `set an ${expiry}`,
        target: facts.collection,
        existing: index?.name,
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

export function ttlLane(series: Series<TtlConfig>, settings: Settings): Lane<TtlStep> {
  const { db, name, config, server } = series;
  return {
    name: 'live',
    async plan(request) {
      const facts = await observeCollection(series, request);
      return planTtl(config, settings, facts, await countDoomed(series, facts), request);
    },
    async apply(step, claim) {
      switch (step.action) {
        case 'create':
          // The expiry is a step of its own, in case a writer has filled the collection meanwhile.
          return void (await createCollection(db, name, {
            options: {},
            indexes: namedIndexes(config.indexes),
          }));
        case 'expire':
          if (!step.existing) return createIndexes(db, step.target, [ttlIndex(config)], server);
          requirePrivileges(server, db.databaseName, ['collMod']);
          return setTtl(db, step.target, step.existing, config.expireAfter);
        case 'mend':
          return mend(series, step, claim);
        default:
          return record(step, claim);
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
  const [oldest = cutoff, undated] = await Promise.all([
    edgeTime(db, name, time, { start: ALL_TIME.start, end: cutoff }, 1),
    db.collection(name).countDocuments({ [time.path]: { $not: { $type: 'date' } } }),
  ]);
  return {
    expireAfterSeconds: config.expireAfter,
    lagSeconds: Math.round((cutoff - oldest) / 1000),
    undated,
  };
}
