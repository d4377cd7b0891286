import type { Document } from 'mongodb';
import { driverOf } from '../../mongo/driver.js';
import { mapsToDocuments } from '../../mongo/exact.js';
import { translate } from '../../mongo/translate.js';
import type { Member } from '../../series/members.js';
import { combineCommand, withOptions, type Command } from '../plan/commands.js';
import { bundleCommand, lookUpRequest } from '../plan/find.js';
import type { PlanContext } from '../plan/layout.js';
import { planRead } from '../plan/planner.js';
import type { FindRequest, MergePlan, ReadPlan, ReadRequest } from '../plan/read-plan.js';
import {
  estimateCommand,
  isDeepSkip,
  periodsInOrder,
  planCountIn,
  planCountsAcross,
  probeCommand,
} from '../plan/skip.js';
import { explainExports, type ExplainedExport } from './exports/explain.js';
import { withIndexed } from './indexed.js';
import type { Query } from './query.js';
import { withExports } from './retries.js';

/** A command as it is sent, but for its session, read concern and time limit. */
interface ExplainedCommand {
  command: Document;
  /** When it is not always sent, or not exactly so. */
  note?: string;
}

export interface Explanation {
  strategy: string;
  /** `plan` is the server's own explanation, there when a verbosity was given. */
  collections: { name: string; read: boolean; reason: string; plan?: Document }[];
  /** With `includeExports`: the exports whose documents are not in those collections. */
  exports?: ExplainedExport[];
  commands: ExplainedCommand[];
  /** What `toArray()` sends instead, where that differs from iterating. */
  toArrayCommands?: ExplainedCommand[];
  /** What runs if the data turns out not to suit the strategy. */
  fallback?: { strategy: string; commands: ExplainedCommand[] };
}

const STRATEGIES = {
  concatenate: 'in turn',
  first: 'first match by key',
  merge: 'merge by time',
  group: 'group each, then combine',
  union: 'union on the server',
  gather: 'gather, then combine',
  facet: 'each facet apart',
  collect: 'collect from the exports, then combine',
};

const MAY_NOT_ADD_UP = 'if the partial sums may not add up';

function strategyOf(request: ReadRequest, { kind }: ReadPlan): string {
  return request.kind === 'find' && kind === 'union' ? 'sort on the server' : STRATEGIES[kind];
}

function asSent(command: Command, context: PlanContext): Document {
  return mapsToDocuments(withOptions(context, command)) as Document;
}

function commandsOf(plan: ReadPlan, context: PlanContext, note?: string): ExplainedCommand[] {
  const listed: ExplainedCommand[] = [];
  function list(command: Command, why = note): void {
    listed.push({ command: asSent(command, context), ...(why && { note: why }) });
  }
  if ('limit' in plan && plan.limit) note = 'unless the limit is met first';
  for (const command of plan.commands)
    list(
      command,
      command.storedAs
        ? 'unless its result is stored'
        : command.exported && `for each block of ${command.members[0]!.name}`,
    );
  if (plan.kind === 'group' && plan.checkSums)
    list(combineCommand(context, ['<partial results>'], plan.checkSums), MAY_NOT_ADD_UP);
  const isDistinct = plan.kind === 'group' && plan.partials === 'values';
  if ('combine' in plan && plan.combine)
    list(
      combineCommand(context, ['<partial results>'], plan.combine),
      isDistinct ? 'unless the values are all plain strings' : note,
    );
  const fenced = plan.commands.filter(({ members }) => members[0]?.fence);
  if (plan.kind === 'merge' && plan.bundle && fenced.length > 1)
    list(
      bundleCommand(context, plan, fenced),
      'on some of these archives at a time, in place of their finds',
    );
  if (!plan.lookUp) return listed;
  const lookUp = planRead(lookUpRequest(plan, ['<sorted ids>']), context);
  return [...listed, ...commandsOf(lookUp, context, 'for each batch of the sort')];
}

/** What a deep skip sends first. Its times and numbers are examples, as only the run finds them. */
function skipCommands(
  request: FindRequest,
  { order }: MergePlan,
  context: PlanContext,
): ExplainedCommand[] {
  const { filter, skip } = request;
  const targets = periodsInOrder(context, filter, order).flat();
  const members = targets.map(({ member }) => member);
  const estimates = targets.flatMap((target) => estimateCommand(context, target) ?? []);
  const sizes = members.map((member) => planCountIn(context, [member], filter, skip + 1));
  const probes = members.map((member) => probeCommand(context, request, member, skip));
  const anyTime = order.time.rankOf(order.time.bound(Date.now()))!;
  const counts = [
    planCountIn(
      context,
      members.filter(({ fence }) => fence),
      filter,
    ),
    ...planCountsAcross(context, request, context.layout.members, order, anyTime),
  ];
  const noted = (commands: Command[], note: string): ExplainedCommand[] =>
    commands.map((command) => ({ command: asSent(command, context), note }));
  const commandsIn = (plans: ReadPlan[]): Command[] => plans.flatMap(({ commands }) => commands);
  return [
    ...estimates.map((command) => ({ command, note: 'to guess where the skip ends' })),
    ...noted(commandsIn(sizes), 'in place of a guess, with what is left of the skip as its limit'),
    ...noted(probes, 'where the skip seems to end, with what is left of it, to choose a time'),
    ...noted(commandsIn(counts), 'as needed, to count what comes before that time'),
  ];
}

function choiceOf({ name, role, fence }: Member, read: boolean): Explanation['collections'][0] {
  const span = fence && [fence.start, fence.end].map((at) => new Date(at).toISOString());
  const reason = span
    ? `its fence, ${span.join(' to ')}, ${read ? 'overlaps' : 'is outside'} the filter's times`
    : `it is ${role === 'archive' ? 'not fenced' : role}, so it may hold any time`;
  return { name, read, reason };
}

/** What the driver's `explain` takes. */
export type Verbosity = string | boolean | { verbosity?: string; timeoutMS?: number };

function levelOf(given?: Verbosity): string | undefined {
  if (typeof given === 'boolean') return given ? 'allPlansExecution' : 'queryPlanner';
  return typeof given === 'string' ? given : given?.verbosity;
}

/** Describes the plan that `execute` would run. */
export async function explain(
  query: Query,
  request: ReadRequest,
  detail?: Verbosity,
): Promise<Explanation> {
  const verbosity = levelOf(detail);
  const { db, options, driverOptions, snapshot } = query;
  const loaded = await withExports(query, await query.source.load());
  const layout = { ...loaded, inTransaction: snapshot?.isTransaction };
  const context = { layout, options, bson: driverOptions, atSnapshot: Boolean(snapshot) };
  const plan = planRead(await withIndexed(query.source, request, context), context);
  const read = new Set(plan.commands.flatMap(({ members }) => members));
  if (plan.kind === 'collect') for (const member of plan.byName) read.add(member);
  const explanation: Explanation = {
    strategy: strategyOf(request, plan),
    collections: context.layout.members.map((member) => choiceOf(member, read.has(member))),
    commands: commandsOf(plan, context),
  };
  if (request.kind === 'find' && isDeepSkip(request, plan, context)) {
    const note = 'from that time on, with a smaller limit, unless it is met first';
    const finds = explanation.commands.map(({ command }) => ({ command, note }));
    explanation.commands = [...skipCommands(request, plan, context), ...finds];
  }
  if (layout.exports) explanation.exports = await explainExports(plan, context);
  const onCollections = plan.commands.filter(({ exported }) => !exported);
  for (const { members, fields, branches } of verbosity ? onCollections : []) {
    for (const [position, member] of members.entries()) {
      // Of a union, each collection's own branch is explained.
      const own: Document = { ...fields, collectionUUID: undefined };
      if (members.length > 1)
        [own.aggregate, own.pipeline] = [member.name, branches![position]!.stages];
      const explain = withOptions(context, { members: [member], fields: own });
      const choice = explanation.collections[context.layout.members.indexOf(member)]!;
      choice.plan = await db.command({ explain, verbosity }, driverOptions);
    }
  }
  const buffered = request.kind === 'find' && planRead({ ...request, buffered: true }, context);
  if (buffered && buffered.kind === 'concatenate' && buffered.buffered)
    explanation.toArrayCommands = commandsOf(buffered, context);
  if (plan.fallback) {
    const fallback = planRead(plan.fallback, context);
    const note = plan.kind === 'merge' ? 'from the last time that was returned, if any' : undefined;
    explanation.fallback = {
      strategy: strategyOf(plan.fallback, fallback),
      commands: commandsOf(fallback, context, note),
    };
  }
  return translate(explanation, driverOf(db));
}
