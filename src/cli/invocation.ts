import type { Db } from 'mongodb';
import { loadConfig, type Loaded, type Overrides } from '../config/load.js';
import { RotateError } from '../errors.js';
import { openDatabase } from './connect.js';
import { forCommand } from './databases.js';
import { warn } from './output.js';
import { queryText } from './query-file.js';

type Switch =
  | 'json'
  | 'dryRun'
  | 'once'
  | 'force'
  | 'changeCalendar'
  | 'yes'
  | 'allDatabases'
  | 'overrideHolds'
  | 'explain'
  | 'includeExports'
  | 'follow';
type Text =
  | 'at'
  | 'by'
  | 'from'
  | 'to'
  | 'filter'
  | 'pipeline'
  | 'sort'
  | 'project'
  | 'format'
  | 'limit'
  | 'skip'
  | 'lines'
  | 'omit'
  | 'writeConcern'
  | 'rate'
  | 'name'
  | 'reason'
  | 'until'
  | 'PERIOD';

export type Arguments = Overrides &
  Partial<Record<Switch, boolean> & Record<Text, string>> & { command: string; files?: string[] };

export interface Invocation extends Omit<Loaded, 'db'> {
  args: Arguments;
  db: Db;
  /** With `databases`: the one that `--db` picks. */
  tenant?: string;
}

/** Returns the exit code, or nothing for 0. */
export type Command = (invocation: Invocation) => Promise<number | void>;

export async function invoke(args: Arguments, command: Command): ReturnType<Command> {
  const loaded = forCommand(await loadConfig(args, process.env), args.command);
  for (const warning of loaded.warnings) warn(`mongo-rotate: warning: ${warning}`);
  const tenant = loaded.input.databases === undefined ? undefined : loaded.db;
  const filter = await queryText('filter', args.filter);
  const pipeline = await queryText('pipeline', args.pipeline);
  const db = openDatabase(loaded);
  try {
    return await command({ ...loaded, args: { ...args, filter, pipeline }, db, tenant });
  } finally {
    await db.client.close();
  }
}

export function wholeNumberFlag(args: Arguments, name: Text, least = 0): number | undefined {
  const text = args[name];
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
  throw new RotateError(
    'USAGE',
    `--${name} is "${text}". Give a whole number of at least ${least}.`,
  );
}

/** The first signal asks for a clean stop. The listeners are then gone, so a second one kills. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  const signals = ['SIGINT', 'SIGTERM'];
  function stop(): void {
    for (const signal of signals) process.off(signal, stop);
    controller.abort();
  }
  for (const signal of signals) process.on(signal, stop);
  return controller.signal;
}
