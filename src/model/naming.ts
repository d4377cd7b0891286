import { Calendar, type Period } from './period.js';

export type MemberName =
  | { role: 'live' }
  | { role: 'unfiled'; part: number }
  | { role: 'archive'; period: Period; part: number; expiring: boolean };

/** What a collection other than the live one is for. */
export type Destination = Pick<Period, 'key'> | 'unfiled';

const EXPIRING = '-expiring';
const SUFFIX = /-(unfiled|\d{4}[\dW]{0,4})(?:-p([2-9]|[1-9]\d{1,8}))?(-expiring)?$/;

/** Builds and parses the names of a series' collections. */
export class Naming {
  constructor(
    readonly live: string,
    private readonly calendar = new Calendar('month', 'UTC').withAllUnits(),
  ) {}

  /** The series that a collection would belong to, going by its name alone. */
  static seriesOf(name: string): string {
    return name.replace(SUFFIX, '');
  }

  /** A filter for listCollections that matches every member, and some other names. */
  get filter(): { name: { $regex: string } } {
    const literal = this.live.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    return { name: { $regex: `^${literal}(-\\d{4}|-unfiled|$)` } };
  }

  parse(name: string): MemberName | undefined {
    if (name === this.live) return { role: 'live' };
    const [suffix, key, part = '1', expiring] = SUFFIX.exec(name) ?? [];
    if (name !== this.live + suffix) return undefined;
    if (key === 'unfiled') return expiring ? undefined : { role: key, part: Number(part) };
    const period = key ? this.calendar.parse(key) : undefined;
    return period && { role: 'archive', period, part: Number(part), expiring: Boolean(expiring) };
  }

  /** The period of a name that an archive or its export may have for good. */
  periodOf(name: string): Period | undefined {
    const parsed = this.parse(name);
    return parsed?.role === 'archive' && !parsed.expiring ? parsed.period : undefined;
  }

  /** The same names, but for periods of every unit. */
  withAllUnits(): Naming {
    return new Naming(this.live, this.calendar.withAllUnits());
  }

  part(destination: Destination, part = 1): string {
    const key = destination === 'unfiled' ? destination : destination.key;
    return `${this.live}-${key}${part > 1 ? `-p${part}` : ''}`;
  }

  /** An archive's name while it is being dropped, or before. */
  expiring(name: string, isExpiring = true): string {
    const bare = name.endsWith(EXPIRING) ? name.slice(0, -EXPIRING.length) : name;
    return isExpiring ? bare + EXPIRING : bare;
  }

  /** The first part that is neither in use nor expiring. */
  freePart(destination: Destination, taken: ReadonlySet<string>): string {
    for (let part = 1; ; part++) {
      const name = this.part(destination, part);
      if (!taken.has(name) && !taken.has(this.expiring(name))) return name;
    }
  }
}
