import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { RotateError } from '../errors.js';
import { readConfigFile, readSmallFile } from './file.js';
import { GIVEN_BY } from './given-by.js';
import { nearestName } from './nearest.js';

/** What may be given as a flag, or as MONGO_ROTATE_* in the environment. */
const SETTINGS = [
  'config',
  'uri',
  'db',
  'databases',
  'collection',
  'retain',
  'timeField',
  'timeFormat',
  'nameFormat',
  'period',
  'timezone',
  'httpHost',
  'httpPort',
] as const;
export type Overrides = Partial<Record<(typeof SETTINGS)[number], string>>;

export interface Loaded {
  uri: string;
  db?: string;
  /** The series that was asked for, if one was. */
  collection?: string;
  hasFile: boolean;
  /** The configuration with flags and environment applied, not yet checked. */
  input: Document;
  warnings: string[];
}

const PREFIX = 'MONGO_ROTATE_';
const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
const variableOf = (name: string): string => PREFIX + name.replace(/[A-Z]/g, '_$&').toUpperCase();

/** Only a near miss, and only a warning, as Kubernetes sets many variables with this prefix. */
function misspeltVariables(environment: NodeJS.ProcessEnv): string[] {
  return Object.keys(environment).flatMap((variable) => {
    if (!variable.startsWith(PREFIX) || SETTINGS.map(variableOf).includes(variable)) return [];
    const near = nearestName(variable.slice(PREFIX.length), SETTINGS);
    return near
      ? `${variable} is not a setting, and is ignored. Did you mean ${variableOf(near)}?`
      : [];
  });
}

function fromEnvironment(environment: NodeJS.ProcessEnv): Overrides {
  const given: Overrides = Object.fromEntries(
    SETTINGS.map((name) => [name, environment[variableOf(name)] || undefined]),
  );
  // Kubernetes sets this variable to the address of a Service named mongo-rotate-http.
  return given.httpPort?.startsWith('tcp://') ? { ...given, httpPort: undefined } : given;
}

/** Text that is not a number is left for the schema to refuse. */
function numeric(text: string): number | string {
  return /^\d+$/.test(text.trim()) ? Number(text) : text;
}

function withSeriesFlags(
  collections: Document,
  { collection, retain, timeField, timeFormat, nameFormat, period, timezone }: Overrides,
): Document {
  if ((retain ?? timeField ?? timeFormat ?? nameFormat ?? period ?? timezone) === undefined)
    return collections;
  const names = Object.keys(collections);
  if (collection === undefined && names.length > 1) {
    throw new RotateError(
      'USAGE',
      `The file has several series, so --retain, --time-field, --time-format, --name-format, --period and --timezone need --collection: ${names.join(', ')}.`,
    );
  }
  const name = collection ?? names[0]!;
  // What is not a mapping is left for the schema to refuse.
  if (!names.includes(name) || !isPlainObject(collections[name] ?? {})) return collections;
  const series: Document = { ...collections[name] };
  if (retain === 'all') series.retention = undefined;
  else if (retain !== undefined)
    series.retention = {
      ...(isPlainObject(series.retention) && series.retention),
      periods: numeric(retain),
    };
  for (const [key, value] of Object.entries({
    timeField,
    timeFormat,
    nameFormat,
    period,
    timezone,
  }))
    if (value !== undefined) series[key] = value;
  return { ...collections, [name]: series };
}

/** So that a bad value is blamed on what gave it, and not on a key that the user never wrote. */
function sourcesOf(given: Overrides, flags: Overrides, series = ''): Map<string, string> {
  const paths: Overrides = {
    databases: 'databases',
    collection: `collections.${series}`,
    retain: `collections.${series}.retention.periods`,
    httpHost: 'http.host',
    httpPort: 'http.port',
  };
  return new Map(
    SETTINGS.filter(
      (name) => given[name] !== undefined && (name !== 'collection' || !given.config),
    ).map((name) => [
      paths[name] ?? `collections.${series}.${name}`,
      flags[name] === undefined ? variableOf(name) : flagOf(name),
    ]),
  );
}

/** Flags beat the environment, which beats the file. */
export async function loadConfig(
  flags: Overrides,
  environment: NodeJS.ProcessEnv,
): Promise<Loaded> {
  const given = fromEnvironment(environment);
  for (const name of SETTINGS) given[name] = flags[name] ?? given[name];
  const { collection, httpHost, httpPort } = given;
  const hasFile = given.config !== undefined;
  const {
    uri: fileUri,
    db: fileDb,
    ...input
  } = hasFile
    ? await readConfigFile(given.config!)
    : ({ collections: { [collection ?? 'events']: {} } } as Document);

  if (isPlainObject(input.collections))
    input.collections = withSeriesFlags(input.collections, given);
  if ((httpHost ?? httpPort) && isPlainObject(input.http ?? {})) {
    input.http = {
      ...input.http,
      ...(httpHost && { host: httpHost }),
      ...(httpPort && { port: numeric(httpPort) }),
    };
  }
  const { MONGODB_URI, MONGODB_URI_FILE } = environment;
  const uri: unknown =
    given.uri ??
    (MONGODB_URI ||
      (MONGODB_URI_FILE ? await readSmallFile(MONGODB_URI_FILE, 'MONGODB_URI_FILE') : fileUri));
  if (typeof uri !== 'string') {
    throw new RotateError(
      'CONFIG',
      'No MongoDB URI was given. Pass --uri mongodb://localhost/logs, set MONGODB_URI, or put uri in the configuration file.',
    );
  }
  if (fileDb !== undefined && input.databases !== undefined)
    throw new RotateError('CONFIG', 'The file has both db and databases. Remove one of them.');
  if (given.databases !== undefined)
    input.databases = given.databases.split(',').map((pattern) => pattern.trim());
  // Beside databases, db picks one of them, unless it comes from a weaker source.
  const db: unknown =
    flags.databases !== undefined ? flags.db : (given.db ?? (given.databases ? undefined : fileDb));
  if (db !== undefined && typeof db !== 'string')
    throw new RotateError(
      'CONFIG',
      'db must be the name of one database: write it like db: logs, with a number in quotes. For several, write databases.',
    );
  const sources = sourcesOf(given, flags, collection ?? Object.keys(input.collections ?? {})[0]);
  return {
    uri: uri.trim(),
    db,
    collection,
    hasFile,
    input: { ...input, [GIVEN_BY]: sources },
    warnings: misspeltVariables(environment),
  };
}
