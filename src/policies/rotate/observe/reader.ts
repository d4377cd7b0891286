import type { Document } from 'mongodb';
import pLimit from 'p-limit';
import type { ScanCache } from '../../../maintain/scan-cache.js';
import type { Member } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import {
  readStats,
  tallyByPeriod,
  type PeriodTally,
  type Size,
  type Stats,
} from '../../../series/stats.js';
import type { SwapStep } from '../plan/live.js';

/** Reads the members for one plan: a few at a time, and scanning none that looks as it did. */
export class MemberReader {
  readonly #limit = pLimit(4);
  readonly #stats = new Map<string, Promise<Stats>>();

  /** `rotation` is one that a dry run has left undone. */
  constructor(
    readonly series: Series,
    private readonly scans: ScanCache,
    readonly rotation?: SwapStep,
  ) {}

  nameNow({ name }: Member): string {
    return name === this.rotation?.to ? this.series.name : name;
  }

  async sizeOf(member: Member): Promise<Size> {
    if (!this.#stats.has(member.id))
      this.#stats.set(member.id, this.#limit(readStats, this.series.db, this.nameNow(member)));
    const { documents, bytes } = await this.#stats.get(member.id)!;
    return { documents, bytes };
  }

  async remembered<T>(
    member: Member,
    topic: string,
    inputs: unknown,
    read: () => Promise<T>,
  ): Promise<T> {
    const size = await this.sizeOf(member);
    return this.scans.recall(member.id, topic, [size, inputs], () => this.#limit(read));
  }

  count(member: Member, filter: Document): Promise<number> {
    return this.series.db.collection(this.nameNow(member)).countDocuments(filter);
  }

  tally(member: Member, filter: Document): Promise<PeriodTally[]> {
    return tallyByPeriod(this.series.db, this.series, this.nameNow(member), filter);
  }
}
