import type { Rank } from '../../model/time-codec.js';
import { PLAIN_BSON } from '../../mongo/database.js';
import type { Member } from '../../series/members.js';
import type { FindRequest, GroupPlan, MergePlan } from '../plan/read-plan.js';
import {
  estimateCommand,
  isWhollyBefore,
  periodsInOrder,
  planCountIn,
  planCountsAcross,
  PROBE_SIZE,
  probeCommand,
  startingAt,
} from '../plan/skip.js';
import type { Target } from '../plan/targets.js';
import type { ReadAttempt } from './attempt.js';
import { mapConcurrently } from './concurrently.js';
import { groupAndCombine } from './group.js';

/** After this many, the client skips what is left. */
const MOST_ROUNDS = 8;

/** The sizes of fenced archives, kept for as long as their layout is. */
const estimates = new WeakMap<Member, number>();

const sum = (numbers: number[]): number => numbers.reduce((total, n) => total + n, 0);

/** A place in one collection's own order. */
interface Place {
  member: Member;
  position: number;
  /** Where the period before its own ends. */
  edge?: Rank;
}

/** A time in one collection, and the position of its first document with that time, if known. */
interface Probed {
  rank: Rank;
  position?: number;
}

/** One try at finding a time with about `aim` matches before it. */
class SkipRound {
  /** The members whose matches have all been counted. */
  readonly #counted = new Map<Member, number>();

  constructor(
    private readonly attempt: ReadAttempt,
    private readonly request: FindRequest,
    private readonly plan: MergePlan,
    private readonly usesEstimates: boolean,
  ) {}

  /** The time, and the exact count before it. That is cut short once it is over the skip. */
  async run(aim: number): Promise<{ rank: Rank; count: number } | undefined> {
    const { attempt, request } = this;
    const { order } = this.plan;
    const place = await this.#locate(aim);
    if (!place) return undefined;
    const probed = await this.#probe(place);
    const { edge } = place;
    // Strays from earlier periods come first in a collection with no fence.
    const isStray = edge !== undefined && (!probed || order.isBefore(probed.rank, edge));
    const { rank, position }: Partial<Probed> = (isStray ? { rank: edge } : probed) ?? {};
    if (rank === undefined) return undefined;

    const known = new Map(
      [...this.#counted].filter(([member]) => isWhollyBefore(member, order, rank)),
    );
    if (position !== undefined) known.set(place.member, position);
    const unknown = attempt.layout.members.filter((member) => !known.has(member));
    const whole = unknown.filter((member) => isWhollyBefore(member, order, rank));
    const across = unknown.filter((member) => !whole.includes(member));
    const plans = [
      planCountIn(attempt, whole, request.filter),
      ...planCountsAcross(attempt, request, across, order, rank),
    ].filter(({ commands }) => commands.length > 0);
    const counts = await Promise.all(plans.map((plan) => this.#count(plan)));
    return { rank, count: sum([...known.values(), ...counts]) };
  }

  /** Finds a time shortly before the place. */
  async #probe({ member, position }: Place): Promise<Probed | undefined> {
    const { attempt, request } = this;
    const { order } = this.plan;
    const start = Math.max(0, position - PROBE_SIZE + 1);
    const rows = await attempt.open(probeCommand(attempt, request, member, start)).toArray();
    const ranks = rows.map((row) => order.time.rankOf(order.time.valueIn(row)));
    const first = ranks.findIndex((rank) => start === 0 || rank !== ranks[0]);
    const rank = ranks[Math.max(0, first)];
    if (!order.isTime(ranks[0]) || !order.isTime(rank)) return undefined;
    return { rank, position: first < 0 ? undefined : start + first };
  }

  /** Where the match at `aim` would be, if each document were in its own period. */
  async #locate(aim: number): Promise<Place | undefined> {
    const { order } = this.plan;
    const periods = periodsInOrder(this.attempt, this.request.filter, order);
    let place: Place | undefined;
    let passed = 0;
    for (let seen = 0; seen < periods.length;) {
      // As many more as it takes if they are like those so far.
      const needed = Math.ceil(((aim + 1 - passed) * seen) / passed);
      const wave = periods.slice(seen, seen + (seen === 0 ? 2 : Math.min(needed, 8 * seen)));
      const limit = aim + 1 - passed;
      const sizes = await mapConcurrently(wave, (parts) =>
        mapConcurrently(parts, (part) => this.#sizeOf(part, limit)),
      );
      for (const own of sizes) {
        const [total, largest] = [sum(own), Math.max(...own)];
        const previous = periods[seen - 1]?.[0]!.member;
        const edge = previous?.role === 'archive' ? order.lastIn(previous.period) : undefined;
        const { member } = periods[seen++]![own.indexOf(largest)]!;
        if (total === 0) continue;
        const share = Math.min(aim - passed, total - 1) / total;
        place = { member, position: Math.floor(share * largest), edge };
        if ((passed += total) > aim) return place;
      }
    }
    return place;
  }

  async #sizeOf(target: Target, limit: number): Promise<number> {
    const { attempt, request } = this;
    const { member } = target;
    const estimate = this.usesEstimates && estimateCommand(attempt, target);
    if (!this.usesEstimates) estimates.delete(member);
    if (!estimate) {
      const count = await this.#count(planCountIn(attempt, [member], request.filter, limit));
      if (count < limit) this.#counted.set(member, count);
      return count;
    }
    if (estimates.has(member)) return estimates.get(member)!;
    const { db, driverOptions } = attempt.query;
    const { n } = await db.command(estimate, { ...driverOptions, ...PLAIN_BSON });
    if (member.fence) estimates.set(member, n);
    return n as number;
  }

  async #count(plan: GroupPlan): Promise<number> {
    let count = 0;
    for await (const { documents } of groupAndCombine(this.attempt, plan)) count += documents[0]!.n;
    return count;
  }
}

/** A request for the same documents, with as little left to skip as can be found. */
export async function skipAhead(
  attempt: ReadAttempt,
  request: FindRequest,
  plan: MergePlan,
): Promise<FindRequest> {
  let usesEstimates = true;
  let aim = request.skip;
  for (let round = 0; round < MOST_ROUNDS && aim > plan.batchSize; round++) {
    const found = await new SkipRound(attempt, request, plan, usesEstimates).run(aim);
    if (found && found.count > request.skip) {
      aim = Math.max(aim - 2 * (found.count - request.skip), Math.floor(aim / 2));
    } else if (found && found.count > 0) {
      request = startingAt(request, plan.order, found.rank, found.count);
      aim = request.skip;
    } else if (!usesEstimates) {
      break;
    }
    usesEstimates = false;
  }
  return request;
}
