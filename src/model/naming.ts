import {
  DEFAULT_FORMATS,
  escapeRegex,
  isDefaultFormat,
  masksOverlap,
  NameFormat,
} from './name-format.js';
import { Calendar, unitOfKey, type Period } from './period.js';

export type MemberName =
  | { role: 'live' }
  | { role: 'unfiled'; part: number }
  | { role: 'archive'; period: Period; part: number; expiring: boolean };

/** What a collection other than the live one is for. */
export type Destination = Pick<Period, 'key'> | 'unfiled';

/** A series' name formats, as the state records them. */
export interface NameFormats {
  /** Absent for the default. */
  nameFormat?: string;
  /** Those that the series had before. Their archives still belong to it. */
  earlierNameFormats?: string[];
}

const EXPIRING = '-expiring';
const PART = /-p([2-9]|[1-9]\d{1,8})$/;
const DEFAULT_SUFFIX = /-(unfiled|\d{4}[\dW]{0,4})(-p\d+)?(-expiring)?$/;

/** Builds and parses the names of a series' collections. */
export class Naming {
  /** The one for new archives comes first. */
  readonly formats: NameFormat[];
  readonly #unfiled: string;

  constructor(
    readonly live: string,
    private readonly calendar = new Calendar('month', 'UTC').withAllUnits(),
    readonly recorded: NameFormats = {},
  ) {
    const { nameFormat = DEFAULT_FORMATS[calendar.unit], earlierNameFormats = [] } = recorded;
    const stated = [nameFormat, ...earlierNameFormats];
    // The default follows the period, so it stands for that of each unit that the series has had.
    const units = stated.some(isDefaultFormat) ? [calendar.unit, ...calendar.earlierUnits] : [];
    const texts = new Set([...stated, ...units.map((unit) => DEFAULT_FORMATS[unit])]);
    this.formats = [...texts].map((text) => new NameFormat(live, text));
    this.#unfiled = `${live}-unfiled`;
  }

  /** The series that a collection would belong to under the default format. */
  static seriesOf(name: string): string {
    return name.replace(DEFAULT_SUFFIX, '');
  }

  /** A filter for listCollections that matches every member, and some other names. */
  get filter(): { name: { $regex: string } } {
    const live = `${escapeRegex(this.live)}(-unfiled|$)`;
    const archives = this.formats.map(({ pattern }) => pattern);
    return { name: { $regex: `^(${[live, ...archives].join('|')})` } };
  }

  /** Whether it has only ever had the default format. */
  get isDefault(): boolean {
    return this.formats.every(({ text }) => isDefaultFormat(text));
  }

  parse(name: string): MemberName | undefined {
    return name === this.live ? { role: 'live' } : this.#read(name)?.member;
  }

  /** The period of a name that an archive or its export may have for good. */
  periodOf(name: string): Period | undefined {
    const parsed = this.parse(name);
    return parsed?.role === 'archive' && !parsed.expiring ? parsed.period : undefined;
  }

  /** The format that an archive's name is in. */
  formatOf(name: string): NameFormat | undefined {
    return this.#read(name)?.format;
  }

  /** The same names, but for periods of every unit. */
  withAllUnits(): Naming {
    return new Naming(this.live, this.calendar.withAllUnits(), this.recorded);
  }

  /** Without `format`, an archive gets the latest one of its unit. */
  part(destination: Destination, part = 1, format?: NameFormat): string {
    const suffix = part > 1 ? `-p${part}` : '';
    if (destination === 'unfiled') return this.#unfiled + suffix;
    const unit = unitOfKey(destination.key);
    format ??=
      this.formats.find((one) => one.unit === unit) ??
      new NameFormat(this.live, DEFAULT_FORMATS[unit]);
    return format.nameOf(destination.key) + suffix;
  }

  /** An archive's name while it is being dropped, or before. */
  expiring(name: string, isExpiring = true): string {
    const bare = name.endsWith(EXPIRING) ? name.slice(0, -EXPIRING.length) : name;
    return isExpiring ? bare + EXPIRING : bare;
  }

  /** The first part that is neither in use nor expiring, in any of the formats. */
  freePart(destination: Destination, taken: ReadonlySet<string>): string {
    const unit = destination !== 'unfiled' && unitOfKey(destination.key);
    const formats = [undefined, ...this.formats.filter((one) => one.unit === unit)];
    for (let part = 1; ; part++) {
      const names = formats.map((format) => this.part(destination, part, format));
      if (!names.some((name) => taken.has(name) || taken.has(this.expiring(name))))
        return names[0]!;
    }
  }

  /** Whether a collection could be named like a closed one of both series. */
  overlaps(other: Naming): boolean {
    return this.#masks.some((own) => other.#masks.some((mask) => masksOverlap(own, mask)));
  }

  get #masks(): string[] {
    return [this.#unfiled, ...this.formats.map(({ mask }) => mask)];
  }

  #read(name: string): { member: MemberName; format?: NameFormat } | undefined {
    const bare = this.expiring(name, false);
    const expiring = bare !== name;
    const suffix = PART.exec(bare);
    // A format may itself end like a part, so the whole name is tried too.
    const readings: [string, number][] = [[bare, 1]];
    if (suffix) readings.push([bare.slice(0, suffix.index), Number(suffix[1])]);
    for (const [stem, part] of readings) {
      if (stem === this.#unfiled && !expiring) return { member: { role: 'unfiled', part } };
      for (const format of this.formats) {
        const key = format.keyOf(stem);
        const period = key && this.calendar.parse(key);
        if (period) return { member: { role: 'archive', period, part, expiring }, format };
      }
    }
    return undefined;
  }
}
