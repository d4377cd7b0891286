import type { Document } from 'mongodb';
import type * as z from 'zod';
import { isPlainObject } from '../documents.js';
import { RotateError } from '../errors.js';
import { formatNumber, printable } from '../text.js';
import { GIVEN_BY, type WithSources } from './given-by.js';
import { ANY, keysOf, type Key } from './keys.js';
import { nearestName, plainName } from './nearest.js';

type Issue = z.core.$ZodIssue;

/** Takes the place of zod's own wording, where the schema gives none. */
const UNWORDED = '\0';
export const PARSE_OPTIONS = { error: () => UNWORDED, reportInput: true };
const MOST_SHOWN = 10;

/** A valid value for each key whose type alone does not say what to write. */
export const EXAMPLES: Record<string, string> = {
  collections: '{ events: { retention: { periods: 12 } } }',
  http: '{ port: 9464 }',
  host: '127.0.0.1',
  timezone: 'Europe/Paris',
  timeField: 'time',
  indexes: '[{ key: { host: 1, time: 1 } }]',
  key: '{ host: 1, time: 1 }',
  name: 'by_host',
  partialFilterExpression: '{ status: { $gte: 500 } }',
  collation: '{ locale: en, strength: 2 }',
  wildcardProjection: '{ meta: 1 }',
  weights: '{ title: 10 }',
  default_language: 'english',
  language_override: 'lang',
  options: '{ validationAction: warn }',
  validator: '{ host: { $type: string } }',
  storageEngine: '{ wiredTiger: { configString: block_compressor=zlib } }',
  indexOptionDefaults:
    '{ storageEngine: { wiredTiger: { configString: prefix_compression=false } } }',
  clusteredIndex: '{ key: { _id: 1 }, unique: true }',
  changeStreamPreAndPostImages: '{ enabled: true }',
  shardKey: '{ _id: hashed }',
  retention: '{ periods: 12 }',
  exportTo: '{ directory: /archive }',
  directory: '/archive',
  database: "'logs-{period}'",
  sourceDatabase: 'logs',
  bucket: 'archive',
  prefix: 'prod/',
  region: 'eu-west-1',
  view: 'events-all',
  by: 'clientId',
  keep: '100',
};

const KINDS: Record<string, string> = {
  int: 'a whole number',
  number: 'a number',
  string: 'a text',
  boolean: 'true or false',
  array: 'a list',
};

/** These are read before the schema sees the file. */
const CONNECTION_KEYS: Key[] = ['uri', 'db'].map((name) => ({ name, parent: [] }));

function either(words: unknown[]): string {
  return [words.slice(0, -1).join(', '), String(words.at(-1))].filter(Boolean).join(' or ');
}

function isMissing(issue: Issue): boolean {
  return issue.input === undefined && issue.code !== 'invalid_key';
}

/** Where the keys that are there fit only one choice of a union, its issues say more than the union's. */
function closest(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union' || !isPlainObject(issue.input)) return [issue];
  const within = (inner: Issue): Issue => ({ ...inner, path: [...issue.path, ...inner.path] });
  const isOfKind = (inner: Issue): boolean =>
    inner.path.length === 0
      ? inner.code === 'unrecognized_keys'
      : inner.path.length > 1 || !isMissing(inner);
  const [only, another] = issue.errors.filter((issues) => issues.every(isOfKind));
  if (only && !another) return only.map(within).flatMap(closest);
  const unknownTo = (issues: Issue[], key: string): boolean =>
    issues.some((inner) => inner.code === 'unrecognized_keys' && inner.keys.includes(key));
  const keys = Object.keys(issue.input).filter(
    (key) => issue.errors.length > 0 && issue.errors.every((issues) => unknownTo(issues, key)),
  );
  return [within({ code: 'unrecognized_keys', keys, path: [], message: UNWORDED }), issue];
}

/** What the value must be, in words. */
function wanted(issue: Issue): string {
  switch (issue.code) {
    case 'invalid_value':
      return either(issue.values);
    case 'too_small':
      if (issue.origin === 'string') return 'a text that is not empty';
      return `${issue.inclusive ? 'at least' : 'more than'} ${formatNumber(Number(issue.minimum))}`;
    case 'too_big':
      return `at most ${formatNumber(Number(issue.maximum))}`;
    case 'invalid_type':
      return KINDS[issue.expected] ?? 'a mapping';
    default:
      return 'a value';
  }
}

/** Words the faults of one configuration. It quotes no value but a number, as any text could be a secret. */
class Explainer {
  readonly #keys: Key[];

  constructor(
    type: z.ZodType,
    private readonly input: unknown,
  ) {
    const keys = keysOf(type);
    this.#keys = keys.some(({ name }) => name === 'collections')
      ? [...CONNECTION_KEYS, ...keys]
      : keys;
  }

  explain(issue: Issue): string[] {
    const path = issue.path.map(String);
    const sources = (this.input as WithSources | undefined)?.[GIVEN_BY];
    const flag = sources?.get(path.join('.').replace(/^databases\.\d+$/, 'databases'));
    const where = flag ?? path.join('.');
    const faults = this.#isTakenForCollection(path)
      ? [
          `"${path[1]}" is a setting, and stands where a collection's name does: indent it under one, as in collections: ${EXAMPLES.collections}`,
        ]
      : issue.code === 'unrecognized_keys'
        ? issue.keys.slice(0, MOST_SHOWN).map((key) => this.#unknownKey(key, path))
        : [this.#badValue(issue, path, flag !== undefined)];
    return faults.map((fault) => (where ? `${where}: ${fault}` : fault));
  }

  #valueAt(path: string[]): unknown {
    return path.reduce((value, step) => (value as Document | undefined)?.[step], this.input);
  }

  #isTakenForCollection([top, name, key]: string[]): boolean {
    if (
      top !== 'collections' ||
      !this.#keys.some((one) => one.name === name && one.parent.length === 2)
    )
      return false;
    // A collection may well be called "options", so this is said only if it has none of a series' keys.
    const value = this.#valueAt([top, name!]);
    const own = this.#keys.filter(({ parent }) => parent.length === 2);
    return key === undefined && !(isPlainObject(value) && own.some((one) => one.name in value));
  }

  #badValue(issue: Issue, path: string[], isFlag: boolean): string {
    if (issue.code === 'invalid_key') return issue.issues[0]!.message;
    const { input, message } = issue;
    const isWorded = message !== UNWORDED;
    let advice = isWorded ? message : `write ${wanted(issue)}`;
    if (isFlag) return advice;

    const isOfWrongType = issue.code === 'invalid_type' || issue.code === 'invalid_union';
    const example = (isOfWrongType || !isWorded) && this.#example(path, input);
    if (example && !/\blike\b/.test(advice)) advice += `, like ${example}`;
    if (isMissing(issue) && path.length > 0) return `it is missing; ${advice}`;
    if (issue.code !== 'invalid_type') return advice;
    if (issue.expected === 'string' && /^(number|boolean)$/.test(typeof input) && !isWorded)
      return `${advice}; a number needs quotes`;
    const isQuoted = typeof input === 'string' && /^(-?\d+|true|false)$/.test(input.trim());
    return isQuoted && /^(number|boolean)$/.test(issue.expected)
      ? `${advice}, without quotes`
      : advice;
  }

  #example(path: string[], input: unknown): string | undefined {
    const name = path.at(-1);
    if (name === undefined) return `{ collections: ${EXAMPLES.collections} }`;
    if (path.length === 2 && path[0] === 'collections')
      return `${name}: { retention: ${EXAMPLES.retention} }`;
    const key = /^\d+$/.test(name) ? path.at(-2)! : name;
    const example = Object.hasOwn(EXAMPLES, key) ? EXAMPLES[key] : undefined;
    // `retention: 6` most likely means six periods.
    const isCount = Number.isInteger(input) && (input as number) > 0;
    return (
      example &&
      `${key}: ${isCount ? example.replace(/(?<=(?:periods|port): )\d+/, String(input)) : example}`
    );
  }

  #unknownKey(key: string, path: string[]): string {
    // In { periods:12 }, YAML reads all of it as a key. What follows the colon could be a secret.
    const [name = '', rest] = key.split(/[:=]/, 2);
    const unknown = `unknown key "${name.slice(0, 64)}${rest === undefined ? '' : '…'}"`;
    if (rest !== undefined)
      return `${unknown}: write a colon and a space between a key and its value`;
    if (path.length === 0 && CONNECTION_KEYS.some((one) => one.name === name))
      return `${unknown}: leave it out, as the Db that you pass gives the connection`;

    const series = path[0] === 'collections' ? path.slice(0, 2) : [];
    const policy = (this.#valueAt([...series, 'policy']) as string | undefined) ?? 'rotate';
    const isHere = ({ parent }: Key): boolean =>
      parent.length === path.length &&
      parent.every((step, at) => step === ANY || step === path[at]);
    const fits = (one: Key): boolean => (one.policy ?? policy) === policy;
    const here = [
      ...new Set(this.#keys.filter((one) => isHere(one) && fits(one)).map((one) => one.name)),
    ];

    const near = nearestName(name, here);
    const named = (other = ''): Key[] =>
      this.#keys.filter((one) => plainName(one.name) === plainName(other));
    const exact = named(name);
    const policies = exact.filter(isHere).map((one) => one.policy);
    if (near && plainName(near) === plainName(name)) return `${unknown}: write ${near}`;
    // `period` under retention is a slip for `periods`, but `period: month` is in the wrong place.
    const isSlip =
      near &&
      (exact.length === 0 ||
        (path.at(-1) === 'retention' && typeof this.#valueAt([...path, key]) === 'number'));
    if (isSlip) return `${unknown}: did you mean ${near}?`;
    if (policies.length > 0)
      return `${unknown} under policy ${policy}: remove it, or write policy: ${either([...new Set(policies)])}`;

    const elsewhere =
      exact.length > 0
        ? exact
        : named(
            nearestName(
              name,
              this.#keys.map((one) => one.name),
            ),
          );
    const [home] = [...elsewhere.filter(fits), ...elsewhere];
    if (home) {
      const steps = home.parent.map((step, at) =>
        step !== ANY
          ? step
          : at === 1 && home.parent[0] === 'collections'
            ? (series[1] ?? 'NAME')
            : '0',
      );
      const place = steps.length > 0 ? `under ${steps.join('.')}` : 'at the top level';
      return `${unknown}: write ${home.name} ${place}${fits(home) ? '' : `, with policy: ${home.policy}`}`;
    }
    const value = this.#valueAt([...path, key]);
    const isSeries = path.length === 0 && (value === null || isPlainObject(value));
    return `${unknown}: ${isSeries ? 'if it is a collection, indent it under collections; else ' : ''}remove it, or use ${either(here)}`;
  }
}

/** Checks a configuration. Each fault in the error says what to write. */
export function parseWith<T extends z.ZodType>(type: T, input: unknown): z.output<T> {
  const { data, error } = type.safeParse(input, PARSE_OPTIONS);
  if (!error) return data;
  const explainer = new Explainer(type, input);
  // An unknown key comes first, as it is often why another is missing.
  const issues = error.issues.flatMap(closest);
  const isKey = (issue: Issue): number => Number(issue.code === 'unrecognized_keys');
  issues.sort((a, b) => isKey(b) - isKey(a));
  const faults = [
    ...new Set(issues.slice(0, MOST_SHOWN).flatMap((issue) => explainer.explain(issue))),
  ];
  const sentences = faults.map((fault) => printable(fault).replace(/(?<!\?)$/, '.'));
  throw new RotateError('CONFIG', `Bad configuration: ${sentences.join('\n')}`);
}
