import type { Loaded } from '../config/load.js';
import { RotateError } from '../errors.js';

const FOR_ALL = [
  'run',
  'rotate',
  'prune',
  'refile',
  'plan',
  'status',
  'check',
  'history',
  'verify',
];
/** These are of use even where the collection is missing, so `--db` may name any database. */
const FOR_ANY = ['find', 'count', 'aggregate', 'tail', 'import', 'restore', 'erase', 'verify'];

/** With `databases`: the settings as this command is to see them. */
export function forCommand(loaded: Loaded, command: string): Loaded {
  const { databases, ...input } = loaded.input;
  if (databases === undefined) return loaded;
  if (loaded.db !== undefined) return FOR_ANY.includes(command) ? { ...loaded, input } : loaded;
  if (FOR_ALL.includes(command)) return loaded;
  throw new RotateError(
    'USAGE',
    `"${command}" works on one database at a time. Name it with --db; "mongo-rotate status" lists them.`,
  );
}
