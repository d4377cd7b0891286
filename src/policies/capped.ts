import { Binary, BSON, type Document } from 'mongodb';
import type { Claim } from '../catalog/claims.js';
import { MAJORITY } from '../catalog/database.js';
import { createCollection, type Definition } from '../catalog/definition.js';
import { decodeExact } from '../catalog/exact.js';
import { namedIndexes } from '../catalog/indexes.js';
import { modifyPromptly, whenUnlocked } from '../catalog/lock-wait.js';
import type { Series } from '../catalog/series.js';
import { requirePrivileges } from '../catalog/server.js';
import type { Settings } from '../catalog/state.js';
import type { CappedConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import {
  emptyPlan,
  record,
  type Lane,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../lifecycle/lane.js';
import {
  planCompletion,
  planIndexes,
  type Mendable,
  type MendStep,
} from '../lifecycle/plan-mend.js';
import { recordSettings } from '../lifecycle/settings.js';
import { mend } from '../lifecycle/steps/mend.js';
import { formatSize, plural } from '../text.js';
import { awaitingConfirmation, observeCollection, type CollectionFacts } from './policy.js';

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
  claim: Claim,
): Promise<void> {
  const { db, name, config, server } = series;
  requirePrivileges(
    server,
    db.databaseName,
    config.max ? ['convertToCapped', 'collMod'] : ['convertToCapped'],
  );
  const converting = new Binary(BSON.serialize(target.definition, { ignoreUndefined: true }));
  await claim.update({ $set: { converting } });
  await whenUnlocked(series, target);
  await db.command({ convertToCapped: name, size: config.size, writeConcern: MAJORITY });
}

export function cappedLane(series: Series<CappedConfig>, settings: Settings): Lane<CappedStep> {
  const { db, name, config, server } = series;
  const { size, max } = config;
  return {
    name: 'live',
    plan: async (request) =>
      planCapped(series, settings, await observeCollection(series, request), request),
    async apply(step, claim) {
      switch (step.action) {
        case 'create':
          return void (await createCollection(db, name, {
            options: { capped: true, size, max },
            indexes: namedIndexes(config.indexes),
          }));
        case 'convert':
          return convert(series, step.target, claim);
        case 'resize':
          requirePrivileges(server, db.databaseName, ['collMod']);
          await modifyPromptly(series, step.target, { cappedSize: size, cappedMax: max ?? 0 });
          return 'MongoDB removes any excess at the next insert';
        case 'mend':
          return mend(series, step, claim);
        default:
          return record(step, claim);
      }
    },
  };
}
