import { RotateError } from '../errors.js';
import { UNITS, type Unit } from './period.js';

export const DEFAULT_FORMATS: Record<Unit, string> = {
  day: '{name}-{yyyy}{MM}{dd}',
  week: '{name}-{yyyy}W{ww}',
  month: '{name}-{yyyy}{MM}',
  year: '{name}-{yyyy}',
};

const PLACEHOLDER = /\{(name|yyyy|MM|dd|ww)\}/g;

/** With a database's name, a part and "-expiring", this still fits in a namespace. */
const LONGEST_NAME = 160;

/** Stands for any digit in a mask. No collection name has it. */
const DIGIT = '\0';

function placeholders(format: string): string[] {
  return (format.match(PLACEHOLDER) ?? []).sort();
}

/** The unit whose periods a format tells apart, if it has just the placeholders of one. */
export function unitOfFormat(format: string): Unit | undefined {
  const used = String(placeholders(format));
  return UNITS.find((unit) => used === String(placeholders(DEFAULT_FORMATS[unit])));
}

export function isDefaultFormat(format: string): boolean {
  return Object.values(DEFAULT_FORMATS).includes(format);
}

export function escapeRegex(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** A valid format, for one series: it turns a period's key into a name, and back. */
export class NameFormat {
  readonly unit: Unit;
  /** Its names, with `DIGIT` for each digit of the period. */
  readonly mask: string;
  /** The source of a regular expression for its names, without anchors. */
  readonly pattern: string;
  readonly #exact: RegExp;
  readonly #fields: string[];

  constructor(
    readonly live: string,
    readonly text: string,
  ) {
    this.unit = unitOfFormat(text)!;
    this.mask = this.#fill((field) => DIGIT.repeat(field.length));
    this.pattern = escapeRegex(this.mask).replace(/\0+/g, ({ length }) => `\\d{${length}}`);
    this.#exact = new RegExp(`^${escapeRegex(this.mask).replaceAll(DIGIT, '(\\d)')}$`);
    this.#fields = [...text.matchAll(PLACEHOLDER)].flatMap(([, field]) =>
      field === 'name' ? [] : field!,
    );
  }

  nameOf(key: string): string {
    const [yyyy, MM, dd, ww] = [key.slice(0, 4), key.slice(4, 6), key.slice(6), key.slice(5)];
    const digits: Record<string, string> = { yyyy, MM, dd, ww };
    return this.#fill((field) => digits[field]!);
  }

  /** The key may be of no real period, as with a thirteenth month. */
  keyOf(name: string): string | undefined {
    const digits = this.#exact.exec(name)?.slice(1);
    if (!digits) return undefined;
    const { yyyy, MM, dd, ww } = Object.fromEntries(
      this.#fields.map((field) => [field, digits.splice(0, field.length).join('')]),
    );
    return [yyyy, MM, dd, ww && `W${ww}`].join('');
  }

  #fill(digits: (field: string) => string): string {
    return this.text.replace(PLACEHOLDER, (_, field: string) =>
      field === 'name' ? this.live : digits(field),
    );
  }
}

/** Whether some name fits both masks, also as a later part of one. A plain name is its own mask. */
export function masksOverlap(a: string, b: string): boolean {
  const [short, long] = a.length <= b.length ? [a, b] : [b, a];
  const isAlike = (one: string, other: string): boolean =>
    one === other || (/^[\d\0]{2}$/.test(one + other) && (one + other).includes(DIGIT));
  return (
    /^(-p[\d\0]+)?$/.test(long.slice(short.length)) &&
    short.split('').every((character, position) => isAlike(character, long[position]!))
  );
}

const EXAMPLES: Record<Unit, string> = {
  day: '{name}_{yyyy}_{MM}_{dd}',
  week: '{name}_{yyyy}_w{ww}',
  month: '{name}_{yyyy}_{MM}',
  year: '{name}_{yyyy}',
};

function faultOf(live: string, format: string, period?: Unit): string | undefined {
  const unknown = /\{[^{}]*\}|[{}]/.exec(format.replace(PLACEHOLDER, ' '));
  if (unknown) return `has "${unknown[0]}", which is none of {name}, {yyyy}, {MM}, {dd} and {ww}`;
  const used = placeholders(format);
  const repeated = used.find((one, position) => one === used[position + 1]);
  if (repeated) return `is ambiguous, as it has ${repeated} twice`;
  if (!used.includes('{name}')) return "lacks {name}, so its collections could be any series'";
  if (!used.includes('{yyyy}')) return 'is ambiguous, as without {yyyy} its names recur every year';
  const unit = unitOfFormat(format);
  if (!unit) {
    return used.includes('{ww}')
      ? 'is ambiguous, as it mixes {ww} with {MM} or {dd}'
      : 'is ambiguous, as with {dd} and no {MM} its names recur every month';
  }
  if (period && unit !== period) return `names ${unit}s, but the period is ${period}`;
  if (/[$\p{Cc}]/u.test(format)) return 'has $ or a control character';
  const { mask } = new NameFormat(live, format);
  if (Buffer.byteLength(mask) > LONGEST_NAME) return `makes names of over ${LONGEST_NAME} bytes`;
  if (/^(system\.|mongo_rotate\.|\.)|(-expiring|\.next|\.)$/.test(mask))
    return 'makes reserved names: none may begin with "system.", "mongo_rotate." or ".", or end with "-expiring", ".next" or "."';
  return undefined;
}

/** Throws unless the format gives each period a name of its own. Without `period`, any unit will do. */
export function checkNameFormat(live: string, format: unknown, period?: Unit): void {
  const isText = typeof format === 'string';
  const fault = isText ? faultOf(live, format, period) : 'is not a string';
  if (!fault) return;
  const unit = isText ? unitOfFormat(format) : undefined;
  const other = unit && period && unit !== period ? `, or set period: ${unit}` : '';
  throw new RotateError(
    'CONFIG',
    `nameFormat ${isText ? `'${format}' ` : ''}of "${live}" ${fault}. Write it like '${EXAMPLES[period ?? unit ?? 'month']}'${other}.`,
  );
}
