import type { Attention, RecordStep, Step } from '../../maintain/job.js';
import { sizeObstacle } from '../../maintain/plan-mend.js';
import { stringify } from '../../mongo/bson.js';
import { isSameUuid } from '../../mongo/database.js';
import { hasCode, isRejection, tolerate } from '../../mongo/errors.js';
import { findIndex, namedIndexes, type Index } from '../../mongo/indexes.js';
import { permissive } from '../../mongo/stand-ins.js';
import { LayoutSource } from '../../query/run/layout.js';
import { commitQuorumOn, listIndexes } from '../../series/definition.js';
import type { Lease } from '../../series/leases.js';
import { whenUnlocked } from '../../series/lock-wait.js';
import type { Member } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import type { RefusedIndex, SeriesState } from '../../series/state.js';
import { listNames } from '../../text.js';
import { buildOn } from '../../write/indexes/build.js';
import { IndexCall } from '../../write/indexes/call.js';
import { withExpiry } from '../../write/indexes/expiry.js';
import { readLacking } from '../../write/indexes/names.js';
import type { MemberReader } from './observe/reader.js';

/*
 * The configured indexes are built on the closed collections too, by the archives job, which no
 * rotation waits for. They come without a TTL: it would delete what retention and holds have kept.
 */

export interface MissingIndex {
  member: Member;
  index: Index;
  documents: number;
  /** An earlier build has found documents that it does not allow. */
  refusal?: RefusedIndex;
  /** The name of the index that is there in its place, and is not unique. */
  plain?: string;
}

export interface IndexStep extends Step, Pick<MissingIndex, 'member' | 'index'> {
  action: 'index';
}

/** A changed definition gets a new try. */
function identity({ name, ...definition }: Index): string {
  return stringify(definition);
}

async function liveIndexes({ db, name }: Series): Promise<Index[]> {
  return (await listIndexes(db, name).catch(tolerate('NamespaceNotFound'))) ?? [];
}

export async function findMissingIndexes(
  reader: MemberReader,
  members: Member[],
  { refusedInArchives = [] }: SeriesState,
): Promise<MissingIndex[]> {
  const { db, config } = reader.series;
  if (config.indexes.length === 0 || members.length === 0) return [];
  const live = await liveIndexes(reader.series);
  // A hint must find each under the name that it has in the live collection.
  const wanted = namedIndexes(config.indexes).map((index): Index => ({
    ...withExpiry(index, 'left out'),
    name: findIndex(live, index)?.name ?? index.name,
  }));
  const byName = await readLacking(db, members, wanted);
  const missing: MissingIndex[] = [];
  for (const member of members) {
    const refusals = refusedInArchives.filter((one) => isSameUuid(one.collection, member.uuid));
    if (byName.get(member.id)!.length + refusals.length === 0) continue;
    const stored = await listIndexes(db, member.name).catch(tolerate('NamespaceNotFound'));
    for (const index of stored ? wanted : []) {
      const present = findIndex(stored!, index);
      const refusal = refusals.find((one) => one.index === identity(index));
      if (present && !(refusal && index.unique && !present.unique)) continue;
      const { documents } = await reader.sizeOf(member);
      missing.push({ member, index, documents, refusal, plain: present?.name });
    }
  }
  return missing;
}

/** For mongosh, which does not read Extended JSON by itself. */
function literal(value: object): string {
  const text = stringify(value);
  return /"\$(date|oid|number|binary|regularExpression|timestamp)/.test(text)
    ? `EJSON.deserialize(${text})`
    : text;
}

function buildCommand(group: MissingIndex[]): string {
  const [{ member, index, plain }] = group as [MissingIndex];
  const { key, ...options } = member.role === 'unfiled' ? permissive(index) : index;
  const create = `createIndex(${literal(key)}, ${literal(options)})`;
  const names = group.map((one) => one.member.name);
  if (names.length > 1)
    return `for (const name of ${JSON.stringify(names)}) db.getCollection(name).${create}`;
  const collection = `db.getCollection(${JSON.stringify(member.name)})`;
  return `${plain ? `${collection}.dropIndex(${JSON.stringify(plain)}); ` : ''}${collection}.${create}`;
}

function lack(group: MissingIndex[]): string {
  const names = listNames(group.map(({ member }) => member.name));
  return `Index ${group[0]!.index.name} is missing from ${names}`;
}

function describeObstacle(group: MissingIndex[]): string {
  const [{ member, index, refusal, plain, documents }] = group as [MissingIndex];
  const command = `in mongosh: ${buildCommand(group)}`;
  if (!refusal) {
    const each = group.length > 1 ? 'each' : 'it';
    return `${lack(group)}, and was not built as ${each} has ${sizeObstacle(documents)}. Build it ${command}`;
  }
  const fault = plain ? `Index ${index.name} of ${member.name} is not unique` : lack(group);
  return refusal.duplicates
    ? `${fault}, as it has duplicates. Remove them, then run ${command}`
    : `${fault}, as a document does not fit it. This names the document, and builds the index once that is corrected, ${command}`;
}

function grouped(all: MissingIndex[], keyOf: (one: MissingIndex) => unknown[]): MissingIndex[][] {
  const groups = new Map<string, MissingIndex[]>();
  for (const one of all) {
    const key = JSON.stringify(keyOf(one));
    if (!groups.get(key)?.push(one)) groups.set(key, [one]);
  }
  return [...groups.values()];
}

/** A step for each index and collection, newest first, as those are read most. */
export function planArchiveIndexes(
  missing: MissingIndex[],
  { _id, refusedInArchives = [] }: SeriesState,
): { steps: (IndexStep | RecordStep)[]; attention: Attention[] } {
  const isBlocked = (one: MissingIndex): boolean =>
    Boolean(one.refusal ?? sizeObstacle(one.documents));
  const blocked = grouped(missing.filter(isBlocked), ({ index, member, refusal }) => [
    index.name,
    refusal ? member.id : member.role,
  ]);
  const buildable = grouped(
    missing.filter((one) => !isBlocked(one)),
    ({ index }) => [index.name],
  );
  const steps: (IndexStep | RecordStep)[] = buildable.flatMap((group) =>
    group.toReversed().map(({ member, index }, position): IndexStep => ({
      action: 'index',
      collection: member.name,
      subject: `${member.id} ${index.name}`,
      reason: `it lacks index ${index.name}`,
      summary: `add index ${index.name} to ${member.name}`,
      member,
      index,
      pending:
        position > 0
          ? undefined
          : {
              kind: 'drift',
              message: `${lack(group)}. The daemon builds it, as does "mongo-rotate run --once".`,
            },
    })),
  );
  const standing = missing.flatMap(({ refusal }) => refusal ?? []);
  if (standing.length < refusedInArchives.length) {
    const reason = 'an index is no longer refused';
    steps.unshift({
      action: 'record',
      collection: _id,
      reason,
      set: { refusedInArchives: standing },
    });
  }
  return {
    steps,
    attention: blocked.map((group) => ({ kind: 'drift', message: describeObstacle(group) })),
  };
}

export async function buildArchiveIndex(
  series: Series,
  { member, index }: IndexStep,
  lease: Lease,
): Promise<string | undefined> {
  const { db, name, server } = series;
  const source = new LayoutSource(db, name, {});
  const call = new IndexCall(db, source, { commitQuorum: commitQuorumOn(server) });
  const [layout, live] = await Promise.all([source.load(), liveIndexes(series)]);
  async function build(one: Index): Promise<void> {
    await whenUnlocked(series, member);
    await buildOn({ call, layout, member, series: live, wanted: [one] }, [one]);
  }
  const refusalOf = (one: Index): Promise<Error | undefined> =>
    build(one).then(
      () => undefined,
      (error: Error) => (isRejection(error) ? error : Promise.reject(error)),
    );

  const error = await refusalOf(index);
  if (!error) return undefined;
  const duplicates = hasCode(error, 'DuplicateKey');
  // Reads, and the check of a new document's key, would otherwise scan the archive.
  const isPlain = duplicates && !(await refusalOf(permissive(index)));
  const refusal = { collection: member.uuid, index: identity(index), duplicates };
  await lease.update({ $addToSet: { refusedInArchives: refusal } });
  return isPlain ? 'not unique, as it has duplicates' : 'not built, as a document does not fit it';
}
