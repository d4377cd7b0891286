import type { RotateError } from '../errors.js';
import { hasCode, toRotateError } from '../mongo/errors.js';
import { appendHistory } from '../series/history.js';
import { withLease, type Lease } from '../series/leases.js';
import type { AnySeries } from '../series/series.js';
import { backUpState, repairState } from '../series/state-backup.js';
import { states } from '../series/state.js';
import { enrol } from '../series/tenant.js';
import {
  identityOf,
  withStages,
  type Job,
  type Plan,
  type RecordStep,
  type Request,
  type Step,
} from './job.js';
import type { Logger } from './logger.js';
import { describeStep, reportStep, type StepReport } from './report.js';

export interface JobResult {
  done: StepReport[];
  /** The last plan that was made: what is left. */
  plan?: Plan;
  notes: string[];
  error?: RotateError;
}

/** More than any job needs. It ends a job whose steps keep being overtaken by other processes. */
const MOST_ROUNDS = 8;

/** Plans and applies, again and again, until the job has nothing new to do. */
export async function runJob(
  series: AnySeries,
  job: Job,
  request: Request,
  logger?: Logger,
): Promise<JobResult> {
  const result: JobResult = { done: [], notes: [] };
  const tried = new Set<string>();
  const postponed: string[] = [];

  async function newSteps(): Promise<Step[]> {
    result.plan = await job.plan(request);
    if (job.manual) result.notes = [...new Set([...result.notes, ...result.plan.notes])];
    else result.notes = result.plan.notes;
    return result.plan.steps.filter(
      (step) => !step.isForecast && (step.action === 'record' || !tried.has(identityOf(step))),
    );
  }

  async function apply(step: Step, lease: Lease): Promise<void> {
    const { action, collection } = step;
    const report = reportStep(step, (await job.apply(step, lease, request)) ?? undefined);
    result.done.push(report);
    if (action !== 'record') return log(report);
    const { set, change } = step as RecordStep;
    if (change) await log({ action: 'policy', collection, reason: change });
    else if (set?.settings) await backUpState(series);
  }

  async function log(report: StepReport): Promise<void> {
    const { action, collection } = report;
    const detail = describeStep(report);
    logger?.info(detail, { series: series.name, action, collection });
    const at = new Date(await series.now());
    await appendHistory(series, { at, action, detail });
  }

  async function applyAll(lease: Lease): Promise<void> {
    const loss = await repairState(series);
    if (loss) await log({ action: 'pause', collection: series.name, reason: loss });
    let steps = await newSteps();
    for (let round = 0; round < MOST_ROUNDS && steps.length > 0; round++) {
      for (const step of steps) {
        tried.add(identityOf(step));
        try {
          for (const stage of withStages(step)) {
            if (series.signal?.aborted) return;
            // This throws if the lease ran out while the process was stalled.
            await lease.renew();
            await apply(stage, lease);
          }
        } catch (cause) {
          if (step.canWait && hasCode(cause, 'IndexBuildInProgress')) {
            postponed.push(
              `${step.collection} is being indexed, so a later pass will ${step.action} it.`,
            );
            continue;
          }
          const error = toRotateError(cause);
          // Whatever the step was planned on has changed, so plan again.
          if (error.code === 'LAYOUT_CHANGED' && round < MOST_ROUNDS - 1) {
            tried.delete(identityOf(step));
            break;
          }
          if (error.retryable || !job.independentSteps) throw error;
          result.error ??= error;
        }
      }
      steps = await newSteps();
    }
  }

  try {
    // Most passes have nothing to do, and find that out without taking the lease.
    if ((await newSteps()).length > 0) {
      if (series.isTenant) await enrol(series);
      await withLease(series, job.name, applyAll);
    }
  } catch (cause) {
    result.error ??= toRotateError(cause);
  }
  result.notes.push(...postponed);
  if (series.signal?.aborted) return { ...result, error: undefined };
  if (!job.manual) await noteFailure(series, job.name, result.error);
  return result;
}

/** Leaves the error where `status` finds it. */
async function noteFailure(
  { db, name }: AnySeries,
  job: string,
  error?: RotateError,
): Promise<void> {
  if (error?.code === 'UNAVAILABLE') return;
  const field = `failures.${job}`;
  await states(db)
    .updateOne(
      { _id: name, [field]: error ? { $ne: error.message } : { $exists: true } },
      error ? { $set: { [field]: error.message } } : { $unset: { [field]: true } },
      { writeConcern: { w: 1 } },
    )
    // The pass's own result matters more than this note of it.
    .catch(() => {});
}
