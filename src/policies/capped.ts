import { Binary, BSON, type Document } from 'mongodb';
import type { CappedConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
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
import {
  planCompletion,
  planIndexes,
  type Mendable,
  type MendStep,
} from '../maintain/plan-mend.js';
import { recordSettings } from '../maintain/settings.js';
import { MAJORITY } from '../mongo/database.js';
import { decodeExact } from '../mongo/exact.js';
import { namedIndexes } from '../mongo/indexes.js';
import { requirePrivileges } from '../mongo/server.js';
import { createCollection, type Definition } from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import { modifyPromptly, whenUnlocked } from '../series/lock-wait.js';
import type { Series } from '../series/series.js';
import type { Settings } from '../series/state.js';
import { formatSize, plural } from '../text.js';
import {
  awaitingConfirmation,
  observeCollection,
  type CollectionFacts,
} from './single-collection.js';

type CappedStep =
  | RecordStep
  | MendStep
  | (Step & { action: 'create' })
  | (Step & { action: 'convert' | 'resize'; target: Mendable });

/** MongoDB 6.0 rounds a size up to a multiple of 256, and to no less than 4,096. */
function rounded(size: number): number {
  return Math.max(4096, Math.ceil(size / 256) * 256);
}

function hasLimits({ size, max }: Document, config: CappedConfig): boolean {
  const limit: number | undefined = max > 0 && max < 2 ** 31 - 1 ? max : undefined;
  return rounded(size) === rounded(config.size) && limit === config.max;
}

function refuseUncappable({ name, definition }: Mendable): void {
  const ttl = definition.indexes.find((index) => index.expireAfterSeconds !== undefined);
  const obstacle = definition.sharding
    ? 'is sharded'
    : definition.options.clusteredIndex
      ? 'is clustered'
      : ttl && `has the TTL index ${ttl.name}`;
  if (obstacle)
    throw new RotateError(
      'UNSUPPORTED',
      `"${name}" ${obstacle}, so it cannot be capped. Choose another policy.`,
    );
}

function planCapped(
  series: Series<CappedConfig>,
  settings: Settings,
  facts: CollectionFacts,
  request: Request,
): Plan<CappedStep> {
  const { config, server } = series;
  const { name: collection, size, max = Infinity } = config;
  const { collection: target, state } = facts;
  const plan: Plan<CappedStep> = {
    ...emptyPlan(facts.now),
    steps: recordSettings(config, settings, state),
  };
  const limits = formatSize(size) + (config.max ? ` and ${plural(config.max, 'document')}` : '');
  if (!target) {
    plan.steps.push({
      action: 'create',
      collection,
      reason: `it does not exist; capped at ${limits}`,
    });
    return plan;
  }

  const { options } = target.definition;
  if (!options.capped) refuseUncappable(target);
  if (state.converting && options.capped) {
    const before = decodeExact(state.converting.value()) as Definition;
    const { steps, attention } = planCompletion(target, before, server.can('collMod'));
    const done: RecordStep = {
      action: 'record',
      collection,
      reason: 'its indexes are back',
      unset: ['converting'],
    };
    return { ...plan, attention, steps: [...plan.steps, ...(steps.length > 0 ? steps : [done])] };
  }
  if (!options.capped || !hasLimits(options, config)) {
    const fitting = Math.min(
      max,
      Math.floor(target.documents * Math.min(1, size / (target.bytes || 1))),
    );
    const doomed = Math.max(0, target.documents - fitting);
    if (doomed > 0 && !request.yes)
      plan.attention.push(awaitingConfirmation(collection, `A cap of ${limits}`, doomed));
    else
      plan.steps.push({
        action: options.capped ? 'resize' : 'convert',
        collection,
        reason: `cap it at ${limits}`,
        target,
      });
    return plan;
  }
  const { steps, attention } = planIndexes(
    target,
    namedIndexes(config.indexes),
    state.refusedIndexes,
  );
  return { ...plan, attention, steps: [...plan.steps, ...steps] };
}

/** The conversion keeps only the `_id` index, so the definition is put in the state first. */
async function convert(
  series: Series<CappedConfig>,
  target: Mendable,
  lease: Lease,
): Promise<void> {
  const { db, name, config, server } = series;
  requirePrivileges(
    server,
    db.databaseName,
    config.max ? ['convertToCapped', 'collMod'] : ['convertToCapped'],
  );
  const converting = new Binary(BSON.serialize(target.definition, { ignoreUndefined: true }));
  await lease.update({ $set: { converting } });
  await whenUnlocked(series, target);
  await db.command({ convertToCapped: name, size: config.size, writeConcern: MAJORITY });
}

export function cappedJob(series: Series<CappedConfig>, settings: Settings): Job<CappedStep> {
  const { db, name, config, server } = series;
  const { size, max } = config;
  return {
    name: 'live',
    plan: async (request) =>
      planCapped(series, settings, await observeCollection(series, request), request),
    async apply(step, lease) {
      switch (step.action) {
        case 'create':
          return void (await createCollection(db, name, {
            options: { capped: true, size, max },
            indexes: namedIndexes(config.indexes),
          }));
        case 'convert':
          return convert(series, step.target, lease);
        case 'resize':
          requirePrivileges(server, db.databaseName, ['collMod']);
          await modifyPromptly(series, step.target, { cappedSize: size, cappedMax: max ?? 0 });
          return 'MongoDB removes any excess at the next insert';
        case 'mend':
          return mend(series, step, lease);
        default:
          return record(step, lease);
      }
    },
  };
}
