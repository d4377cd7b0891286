import type { Document } from 'mongodb';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import {
  planOf,
  record,
  recordSettings,
  type Job,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../maintain/job.js';
import { mend } from '../maintain/mend.js';
import { planIndexes, type Mendable, type MendStep } from '../maintain/plan-mend.js';
import type { Maintained, Policy } from '../maintain/policy.js';
import type { SeriesStatus } from '../maintain/report.js';
import { ALL_TIME } from '../model/time-codec.js';
import { findCollection } from '../mongo/collections.js';
import { createCollection, readDefinition, type Definition } from '../series/definition.js';
import { activeHolds } from '../series/holds.js';
import type { Lease } from '../series/leases.js';
import type { AnySeries, Series } from '../series/series.js';
import { readState, type SeriesState, type Settings } from '../series/state.js';
import { readStats, timeSpan, type Stats } from '../series/stats.js';
import { reportingUnenforced, type Enforcement } from './unenforced.js';

/** What a policy for a single collection plans from. */
export interface CollectionFacts {
  now: number;
  state: SeriesState;
  collection?: Mendable & Stats;
  /** The step that stores the settings, if they have changed. */
  record: Partial<Plan<RecordStep>>;
}

interface CreateStep extends Step {
  action: 'create';
  definition: Definition;
}

export type CommonStep = RecordStep | MendStep | CreateStep;

type Parts<S extends Step> = Partial<Plan<S | CommonStep>>[];

/** What sets apart the policies that keep a series in one collection. `S` are their own steps. */
interface CollectionPolicy<C extends SeriesConfig, S extends Step> extends Pick<
  Policy<C>,
  'sampleTime' | 'probes'
> {
  limits(config: C): Partial<Settings>;
  /** The recorded limits as a configuration would state them, if the record has them. */
  fromRecord(recorded: Settings): Document | undefined;
  plan(
    series: Maintained<C>,
    facts: CollectionFacts,
    request: Request,
  ): Parts<S> | Promise<Parts<S>>;
  apply(series: Series<C>, step: S, lease: Lease): Promise<string | void>;
  status?(series: Series<C>, now: number): Promise<Partial<SeriesStatus>>;
  enforcement?(series: Series<C>): Enforcement;
}

async function observe(
  series: AnySeries,
  settings: Settings,
  request: Request,
): Promise<CollectionFacts> {
  const { db, name } = series;
  const [now, state, listed] = await Promise.all([
    request.at ?? series.now(),
    readState({ db, name }),
    findCollection(db, name),
  ]);
  // These stay on record, in case the series rotates again.
  const { retention, retentionOff, exportTo, keptExports } = state.settings ?? {};
  const record = {
    steps: recordSettings(state, { ...settings, retention, retentionOff, exportTo, keptExports }),
  };
  if (!listed) return { now, state, record };
  const [definition, stats] = await Promise.all([
    readDefinition(db, series.server, listed),
    readStats(db, name),
  ]);
  return { now, state, record, collection: { name, uuid: listed.uuid, definition, ...stats } };
}

/** Creates the collection, or adds the indexes that it lacks. `terms` describe a new one. */
export function planCollection(
  { state, collection }: CollectionFacts,
  definition: Definition,
  terms?: string,
): Partial<Plan<CommonStep>> {
  if (collection) return planIndexes(collection, definition.indexes, state.refusedIndexes);
  const reason = `it does not exist${terms ? `; ${terms}` : ''}`;
  return { steps: [{ action: 'create', collection: state._id, reason, definition }] };
}

export function collectionPolicy<C extends SeriesConfig, S extends Step>(
  own: CollectionPolicy<C, S>,
): Policy<C> {
  function job(series: Maintained<C>, settings: Settings): Job<S | CommonStep> {
    return {
      name: 'live',
      async plan(request) {
        const facts = await observe(series, settings, request);
        return planOf(facts.now, ...(await own.plan(series, facts, request)));
      },
      async apply(step, lease) {
        const common = step as CommonStep;
        switch (common.action) {
          case 'record':
            return record(common, lease);
          case 'mend':
            return mend(series, common, lease);
          case 'create':
            return void (await createCollection(series.db, series.name, common.definition));
          default:
            return own.apply(series, step as S, lease);
        }
      },
    };
  }
  return {
    fillIn({ settings, isComplete }, { settings: recorded }) {
      if (isComplete) return settings;
      const limits = own.fromRecord(recorded!);
      const { policy, timeFormat } = recorded!;
      return limits && { policy, timeFormat, ...limits, ...settings };
    },
    async accept(series, state) {
      const [hold] = state.holds ? activeHolds(state, await series.now()) : [];
      if (!hold) return own.limits(series.config);
      throw new RotateError(
        'CONFIG',
        `"${series.name}" has a hold on ${hold.period}, which policy ${series.config.policy} would not respect. Keep policy rotate, or release its holds first.`,
      );
    },
    sampleTime: own.sampleTime,
    probes: own.probes,
    jobs(series, settings, { prune }) {
      if (!prune) return [];
      const [only, enforcement] = [job(series, settings), own.enforcement?.(series)];
      return [enforcement ? reportingUnenforced(series, enforcement, only) : only];
    },
    async status(series, _state, now) {
      const { db, name, time } = series;
      const span = own.enforcement && (await timeSpan(db, name, time, ALL_TIME));
      const live = { name, role: 'live' as const, ...(await readStats(db, name)), ...span };
      return { collections: [live], ...(await own.status?.(series, now)) };
    },
  };
}
