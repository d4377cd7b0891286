import { escapeRegex } from './name-format.js';

const PERIOD_KEY = '\\d{4}[\\dW]{0,4}';

export function isSystemDatabase(name: string): boolean {
  return ['admin', 'config', 'local'].includes(name.toLowerCase());
}

/** `*` stands for any text. Taking each part at its first place needs no backtracking. */
function matches(pattern: string, name: string): boolean {
  const [first = '', ...parts] = pattern.split('*');
  const last = parts.pop();
  if (last === undefined) return name === first;
  let from = first.length;
  for (const part of parts) {
    const at = name.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && from <= name.length - last.length;
}

/** The value of `exportTo.database`, in which {db} is the source database and {period} a period's key. */
export class DatabaseTemplate {
  constructor(private readonly text: string) {}

  get isPerDatabase(): boolean {
    return this.text.includes('{db}');
  }

  get isPerPeriod(): boolean {
    return this.text.includes('{period}');
  }

  nameFor(db: string, period: string): string {
    return this.text.replace(/\{(db|period)\}/g, (field) => (field === '{db}' ? db : period));
  }

  /** A regular expression for all the names that one database's exports may have. It captures the period. */
  patternFor(db: string): string {
    const AGAIN = '(?:\\1)';
    return `^${this.nameFor(escapeRegex(db), AGAIN).replace(AGAIN, `(${PERIOD_KEY})`)}$`;
  }

  /** The database whose exports would be in `name`. */
  sourceOf(name: string): string | undefined {
    const source = new RegExp(`^${this.nameFor('(.+)', PERIOD_KEY)}$`).exec(name)?.[1];
    return source !== undefined && new RegExp(this.patternFor(source)).test(name)
      ? source
      : undefined;
  }
}

/** Those of `names` that match, but for MongoDB's own and those that hold another match's exports. */
export function matchingDatabases(
  names: string[],
  patterns: string[],
  exportsTo: DatabaseTemplate[] = [],
): string[] {
  const matching = new Set<string | undefined>(
    names.filter((name) => !isSystemDatabase(name) && patterns.some((one) => matches(one, name))),
  );
  return names.filter(
    (name) => matching.has(name) && !exportsTo.some((one) => matching.has(one.sourceOf(name))),
  );
}
