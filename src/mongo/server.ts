import { UUID, type Db } from 'mongodb';
import { RotateError } from '../errors.js';
import { hasCode } from './errors.js';

export interface Server {
  version: string;
  topology: 'standalone' | 'replica set' | 'sharded';
  /** Whether the connected user may do `action` to every collection of a database. */
  can(action: string, database?: string): boolean;
}

interface Privilege {
  resource: { db?: string; collection?: string; anyResource?: boolean };
  actions: string[];
}

/** What every change needs. The readWrite role has them all. */
export const WRITE_ACTIONS = [
  'find',
  'insert',
  'update',
  'remove',
  'listCollections',
  'listIndexes',
  'collStats',
  'createCollection',
  'createIndex',
  'dropCollection',
  'renameCollectionSameDB',
];

/** Under the Stable API, the server refuses collectionUUID and most administrative commands. */
export function isStrict({ client }: Db): boolean {
  return Boolean(client.options.serverApi?.strict);
}

export async function serverTime(db: Db): Promise<number> {
  const { localTime } = await db.command({ hello: 1 });
  return (localTime as Date).getTime();
}

/** Every safeguard rests on collectionUUID, which older servers and imitations lack. */
async function checksUuids(db: Db): Promise<boolean> {
  try {
    const find = { find: 'mongo_rotate.state', limit: 1, singleBatch: true };
    await db.command({ ...find, collectionUUID: new UUID() });
    return false;
  } catch (error) {
    if (hasCode(error, 'CollectionUUIDMismatch')) return true;
    if (hasCode(error, 'UnknownField', 'FailedToParse', 'InvalidOptions')) return false;
    throw error;
  }
}

export function unsupportedServer(version?: string): RotateError {
  return new RotateError(
    'UNSUPPORTED',
    `This server${version ? ` (version ${version})` : ''} is not supported. Use MongoDB 6.0 or later.`,
  );
}

export async function inspectServer(db: Db): Promise<Server> {
  if (db.client.options.autoEncryption) {
    throw new RotateError(
      'UNSUPPORTED',
      'This client has autoEncryption, so documents would be refiled and exported decrypted. Use a client without it for maintenance: encrypted values then stay as they are.',
    );
  }
  if (isStrict(db)) {
    throw new RotateError(
      'UNSUPPORTED',
      'This client has serverApi.strict, under which MongoDB refuses renames and collection UUIDs. Use a client without "strict" for maintenance; the application can keep it.',
    );
  }
  const hello = await db.command({ hello: 1 });
  const { version } = await db.command({ buildInfo: 1 });
  if (parseInt(version) < 6 || !(await checksUuids(db))) throw unsupportedServer(version);
  const { authInfo } = await db.command({ connectionStatus: 1, showPrivileges: true });
  const privileges: Privilege[] = authInfo.authenticatedUserPrivileges;
  return {
    version,
    topology: hello.msg === 'isdbgrid' ? 'sharded' : hello.setName ? 'replica set' : 'standalone',
    // Having come this far with no user means that access control is off.
    can: (action, database = db.databaseName) =>
      authInfo.authenticatedUsers.length === 0 ||
      privileges.some(
        ({ resource, actions }) =>
          (actions.includes(action) || actions.includes('anyAction')) &&
          (resource.anyResource ||
            (resource.collection === '' && (resource.db === '' || resource.db === database))),
      ),
  };
}

const SHARED_MS = 5000;

/** `inspectServer` for many databases of one client, which share each answer for a few seconds. */
export function sharedInspection(): typeof inspectServer {
  let last: { server: Server; at: number } | undefined;
  return async (db) => {
    if (!last || performance.now() - last.at > SHARED_MS)
      last = { server: await inspectServer(db), at: performance.now() };
    const { server } = last;
    return { ...server, can: (action, database = db.databaseName) => server.can(action, database) };
  };
}

export function requirePrivileges(server: Server, database: string, actions: string[]): void {
  const missing = actions.filter((action) => !server.can(action, database));
  if (missing.length === 0) return;
  throw new RotateError(
    'PRIVILEGE',
    `The user lacks ${missing.join(', ')} on database "${database}". Grant the role in docs/operations.md.`,
  );
}
