import type { Calendar, Period } from './period.js';

export type MemberName =
  | { role: 'live' }
  | { role: 'unfiled'; part: number }
  | { role: 'archive'; period: Period; part: number; expiring: boolean };

export const UNFILED = 'unfiled';
export const EXPIRING = '-expiring';

const SUFFIX = /^(unfiled|[\dW]{4,8})(?:-p([2-9]|[1-9]\d{1,8}))?(-expiring)?$/;

export function parseName(
  series: string,
  name: string,
  calendar: Calendar,
): MemberName | undefined {
  if (name === series) return { role: 'live' };
  if (!name.startsWith(`${series}-`)) return undefined;
  const [, key, part = '1', expiring] = SUFFIX.exec(name.slice(series.length + 1)) ?? [];
  if (key === UNFILED) return expiring ? undefined : { role: 'unfiled', part: Number(part) };
  const period = key ? calendar.parse(key) : undefined;
  return period && { role: 'archive', period, part: Number(part), expiring: Boolean(expiring) };
}

export function partName(series: string, key: string, part: number): string {
  return `${series}-${key}${part > 1 ? `-p${part}` : ''}`;
}

/** The first part of `key` that is neither in use nor expiring. */
export function freeName(series: string, key: string, taken: ReadonlySet<string>): string {
  for (let part = 1; ; part++) {
    const name = partName(series, key, part);
    if (!taken.has(name) && !taken.has(name + EXPIRING)) return name;
  }
}

export function withoutExpiring(name: string): string {
  return name.endsWith(EXPIRING) ? name.slice(0, -EXPIRING.length) : name;
}
