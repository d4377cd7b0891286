import type { RotateConfig } from '../../config/schema.js';
import { recordSettings, type RecordStep, type Request } from '../../maintain/job.js';
import type { SeriesState, Settings } from '../../series/state.js';
import { plural } from '../../text.js';
import { calendarDiffers } from './accept.js';
import { describeRetention, describeStore, policyToRecord } from './confirmed-policy.js';
import { keepToRecord } from './keep-periods.js';
import { refuseOvertaken } from './name-formats.js';
import { adoptionOf } from './plan/adoption.js';

function describePolicy({ retention, retentionOff, exportTo, keptExports }: Settings): string {
  const kept = retention && !retentionOff ? describeRetention(retention) : 'everything';
  const limit = exportTo?.keepPeriods
    ? ` for ${plural(exportTo.keepPeriods, keptExports!.period)}`
    : '';
  return `keep ${kept}${exportTo ? `, and export to ${describeStore(exportTo)}${limit}` : ''}`;
}

/** The step that stores the accepted settings, with as much of the policy as is confirmed. */
export function recordRotation(
  config: RotateConfig,
  accepted: Settings,
  state: SeriesState,
  request: Request = {},
): RecordStep[] {
  const recorded = state.settings;
  refuseOvertaken(config.name, accepted, recorded);
  const policy = policyToRecord(config, recorded, request);
  const keptExports = keepToRecord(
    config,
    accepted.keptExports ?? recorded?.keptExports,
    request.yes,
  );
  // A command without the file goes by the record, and must not be able to confirm a shorter one.
  const keepPeriods =
    policy.exportTo?.keepPeriods &&
    keptExports &&
    keptExports.periods >= (policy.retention?.periods ?? 0)
      ? keptExports.periods
      : undefined;
  const exportTo = policy.exportTo && { ...policy.exportTo, keepPeriods };
  const settings = { ...accepted, ...policy, exportTo, keptExports };
  const isChange = recorded && describePolicy(recorded) !== describePolicy(settings);
  return recordSettings(state, settings).map((step) => ({
    ...step,
    set: { ...step.set, ...(!recorded?.period && { adoption: adoptionOf(state) }) },
    // A period of the old calendar means nothing in the new one.
    unset: calendarDiffers(config, recorded) ? ['live', 'retainedIn'] : [],
    change: isChange ? describePolicy(settings) : undefined,
  }));
}
