import type { UUID } from 'mongodb';
import { definitionDiff } from '../../../maintain/definition-diff.js';
import {
  planOf,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from '../../../maintain/job.js';
import {
  planCompletion,
  planIndexes,
  type Mendable,
  type MendStep,
} from '../../../maintain/plan-mend.js';
import type { Period } from '../../../model/period.js';
import { isSameUuid } from '../../../mongo/database.js';
import { withoutCompression } from '../../../series/compression.js';
import { BARE, type Definition } from '../../../series/definition.js';
import type { Archive, Member } from '../../../series/members.js';
import type { SeriesState, Settings } from '../../../series/state.js';
import { formatSize } from '../../../text.js';
import { calendarDiffers } from '../accept.js';
import type { Rules } from '../retention.js';
import { recordRotation } from '../settings.js';
import { planAdoption } from './adoption.js';
import { planUnfencing, type UnfenceStep } from './unfence.js';

interface LiveCollection extends Omit<Mendable, 'name'> {
  bytes: number;
  empty: boolean;
  /** The newest time that is not in the future. */
  newest?: number;
  /** The newest time in a closed period. */
  newestClosed?: number;
}

export interface LiveFacts {
  now: number;
  state: SeriesState;
  settings: Settings;
  live?: LiveCollection;
  /** The live collection as it is listed. */
  member?: Member;
  desired: Definition;
  archives: Archive[];
  taken: ReadonlySet<string>;
  /** The recorded live collection, found under an archive's name. */
  former?: Archive;
  ancestor?: string;
  canModify: boolean;
}

export interface SwapStep extends Step {
  action: 'rotate' | 'set-aside';
  uuid: UUID;
  to: string;
  /** The fresh collection's period. */
  period: string;
}

export type LiveStep =
  | RecordStep
  | SwapStep
  | MendStep
  | UnfenceStep
  | (Step & { action: 'create' | 'standby' | 'discard' });

/** How far another clock, or another script's schedule, may be from ours. */
const SKEW_MS = 3_600_000;
const STANDBY_LEAD_MS = 150_000;
const SET_ASIDES_FOR_COMPRESSION = 3;
const OVERDUE_AFTER_MS = 60_000;

export function recordedPeriod(
  state: SeriesState,
  { config, calendar }: Rules,
  now: number,
): Period | undefined {
  if (!state.live || calendarDiffers(config, state.settings)) return undefined;
  const period = calendar.parse(state.live.period);
  // A record from far in the future was made by a wrong clock, and would stop all rotation.
  return period && period.start - now <= SKEW_MS ? period : undefined;
}

/** The period that the live collection belongs to. */
function livePeriod(
  facts: LiveFacts,
  live: LiveCollection,
  rules: Rules,
  request: Request,
): Period {
  const { now, former } = facts;
  const { calendar } = rules;
  const current = calendar.at(now);
  if (former) {
    const renamedEarly = former.period.key === current.key && current.end - now <= SKEW_MS;
    return renamedEarly ? calendar.shift(current, 1) : current;
  }
  const recorded = recordedPeriod(facts.state, rules, now);
  if (recorded) return recorded.end <= now && live.empty ? current : recorded;
  if (live.newestClosed === undefined) return current;
  const closed = calendar.at(live.newestClosed);
  const unarchived =
    closed.end === current.start && !facts.archives.some(({ period }) => period.key === closed.key);
  return live.newest === live.newestClosed || (request.manual && unarchived) ? closed : current;
}

/**
 * What the live collection must have, or else be set aside. Compression only saves disk, so it is
 * given up where the server refuses it or writers keep making the collection first.
 */
function requiredDefinition({ desired, state, archives, ancestor }: LiveFacts): Definition {
  const setAside = archives.length - 1 - archives.findIndex(({ name }) => name === ancestor);
  return state.compressionRefusal || setAside >= SET_ASIDES_FOR_COMPRESSION
    ? { ...desired, options: withoutCompression(desired.options) }
    : desired;
}

function planSwap(
  facts: LiveFacts,
  live: LiveCollection,
  period: Period,
  { config, calendar, naming }: Rules,
  request: Request,
): SwapStep | undefined {
  const { now } = facts;
  const current = calendar.at(now);
  const swap = (action: SwapStep['action'], named: Period, why: string): SwapStep => {
    const to = naming.freePart(named, facts.taken);
    const next = period.start > current.start ? period : current;
    return {
      action,
      collection: config.name,
      reason: `to ${to}, as ${why}`,
      uuid: live.uuid,
      to,
      period: next.key,
    };
  };

  if (period.end <= now) {
    const named = calendar.at(Math.max(period.start, live.newestClosed ?? period.start));
    const message = `"${config.name}" was due to rotate on ${calendar.format(period.end)}. Start the daemon, or run "mongo-rotate rotate".`;
    return {
      ...swap('rotate', named, `${named.key} has ended`),
      pending: now - period.end > OVERDUE_AFTER_MS ? { kind: 'overdue', message } : undefined,
    };
  }
  if (!live.empty && request.force) return swap('rotate', current, 'it was forced');
  if (!live.empty && live.bytes >= (config.maxSize ?? Infinity)) {
    return swap('rotate', current, `it has reached ${formatSize(config.maxSize!)}`);
  }
  const { fixedOptions } = definitionDiff(
    live.definition,
    requiredDefinition(facts),
    facts.canModify,
  );
  if (!facts.ancestor || fixedOptions.length === 0) return undefined;
  const why = `it was made without ${fixedOptions.join(', ')}`;
  return {
    ...swap('set-aside', current, why),
    subject: live.uuid.toString(),
    pending: { kind: 'drift', message: `"${config.name}" has to be replaced, as ${why}.` },
  };
}

function recordLive(
  facts: LiveFacts,
  { uuid }: LiveCollection,
  period: Period,
  name: string,
): RecordStep[] {
  const { former, state } = facts;
  if (
    state.live &&
    isSameUuid(state.live.uuid, uuid) &&
    state.live.period === period.key &&
    state.settings?.timezone === facts.settings.timezone
  ) {
    return [];
  }
  const set = { live: { uuid, period: period.key }, inherits: facts.ancestor };
  return [
    former
      ? {
          action: 'adopt',
          collection: name,
          reason: `it has already been renamed to ${former.name}`,
          set,
          unset: ['adoption'],
        }
      : { action: 'record', collection: name, reason: `it holds period ${period.key}`, set },
  ];
}

/** What to do with the live collection: create, rotate or mend it. */
export function planLive(facts: LiveFacts, rules: Rules, request: Request): Plan<LiveStep> {
  const { now, state, live, ancestor } = facts;
  const { config, calendar } = rules;
  const collection = config.name;
  const plan = planOf<LiveStep>(
    now,
    planUnfencing(facts.member ? [facts.member] : [], facts.canModify),
  );
  const { steps } = plan;
  steps.push(...recordRotation(config, facts.settings, state, request));
  if (facts.settings.compression && state.compressionRefusal) {
    plan.notes.push(
      `"${collection}" rotates without compression, as the server refused its storage options (${state.compressionRefusal}). Remove "compression: zstd", or choose the compressor in the server's own settings.`,
    );
  }

  if (!live) {
    if (ancestor !== state.inherits && ancestor) {
      steps.push({
        action: 'record',
        collection,
        reason: `it is to match ${ancestor}`,
        set: { inherits: ancestor },
      });
    }
    const message = `"${collection}" does not exist. Start the daemon, or run "mongo-rotate rotate".`;
    steps.push({
      action: 'create',
      collection,
      reason: 'it does not exist',
      endsSwap: Boolean(facts.former),
      pending: state.live && { kind: 'drift', message },
    });
    return { ...plan, nextRotation: calendar.at(now).end };
  }

  const period = livePeriod(facts, live, rules, request);
  steps.push(...recordLive(facts, live, period, collection));
  plan.nextRotation = period.end;
  const swap = planSwap(facts, live, period, rules, request);
  const adoption = planAdoption(state, facts.former ? BARE : live.definition, rules, request);
  const { obstacle } = adoption;
  steps.push(...adoption.steps);
  if (swap && !obstacle) return { ...plan, steps: [...steps, swap] };
  if (swap) {
    const message = `The first rotation of "${collection}" waits: ${obstacle}`;
    plan.attention.push({ kind: 'overdue', message });
  } else {
    if (obstacle) plan.notes.push(`The first rotation of "${collection}" will wait: ${obstacle}`);
    if (request.force) plan.notes.push(`"${collection}" is empty, so there is nothing to rotate.`);
  }

  const mendable = { ...live, name: collection };
  const mending = ancestor
    ? planCompletion(mendable, facts.desired, facts.canModify)
    : planIndexes(mendable, facts.desired.indexes, state.refusedIndexes, facts.canModify);
  steps.push(...mending.steps);
  plan.attention.push(...mending.attention);
  if (state.inherits && (!ancestor || mending.steps.length + mending.attention.length === 0)) {
    steps.push({ action: 'record', collection, reason: 'it is complete', unset: ['inherits'] });
  }

  plan.nextStep = period.end - STANDBY_LEAD_MS;
  const imminent = now >= plan.nextStep && !live.empty && !obstacle;
  if (imminent && !state.standby?.digest) {
    const reason = `${period.key} is about to end`;
    const summary = `prepare a standby for ${collection}: ${reason}`;
    steps.push({ action: 'standby', collection, reason, summary });
  } else if (!imminent && state.standby) {
    steps.push({
      action: 'discard',
      collection: state.standby.name,
      reason: 'this standby is not needed',
    });
  }
  return plan;
}
