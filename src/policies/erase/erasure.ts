import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import type { Batches } from '../../export/contents.js';
import { rewrite } from '../../export/rewrite.js';
import {
  planOf,
  type Attention,
  type Job,
  type Plan,
  type Request,
  type Step,
} from '../../maintain/job.js';
import type { SeriesMaintainer } from '../../maintain/maintainer.js';
import type { SeriesReport } from '../../maintain/report.js';
import { toFailure } from '../../mongo/errors.js';
import type { Lease } from '../../series/leases.js';
import { isRotating, type AnySeries, type Series } from '../../series/series.js';
import { formatNumber, listNames, plural, withSubject } from '../../text.js';
import { holdsAgainstDeletes, listHolds, type Holds } from '../../write/held.js';
import { exportFailure, withoutValues } from './errors.js';
import {
  clearUnfinishedWork,
  copiesOutOfReach,
  discardResults,
  hasUnfinishedWork,
} from './leftovers.js';
import { Matcher } from './matcher.js';
import { collectionOf, Survey, type Findings, type SurveyedExport } from './survey.js';

export interface EraseRequest {
  /** Without it, the matches are only counted. */
  yes?: boolean;
  overrideHolds?: boolean;
  /** For the receipt, such as a ticket's number. */
  reason?: string;
}

/** How many documents were erased or, without `yes`, would be. */
export interface ErasedCounts {
  database: number;
  /** Only those that had a match. */
  exports: { name: string; period: string; location: string; documents: number }[];
}

export interface SeriesErasure extends SeriesReport {
  erased: ErasedCounts;
}

type Fault = [location: string, error: RotateError];

interface EraseStep extends Step {
  run(lease: Lease): Promise<string | void>;
}

/** Erases a filter's matches from one series. Nothing that it reports or stores has the filter. */
class Erasure implements Job<EraseStep> {
  /** With this lease, no export, drop or restore runs beside it. */
  readonly name = 'archives';
  readonly manual = true;
  erased: ErasedCounts = { database: 0, exports: [] };
  isComplete = false;
  readonly #survey: Survey;
  readonly #overridden = new Set<string>();
  readonly #failed: Fault[] = [];
  #unsearched: Fault[] = [];
  #hasCleared = false;
  #hasDeleted = false;

  constructor(
    private readonly series: AnySeries,
    private readonly filter: Document,
    private readonly request: EraseRequest,
  ) {
    this.#survey = new Survey(series, filter);
  }

  /** By location. */
  get failures(): Map<string, RotateError> {
    return new Map([...this.#failed, ...this.#unsearched]);
  }

  async plan({ dryRun }: Request): Promise<Plan<EraseStep>> {
    const { series, request } = this;
    const now = await series.now();
    if (this.isComplete) return planOf(now);
    if (!dryRun && !this.#hasCleared && isRotating(series) && (await hasUnfinishedWork(series)))
      return planOf(now, { steps: [this.#clearStep(series)] });

    const findings = await this.#survey.findings();
    const { database, exports, holds } = findings;
    const reached = [database, ...exports].flatMap(({ held }) => held);
    const attention: Attention[] = [];
    if (reached.length > 0 && !request.overrideHolds) {
      const error = this.#heldError(holds, reached);
      if (!dryRun) throw error;
      attention.push({ kind: 'paused', message: error.message });
    }
    if (reached.length > 0 && request.overrideHolds)
      this.#overridden.add(listHolds(holds.holds, reached));
    this.#unsearched = exports.flatMap(({ place, failure }) =>
      failure ? [[place.location, failure]] : [],
    );

    const matching = exports.filter(({ documents }) => documents > 0);
    if (dryRun) this.erased = { database: database.documents, exports: matching.map(toCount) };
    if (!request.yes) {
      const message = `Nothing has been erased from "${series.name}". Confirm with --yes.`;
      attention.push({ kind: 'paused', message });
    }
    const notes = await copiesOutOfReach(series, exports);
    const steps = [
      this.#deleteStep(findings),
      ...matching.map((one) => this.#rewriteStep(series as Series, one, findings)),
      this.#receiptStep(findings, notes),
    ];
    return planOf(now, { steps, attention, notes });
  }

  apply(step: EraseStep, lease: Lease): Promise<string | void> {
    return step.run(lease);
  }

  #clearStep(series: Series): EraseStep {
    return {
      action: 'recover',
      collection: series.name,
      reason: 'work was left unfinished',
      summary: `clean up after interrupted work in ${series.name}`,
      run: async (lease) => {
        await clearUnfinishedWork(series, lease).catch(this.#noteFailure('unfinished work'));
        this.#hasCleared = true;
      },
    };
  }

  #deleteStep({ database }: Findings): EraseStep {
    const { series, filter } = this;
    const { overrideHolds } = this.request;
    const reason = plural(database.documents, 'document');
    return {
      action: 'delete',
      collection: series.name,
      reason,
      summary: `delete ${reason} of ${series.name} from the database`,
      run: async () => {
        const { deletedCount } = await collectionOf(series)
          .deleteMany(filter, { overrideHolds })
          .catch(withoutValues);
        this.#hasDeleted = true;
        this.erased.database += deletedCount;
        if (deletedCount !== database.documents) return `${formatNumber(deletedCount)} by then`;
      },
    };
  }

  #rewriteStep(series: Series, one: SurveyedExport, { collation, holds }: Findings): EraseStep {
    const { name, place } = one;
    const matcher = new Matcher(series, this.filter, collation);
    const reason = plural(one.documents, 'document');
    let documents = 0;
    async function* withoutMatches(batches: Batches): Batches {
      for await (const block of matcher.inEach(batches)) {
        const matches = new Set(block.matches);
        documents += matches.size;
        yield block.documents.filter((document) => !matches.has(document));
      }
    }
    const unlessNewlyHeld = async ({ state }: Lease): Promise<undefined> => {
      const { periods } = holdsAgainstDeletes(series.calendar, state, await series.now());
      if (periods.every(({ key }) => holds.periods.some((known) => known.key === key))) return;
      // The runner then plans again, with the new hold.
      throw new RotateError(
        'LAYOUT_CHANGED',
        `The holds of "${series.name}" keep changing. Try again.`,
      );
    };
    return {
      action: 'rewrite',
      collection: name,
      reason,
      summary: `rewrite the export ${place.location} without ${reason}`,
      run: (lease) =>
        rewrite(series, lease, place, withoutMatches, unlessNewlyHeld).then(
          () => void this.erased.exports.push(toCount({ ...one, documents })),
          this.#noteFailure(place.location),
        ),
    };
  }

  #receiptStep({ database, exports, collation }: Findings, notes: string[]): EraseStep {
    const { series, filter, request } = this;
    const describe = (inDatabase: number, rewritten: { documents: number }[]): string => {
      const exported = rewritten.reduce((sum, { documents }) => sum + documents, 0);
      const cold = `, and ${formatNumber(exported)} in ${rewritten.length} of ${plural(exports.length, 'export')}`;
      return `${plural(inDatabase, 'document')} in the database${exports.length > 0 ? cold : ''}`;
    };
    const step: EraseStep = {
      action: 'erase',
      collection: series.name,
      reason: describe(
        database.documents,
        exports.filter(({ documents }) => documents > 0),
      ),
      run: async () => {
        await discardResults(series.db, filter, collation);
        this.isComplete = true;
        // The receipt says what was done, which may differ from the plan.
        step.reason = describe(this.erased.database, this.erased.exports);
        const remarks = [
          request.reason,
          ...[...this.#overridden].map((list) => `overrode the holds on ${list}`),
          this.failures.size > 0 && `INCOMPLETE: failed at ${listNames([...this.failures.keys()])}`,
          notes.length > 0 && 'the store may keep older copies',
        ];
        return remarks.filter(Boolean).join('; ');
      },
    };
    return step;
  }

  /** For `.catch()`: one bad export does not keep the others from being erased. */
  #noteFailure(location: string): (cause: unknown) => string {
    return (cause) => {
      this.#failed.push([location, exportFailure(cause)]);
      return 'failed';
    };
  }

  #heldError(holds: Holds, reached: string[]): RotateError {
    const outcome = this.#hasDeleted
      ? 'The hold was placed meanwhile, and the erase has stopped there'
      : 'Nothing was erased';
    return new RotateError(
      'HELD',
      `This erase matches held documents of "${this.series.name}": ${listHolds(holds.holds, reached)}. ${outcome}. Narrow the filter, release the hold, or pass --override-holds.`,
    );
  }
}

function toCount({ name, period, place, documents }: SurveyedExport): ErasedCounts['exports'][0] {
  return { name, period: period.key, location: place.location, documents };
}

function unerasedError(failures: Map<string, RotateError>): RotateError {
  const causes = [...failures].map(([where, { message }]) => `${withSubject(where, message)}.`);
  const fix = `Matching documents may remain there. Put good copies back, or export their archives again, and repeat the erase. If an export is gone for good, say so with "mongo-rotate prune --yes".`;
  return new RotateError('EXPORT', [...causes, fix].join(' '));
}

/** Never throws: a failure is part of the result. */
export async function eraseFrom(
  maintainer: SeriesMaintainer,
  filter: Document,
  { dryRun, ...request }: EraseRequest & { dryRun?: boolean },
): Promise<SeriesErasure> {
  const onlyCounts = dryRun || !request.yes;
  let erasure: Erasure | undefined;
  const report = await maintainer.pass({ dryRun: onlyCounts }, ({ series }) => [
    (erasure = new Erasure(series, filter, request)),
  ]);
  const { erased = { database: 0, exports: [] }, failures, isComplete } = erasure ?? {};
  if (report.error) return { ...report, erased };
  const error =
    !onlyCounts && !isComplete
      ? new RotateError('FAILED', 'The erase was stopped before its end. Run it again.')
      : failures!.size > 0 && unerasedError(failures!);
  return { ...report, erased, ...(error && { error: toFailure(error) }) };
}
