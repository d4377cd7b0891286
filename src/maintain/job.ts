import { deserialize, isEqual, serialize } from '../mongo/bson.js';
import type { Lease } from '../series/leases.js';
import type { AnySeries } from '../series/series.js';
import type { LeaseKind, SeriesState, Settings } from '../series/state.js';
import { plural } from '../text.js';

/** What a caller wants from a pass. */
export interface Request {
  rotate?: boolean;
  refile?: boolean;
  prune?: boolean;
  /** A person asked for the rotation, so a first run need not wait for the period's end. */
  manual?: boolean;
  force?: boolean;
  /** Confirms the deletions that wait. */
  yes?: boolean;
  /** Confirms a first rotation that weakens a unique index, and nothing that deletes. */
  confirmsUnique?: boolean;
  dryRun?: boolean;
  /** Refile past `refileLimit`. */
  unlimited?: boolean;
  /** Documents a second. */
  rate?: number;
  changeCalendar?: boolean;
  /** A tenant's series that is left with nothing to do may be only glanced at next time. */
  mayIdle?: boolean;
  /** Plan as if it were this time. */
  at?: number;
}

export const FULL_PASS: Request = { rotate: true, refile: true, prune: true };

/** Something that needs a person. */
export interface Attention {
  kind: 'overdue' | 'paused' | 'drift' | 'unexpired' | 'undated' | 'absent';
  message: string;
}

export interface Step {
  action: string;
  collection: string;
  reason: string;
  /** The step in plain words, where "action collection: reason" would not be clear. */
  summary?: string;
  /** What is wrong for as long as the step has not been done. */
  pending?: Attention;
  /** A pass does each step once. This tells apart steps with one action and collection. */
  subject?: string;
  /** Steps that are done straight before this one, and again whenever it is tried again. */
  stages?: Step[];
  /** Nothing is wrong without it, so it is left for a later pass while its collection is being indexed. */
  canWait?: boolean;
  /** It follows from earlier steps, and is planned in full once they are done. */
  isForecast?: boolean;
  /** For `create`: the collection is missing only because a swap is half done. */
  endsSwap?: boolean;
}

/** Changes nothing but the state. */
export interface RecordStep extends Step {
  action: 'record' | 'adopt' | 'pause' | 'confirm';
  set?: Partial<SeriesState>;
  unset?: (keyof SeriesState)[];
  /** A change of policy, for the history. */
  change?: string;
}

export interface Plan<S extends Step = Step> {
  now: number;
  steps: S[];
  /** What no step will cure. */
  attention: Attention[];
  notes: string[];
  nextRotation?: number;
  /** When a step falls due ahead of the next rotation. */
  nextStep?: number;
  /** Documents from before this time are past retention. */
  cutoff?: number;
}

/** Work on one series that is done under one lease. */
export interface Job<S extends Step = Step> {
  name: LeaseKind;
  /** Asked for by a person, who sees its errors, so `status` need not show them. */
  manual?: boolean;
  /** A failed step does not stand in the way of the later ones. */
  independentSteps?: boolean;
  /** `assumed` are steps of earlier jobs that a dry run has left undone. */
  plan(request: Request, assumed?: Step[]): Promise<Plan<S>>;
  /** Notes for `check` on what a later pass would run into. */
  lookAhead?(plan: Plan<S>): Promise<string[]>;
  /** May return a few words on how it went. */
  apply(step: S, lease: Lease, request: Request): Promise<string | void>;
}

/** One plan from its parts, in their order. */
export function planOf<S extends Step>(now: number, ...parts: Partial<Plan<S>>[]): Plan<S> {
  return {
    ...(Object.assign({ now }, ...parts) as Plan<S>),
    steps: parts.flatMap(({ steps = [] }) => steps),
    attention: parts.flatMap(({ attention = [] }) => attention),
    notes: parts.flatMap(({ notes = [] }) => notes),
  };
}

export function identityOf({ action, collection, subject }: Step): string {
  return `${action} ${collection} ${subject}`;
}

export function withStages(step: Step): Step[] {
  return [...(step.stages ?? []), step];
}

export function unresolved({ attention, steps }: Plan): Attention[] {
  return [...attention, ...steps.flatMap(({ pending }) => pending ?? [])];
}

export function awaitingConfirmation(name: string, change: string, documents: number): Attention {
  return {
    kind: 'paused',
    message: `${change} would delete ${plural(documents, 'document')} of "${name}" at once. Confirm with "mongo-rotate prune --yes".`,
  };
}

/** The step that stores the settings, if they differ from the record. */
export function recordSettings(state: SeriesState, wanted: Settings): RecordStep[] {
  // The round trip leaves out what is undefined, as storing does.
  const settings = deserialize(serialize(wanted)) as Settings;
  if (isEqual(settings, state.settings)) return [];
  return [
    { action: 'record', collection: state._id, reason: 'note the settings', set: { settings } },
  ];
}

export async function record({ set, unset = [] }: RecordStep, lease: Lease): Promise<void> {
  await lease.update({
    $set: set ?? {},
    $unset: Object.fromEntries(unset.map((field) => [field, true])),
  });
}

/** A job for work that a person asks for: each step is done once, and then the job ends. */
export function oneOff<S extends Step>(
  series: AnySeries,
  name: LeaseKind,
  plan: (now: number) => Promise<Partial<Plan<S>>>,
  apply: Job<S>['apply'],
): Job<S> {
  let planned: Partial<Plan<S>> = {};
  const done = new Set<string>();
  const isLeft = (step: Step): boolean => !done.has(identityOf(step));
  return {
    name,
    manual: true,
    async plan() {
      const now = await series.now();
      // A job that a change of the layout has cut short plans what is left afresh.
      if (done.size === 0 || planned.steps?.some(isLeft)) planned = await plan(now);
      return planOf(now, { ...planned, steps: planned.steps?.filter(isLeft) ?? [] });
    },
    async apply(step, ...rest) {
      const outcome = await apply(step, ...rest);
      done.add(identityOf(step));
      return outcome;
    },
  };
}
