import type { Document } from 'mongodb';
import { readFile, stat } from 'node:fs/promises';
import { isPlainObject } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';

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
}

const LARGEST_FILE = 2 ** 20;

async function readSmallFile(path: string, what: string): Promise<string> {
  try {
    const info = await stat(path);
    if (info.size > LARGEST_FILE || info.isCharacterDevice())
      throw new Error('it is larger than 1 MB');
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (cause) {
    throw new RotateError(
      'CONFIG',
      `Cannot read ${what} ${path}: ${messageOf(cause)}. Give the path of a UTF-8 text file.`,
    );
  }
}

async function readConfigFile(path: string): Promise<Document> {
  const text = await readSmallFile(path, 'the configuration file');
  const { LineCounter, parseDocument } = await import('yaml');
  const lineCounter = new LineCounter();
  // The library's own messages can quote the file, and so a password.
  const parsed = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const refuse = (why: string): never => {
    throw new RotateError('CONFIG', `${path} ${why}. See config/example.yaml.`);
  };
  const [fault] = [...parsed.errors, ...parsed.warnings];
  if (fault)
    refuse(
      `is not valid YAML or JSON at line ${lineCounter.linePos(fault.pos[0]).line}: ${fault.code.toLowerCase().replaceAll('_', ' ')}`,
    );
  const { mapsToDocuments } = await import('../mongo/exact.js');
  let value: unknown;
  try {
    value = mapsToDocuments(parsed.toJS({ mapAsMap: true }));
  } catch {
    refuse('has an alias that is unknown, or that expands too far');
  }
  if (!isPlainObject(value)) return refuse('must hold a mapping with "collections"');
  // A validator or a partial index may need a date, which YAML and JSON have no way to write.
  const { revive } = await import('../mongo/extended-json.js');
  try {
    return revive(value, 'UTC') as Document;
  } catch (error) {
    return refuse(`has a bad Extended JSON value: ${messageOf(error)}`);
  }
}

function fromEnvironment(environment: NodeJS.ProcessEnv): Overrides {
  const variable = (name: string): string =>
    `MONGO_ROTATE_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
  const given: Overrides = Object.fromEntries(
    SETTINGS.map((name) => [name, environment[variable(name)] || undefined]),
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
  if (!names.includes(name)) return collections;
  const series: Document = { ...collections[name] };
  if (retain === 'all') series.retention = undefined;
  else if (retain !== undefined)
    series.retention = { ...series.retention, periods: numeric(retain) };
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
  if (httpHost ?? httpPort) {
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
    throw new RotateError('CONFIG', 'db must be the name of a database. Put it in quotes.');
  return { uri: uri.trim(), db, collection, hasFile, input };
}
