import type { Db } from 'mongodb';
import { RotateError } from '../errors.js';
import { isSystemDatabase } from '../model/database-names.js';
import { Naming, type NameFormats } from '../model/naming.js';
import { ownDatabase } from '../mongo/database.js';
import { hasCode, tolerate, toRotateError } from '../mongo/errors.js';
import { readState } from '../series/state.js';
import { listNames } from '../text.js';
import type { Invocation } from './invocation.js';
import { warn } from './output.js';

function listed(kind: string, names: string[]): string {
  return names.length > 0 ? ` ${kind}: ${listNames([...new Set(names)].sort())}.` : '';
}

/** With `nameOnly` and the `authorized` option, neither listing needs a privilege. */
async function collectionNames(db: Db, filter = {}): Promise<string[]> {
  const found = await db
    .listCollections(filter, { nameOnly: true, authorizedCollections: true })
    .toArray()
    .catch(tolerate('Unauthorized'));
  return found?.map(({ name }) => name) ?? [];
}

async function databaseNames(db: Db): Promise<string[]> {
  const found = await db
    .admin()
    .listDatabases({ nameOnly: true, authorizedDatabases: true })
    .catch(tolerate('Unauthorized'));
  return found?.databases.map(({ name }) => name) ?? [];
}

async function hasMembers(db: Db, name: string): Promise<boolean> {
  const hasAny = async (formats?: NameFormats): Promise<boolean> =>
    (await collectionNames(db, new Naming(name, undefined, formats).filter)).length > 0;
  if (await hasAny()) return true;
  const state = await readState({ db, name }).catch(tolerate('Unauthorized'));
  return Boolean(state?.settings) && hasAny(state!.settings);
}

async function describeUnknown(given: Db, names: string[]): Promise<string | undefined> {
  const db = ownDatabase(given);
  const missing: string[] = [];
  for (const name of names) if (!(await hasMembers(db, name))) missing.push(`"${name}"`);
  if (missing.length === 0) return undefined;

  const collections = await collectionNames(db);
  if (collections.length > 0) {
    const series = collections
      .filter((name) => !/^(system|mongo_rotate)\./.test(name))
      .map((name) => Naming.seriesOf(name));
    return `database "${db.databaseName}" has no collection ${missing.join(' or ')}.${listed('It has', series)}`;
  }
  const others = (await databaseNames(db)).filter((name) => !isSystemDatabase(name));
  if (others.includes(db.databaseName)) return undefined;
  return `there is no database "${db.databaseName}" that this user can see.${listed('There are', others)}`;
}

interface Lookups<T> {
  /** For a command that finds out its series only by its first read. */
  namesIn?: (result: T) => string[];
  /** For a command that reads exports, which a new database may have in the store. */
  hasExports?: () => Promise<boolean>;
}

/**
 * Waits for a command's first read, then warns if its database or a collection does not exist, and
 * names those that do. To a user with a role on one database, a mistyped one fails as unauthorized.
 */
export async function warnOfUnknownNames<T>(
  { db, input, collection }: Invocation,
  firstRead: Promise<T>,
  { namesIn, hasExports }: Lookups<T> = {},
): Promise<T> {
  const configured = collection === undefined ? Object.keys(input.collections) : [collection];
  const result = await firstRead.catch(async (error: unknown) => {
    const unknown = hasCode(error, 'Unauthorized') && (await describeUnknown(db, configured));
    if (!unknown) throw error;
    throw new RotateError('PRIVILEGE', `${toRotateError(error).message} Note that ${unknown}`);
  });
  const unknown = await describeUnknown(db, namesIn?.(result) ?? configured);
  if (unknown && !(await hasExports?.())) warn(`mongo-rotate: warning: ${unknown}`);
  return result;
}
