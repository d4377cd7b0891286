import type { RotateConfig } from '../../config/schema.js';
import { RotateError } from '../../errors.js';
import { readExportRecords } from '../../export/records.js';
import { record, type RecordStep, type Request } from '../../maintain/job.js';
import {
  checkNameFormat,
  DEFAULT_FORMATS,
  isDefaultFormat,
  masksOverlap,
} from '../../model/name-format.js';
import { Naming, type NameFormats } from '../../model/naming.js';
import { Calendar } from '../../model/period.js';
import { changeLayout } from '../../series/change-layout.js';
import type { Lease } from '../../series/leases.js';
import { listMembers } from '../../series/members.js';
import type { Series, SeriesId } from '../../series/series.js';
import { IS_RECORDED, states, type Settings } from '../../series/state.js';
import { windowStart } from './retention.js';

/*
 * A change of the name format renames nothing. The record keeps the earlier formats, and their
 * archives and exports stay in the series.
 */

/** The format that new archives were to get, spelled out. */
function recordedNameFormat({ nameFormat, period = 'month' }: Settings): string {
  return nameFormat ?? DEFAULT_FORMATS[period];
}

function recordedNaming(name: string, settings: Settings): Naming {
  const { period = 'month', earlierPeriods } = settings;
  return new Naming(name, new Calendar(period, 'UTC', earlierPeriods), settings);
}

function ownFormat({ nameFormat }: RotateConfig): string | undefined {
  return nameFormat && !isDefaultFormat(nameFormat) ? nameFormat : undefined;
}

function hasOtherFormat(config: RotateConfig, recorded?: Settings): boolean {
  return (
    Boolean(recorded?.period ?? recorded?.nameFormat) && recorded!.nameFormat !== ownFormat(config)
  );
}

/** The other series that have been served in the database. */
export async function otherSeries({
  db,
  name,
}: SeriesId): Promise<{ naming: Naming; rotates: boolean; view?: string }[]> {
  const filter = { _id: { $ne: name }, ...IS_RECORDED };
  const found = await states(db)
    .find(filter, { projection: { settings: 1, view: 1 } })
    .toArray();
  return found.map(({ _id, settings, view }) => ({
    naming: recordedNaming(_id, settings!),
    rotates: Boolean(settings!.period),
    view,
  }));
}

/** A default format that nothing has been named by yet may be replaced freely. */
export async function needsConfirmation(series: Series, recorded?: Settings): Promise<boolean> {
  if (recorded?.nameFormat) return true;
  if (!recorded?.period) return false;
  const { archives } = await listMembers({
    ...series,
    naming: recordedNaming(series.name, recorded),
  });
  return archives.length > 0 || (await readExportRecords(series)).length > 0;
}

/** The configuration's own series are compared as it is read. Another process may serve more. */
async function refuseCollisions(series: Series, naming: Naming): Promise<void> {
  const own = [series.name, series.config.view];
  const rival = (await otherSeries(series)).find(
    (other) =>
      !(naming.isDefault && other.naming.isDefault) &&
      ([other.naming.live, other.view].some((name) => name && naming.parse(name)) ||
        (other.rotates &&
          (naming.overlaps(other.naming) || own.some((name) => name && other.naming.parse(name))))),
  );
  if (!rival) return;
  throw new RotateError(
    'CONFIG',
    `"${series.name}", with nameFormat '${naming.formats[0]!.text}', could take a collection of the series "${rival.naming.live}" for its own, or lose one to it. Choose another name or nameFormat.`,
  );
}

function ambiguousEarlier({ formats: [current, ...earlier] }: Naming): string | undefined {
  return earlier.find(({ mask }) => masksOverlap(mask, current!.mask))?.text;
}

async function changedNaming(
  series: Series,
  recorded: Settings,
  { changeCalendar }: Request,
): Promise<Naming> {
  const { name, config, calendar } = series;
  const nameFormat = ownFormat(config);
  const [last, next] = [recordedNameFormat(recorded), nameFormat ?? DEFAULT_FORMATS[config.period]];
  const isInUse = await needsConfirmation(series, recorded);
  if (isInUse && !changeCalendar) {
    throw new RotateError(
      'CONFIG',
      `"${name}" has nameFormat '${last}', but the configuration says '${next}'. Correct it, or change on purpose with "mongo-rotate rotate --change-calendar": existing archives and exports then keep their names, and stay in the series.`,
    );
  }
  const before = recorded.earlierNameFormats ?? [];
  const earlierNameFormats = [...new Set([last, ...before])].filter((text) => text !== next);
  const naming = new Naming(name, calendar, { nameFormat, earlierNameFormats });
  const mayForget = !isInUse && before.length === 0 && ambiguousEarlier(naming);
  return mayForget ? new Naming(name, calendar, { nameFormat }) : naming;
}

/** Refuses a format that does not fit, that differs from the record, or that is like another series'. */
export async function namingFor(
  series: Series,
  recorded: Settings | undefined,
  request: Request,
): Promise<Naming> {
  const { name, config, calendar } = series;
  if (config.nameFormat) checkNameFormat(name, config.nameFormat, config.period);
  const { earlierNameFormats } = recorded ?? {};
  const hasChanged = hasOtherFormat(config, recorded);
  const naming = hasChanged
    ? await changedNaming(series, recorded!, request)
    : new Naming(name, calendar, { nameFormat: ownFormat(config), earlierNameFormats });
  if (!hasChanged && recorded?.period === config.period) return naming;
  const clash = ambiguousEarlier(naming);
  if (clash) {
    throw new RotateError(
      'CONFIG',
      `nameFormat '${naming.formats[0]!.text}' of "${name}" is ambiguous: its names could be taken for those of the earlier '${clash}'. Write one that differs from that in a separator or a letter.`,
    );
  }
  await refuseCollisions(series, naming);
  return naming;
}

/** Whether a new format brings in archives that the retention in force would drop at once. */
export async function adoptsExpired(series: Series, recorded?: Settings): Promise<boolean> {
  const { name, config } = series;
  if (!recorded?.retention || !config.retention || !hasOtherFormat(config, recorded)) return false;
  const known = recordedNaming(name, recorded);
  const start = config.retention.maxSize ? Infinity : windowStart(series, await series.now())!;
  const { archives } = await listMembers(series);
  return archives.some((archive) => !known.parse(archive.name) && archive.period.end <= start);
}

/** A pass that began before the format was changed must not put the old record back. */
export function refuseOvertaken(name: string, accepted: NameFormats, recorded?: Settings): void {
  const isKnown = (text: string): boolean =>
    isDefaultFormat(text)
      ? !accepted.nameFormat || Boolean(accepted.earlierNameFormats?.some(isDefaultFormat))
      : [accepted.nameFormat, ...(accepted.earlierNameFormats ?? [])].includes(text);
  const isSet = recorded?.nameFormat ?? recorded?.earlierNameFormats;
  if (!isSet || isKnown(recordedNameFormat(recorded!))) return;
  throw new RotateError(
    'CONFIG',
    `The nameFormat of "${name}" has just been changed to '${recordedNameFormat(recorded!)}'. Give every process the same one, and run it again.`,
  );
}

/** Another format may add collections to the series, so readers and writers must hear of it. */
export function recordWithNotice(series: Series, step: RecordStep, lease: Lease): Promise<void> {
  const settings = step.set?.settings;
  return settings && settings.nameFormat !== lease.state.settings?.nameFormat
    ? changeLayout(series, 'publish', () => record(step, lease))
    : record(step, lease);
}
