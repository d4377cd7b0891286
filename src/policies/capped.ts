import { Binary, type Document } from 'mongodb';
import type { CappedConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import {
  awaitingConfirmation,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../maintain/job.js';
import { planCompletion, type Mendable } from '../maintain/plan-mend.js';
import { serialize } from '../mongo/bson.js';
import { MAJORITY } from '../mongo/database.js';
import { decodeExact } from '../mongo/exact.js';
import { namedIndexes } from '../mongo/indexes.js';
import { requirePrivileges } from '../mongo/server.js';
import type { Definition } from '../series/definition.js';
import type { Lease } from '../series/leases.js';
import { modifyPromptly, whenUnlocked } from '../series/lock-wait.js';
import type { Series } from '../series/series.js';
import { formatSize, plural } from '../text.js';
import {
  collectionPolicy,
  planCollection,
  type CollectionFacts,
  type CommonStep,
} from './single-collection.js';

type CapStep = Step & { action: 'convert' | 'resize'; target: Mendable };

/** MongoDB 6.0 rounds a size up to a multiple of 256, and to no less than 4,096. */
function rounded(size: number): number {
  return Math.max(4096, Math.ceil(size / 256) * 256);
}

/** MongoDB takes 0 and its largest `max` to mean no limit. */
function documentLimit(max = 0): number | undefined {
  return max > 0 && max < 2 ** 31 - 1 ? max : undefined;
}

function hasLimits({ size, max }: Document, config: CappedConfig): boolean {
  return rounded(size) === rounded(config.size) && documentLimit(max) === documentLimit(config.max);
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

function planCap(
  { name: collection, config, server }: Series<CappedConfig>,
  facts: CollectionFacts,
  { yes }: Request,
): Partial<Plan<CapStep | CommonStep>> {
  const { size, max } = config;
  const { collection: target, state } = facts;
  const limits = formatSize(size) + (max ? ` and ${plural(max, 'document')}` : '');
  const options = target?.definition.options ?? {};
  if (target && options.capped && state.converting) {
    const before = decodeExact(state.converting.value()) as Definition;
    const { steps, attention } = planCompletion(target, before, server.can('collMod'));
    const done: RecordStep = {
      action: 'record',
      collection,
      reason: 'its indexes are back',
      unset: ['converting'],
    };
    return { attention, steps: steps.length > 0 ? steps : [done] };
  }
  if (!target || (options.capped && hasLimits(options, config))) {
    const definition = {
      options: { capped: true, size, max },
      indexes: namedIndexes(config.indexes),
    };
    return planCollection(facts, definition, `capped at ${limits}`);
  }
  if (!options.capped) refuseUncappable(target);
  const fitting = Math.floor(target.documents * Math.min(1, size / (target.bytes || 1)));
  const doomed = target.documents - Math.min(max ?? Infinity, fitting);
  if (doomed > 0 && !yes)
    return { attention: [awaitingConfirmation(collection, `A cap of ${limits}`, doomed)] };
  const action = options.capped ? 'resize' : 'convert';
  return { steps: [{ action, collection, reason: `cap it at ${limits}`, target }] };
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
  const converting = new Binary(serialize(target.definition, { ignoreUndefined: true }));
  await lease.update({ $set: { converting } });
  await whenUnlocked(series, target);
  await db.command({ convertToCapped: name, size: config.size, writeConcern: MAJORITY });
}

export const cappedPolicy = collectionPolicy<CappedConfig, CapStep>({
  limits: ({ size, max }) => ({ size, max }),
  fromRecord: ({ timeField, size, max }) => (size ? { timeField, size, max } : undefined),
  plan: (series, facts, request) => [facts.record, planCap(series, facts, request)],
  async apply(series, { action, target }, lease) {
    if (action === 'convert') return convert(series, target, lease);
    const { db, config, server } = series;
    requirePrivileges(server, db.databaseName, ['collMod']);
    await modifyPromptly(series, target, { cappedSize: config.size, cappedMax: config.max ?? 0 });
    return 'MongoDB removes any excess at the next insert';
  },
});
