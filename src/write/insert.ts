import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { contains } from '../model/period.js';
import { isObjectId } from '../model/time-codec.js';
import { commandSized } from '../mongo/bulk.js';
import { driverOf } from '../mongo/driver.js';
import type { Index } from '../mongo/indexes.js';
import { RawValue } from '../mongo/raw.js';
import { targetsOf } from '../query/plan/targets.js';
import { StaleLayout } from '../query/run/attempt.js';
import type { LoadedLayout } from '../query/run/layout.js';
import { apply, liveIn } from './apply.js';
import { isRenamed, type Reply, type WriteCall } from './call.js';
import { findDuplicates, GRACE_MS, type Duplicates } from './duplicates.js';
import { decodeTyped, isLeftOut, keysOf } from './index-keys.js';
import type { KeyRules } from './source.js';

const LARGEST_DOCUMENT = 16 * 2 ** 20;

export interface NewDocument {
  /** The caller's own object. */
  document: Document;
  /** What it held at the call. */
  bytes: Uint8Array;
  id: unknown;
  /** Its `_id` is an ObjectId that has just been made, or will be made by the server. */
  hasNewId: boolean;
}

/** Takes each document as soon as its fate is known. `error` is the server's description. */
export type Settle = (document: NewDocument, error?: Document) => void;

/** Gives the document an `_id`, as the driver does. */
export function toNewDocument(
  { db, options, bson }: WriteCall,
  document: Document,
  isInBulk = false,
): NewDocument {
  const { BSON, ObjectId, MongoInvalidArgumentError } = driverOf(db);
  if (typeof document !== 'object' || document === null || Array.isArray(document))
    throw new MongoInvalidArgumentError('A document to insert must be an object');
  const isUnset = (document._id ?? null) === null;
  const isLeftToServer = options.forceServerObjectId ?? db.options?.forceServerObjectId;
  if (isUnset && !isLeftToServer)
    document._id = db.options?.pkFactory?.createPk() ?? new ObjectId();
  const bytes = BSON.serialize(document, bson);
  if (isInBulk && bytes.length > LARGEST_DOCUMENT)
    throw new MongoInvalidArgumentError(
      `Document is larger than the maximum size ${LARGEST_DOCUMENT}`,
    );
  const id: unknown = document._id;
  // A Map, or what toBSON gives, has an `_id` of its own.
  const isItself = !(document instanceof Map) && !('toBSON' in document);
  return {
    document,
    bytes,
    id,
    hasNewId: isUnset && isItself && (id === undefined || isObjectId(id)),
  };
}

/** For each document that would be a duplicate, the error of the first index that says so. */
export async function duplicatesAmong(
  call: WriteCall,
  indexes: Index[],
  documents: Document[],
  exceptIds?: unknown[],
): Promise<Duplicates<Document>> {
  const duplicates: Duplicates<Document> = new Map();
  for (const index of indexes)
    for (const [document, error] of await findDuplicates(call, index, documents, exceptIds))
      if (!duplicates.has(document)) duplicates.set(document, error);
  return duplicates;
}

/** Undoes inserts that have lost a race for a unique key. A rotation may have come in between. */
export async function removeInserted(call: WriteCall, ids: unknown[]): Promise<void> {
  const statement = { q: { _id: { $in: ids } }, multi: true };
  const remove = async (layout: LoadedLayout): Promise<void> => {
    for (const member of layout.members) await apply(call, layout, member, statement);
  };
  await call
    .locked(() => call.retrying(remove))
    .catch((cause: unknown) => {
      const message =
        'This insert raced an update for a unique key, and could not be undone. Two documents may now have that key.';
      throw new RotateError('PARTIAL_WRITE', message, { cause });
    });
}

async function readHighestId(call: WriteCall): Promise<string> {
  const spec = {
    filter: { _id: { $type: 'objectId' } },
    sort: new Map([['_id', -1 as const]]),
    limit: 1,
    projection: { _id: 1 },
  };
  for await (const { documents } of call.find(spec)) return String(documents[0]!._id);
  return '';
}

/** Whether a time is one that no refile takes out of the live collection, and that no other may hold. */
function belongsOnlyInLive(
  layout: LoadedLayout,
  value: unknown,
): { stays: boolean; isAlone: boolean } {
  const { time, calendar } = layout.shape;
  const start = time.instantOf(value) ?? NaN;
  const period =
    (layout.state.live && calendar.parse(layout.state.live.period)) ?? calendar.at(Date.now());
  const stays = contains(period, { start, end: start + 1 });
  return { stays, isAlone: stays && targetsOf(layout, { [time.path]: value }).length === 1 };
}

/** For each index, the documents whose keys the live collection cannot judge alone. */
async function toLookUp(
  call: WriteCall,
  layout: LoadedLayout,
  rules: KeyRules,
  batch: NewDocument[],
  decode: (one: NewDocument) => Document,
): Promise<[Index, NewDocument[]][]> {
  const { time } = layout.shape;
  // Only a UUID shows that the layout, and what follows from it, still holds.
  const isGuarded = Boolean(call.uuidOf(liveIn(layout))) && call.isAcknowledged;
  const given = batch.filter(({ hasNewId }) => !hasNewId);
  const doubtful: NewDocument[] = [];
  for (const one of given) {
    const id: unknown = decode(one)._id;
    // The server refuses an array as an `_id`.
    if (Array.isArray(id)) continue;
    const mayPass = isGuarded && isObjectId(id) && !call.transaction;
    const highest = mayPass && (await (rules.highestId ??= readHighestId(call).catch(() => '~')));
    if (highest === false || String(id) <= highest) doubtful.push(one);
  }
  // A refile may take these to an archive, with no rotation to make us look again.
  const leaving = rules.highestId
    ? batch.filter((one) => !belongsOnlyInLive(layout, time.valueIn(one.document)).stays)
    : [];
  for (const { id } of leaving)
    if (isObjectId(id))
      rules.highestId = rules.highestId!.then((highest) =>
        String(id) > highest ? String(id) : highest,
      );

  function needsLook(index: Index, one: NewDocument): boolean {
    const document = decode(one);
    if (isLeftOut(document, index) || keysOf(document, index).length === 0) return false;
    return !(
      isGuarded &&
      time.path in index.key &&
      belongsOnlyInLive(layout, time.valueIn(document)).isAlone
    );
  }
  const lookUps = rules.unique.map((index): [Index, NewDocument[]] => [
    index,
    batch.filter((one) => needsLook(index, one)),
  ]);
  return [[rules.idIndex, doubtful] as [Index, NewDocument[]], ...lookUps].filter(
    ([, some]) => some.length > 0,
  );
}

/** Returns those that met a rotation, and so have yet to be inserted. */
async function insertBatch(
  call: WriteCall,
  layout: LoadedLayout,
  batch: NewDocument[],
  ordered: boolean,
  settle: Settle,
): Promise<NewDocument[]> {
  const live = liveIn(layout);
  const rules = await call.source.keyRules(layout);
  const decoded = new Map<NewDocument, Document>();
  const decode = (one: NewDocument): Document =>
    decoded.get(one) ?? decoded.set(one, decodeTyped(one.bytes)).get(one)!;
  const lookUps = await toLookUp(call, layout, rules, batch, decode);
  if (live && lookUps.length > 0 && !call.uuidOf(live)) call.requireLock();

  const errors = new Map<NewDocument, Document>();
  async function look(exceptIds?: unknown[]): Promise<void> {
    for (const [index, some] of lookUps) {
      if (exceptIds && index === rules.idIndex) continue;
      const open = some.filter((one) => !errors.has(one) && (!exceptIds || stored.has(one)));
      const found = await findDuplicates(call, index, open.map(decode), exceptIds);
      for (const one of open) if (found.has(decode(one))) errors.set(one, found.get(decode(one))!);
    }
  }
  const untilError = (some: NewDocument[]): NewDocument[] => {
    const end = ordered ? some.findIndex((one) => errors.has(one)) : -1;
    return end < 0 ? some.filter((one) => !errors.has(one)) : some.slice(0, end);
  };

  const began = performance.now();
  const stored = new Set<NewDocument>();
  await look();
  const sent = untilError(batch);
  const documents =
    batch.length === 1 && sent.length === 1
      ? [sent[0]!.document]
      : sent.map(({ bytes }) => new RawValue(bytes));
  const insert = {
    insert: layout.shape.name,
    collectionUUID: call.isAcknowledged ? call.uuidOf(live) : undefined,
    documents,
    ordered,
  };
  const { reply, writeConcernError }: Reply =
    sent.length > 0 ? await call.send(layout, insert) : { reply: { n: 0 } };
  if (call.transaction && errors.size > 0 && !reply.writeErrors) await call.abortTransaction();
  const failures = new Map<NewDocument, Document>(
    (reply.writeErrors ?? []).map((error: Document) => [sent[Number(error.index)], error]),
  );
  for (const one of sent
    .filter((each) => !failures.has(each))
    .slice(0, call.isAcknowledged ? Number(reply.n) : Infinity))
    stored.add(one);
  for (const [one, error] of failures) if (!isRenamed(error)) errors.set(one, error);

  if (
    stored.size > 0 &&
    lookUps.some(([index]) => index !== rules.idIndex) &&
    !call.transaction &&
    performance.now() - began >= GRACE_MS
  ) {
    const idOf = (one: NewDocument): unknown => decode(one)._id;
    await look([...stored].map(idOf));
    const kept = new Set(untilError([...stored]));
    const lost = [...stored].filter((one) => !kept.has(one));
    if (lost.length > 0) await removeInserted(call, lost.map(idOf));
    for (const one of lost) stored.delete(one);
  }

  const left: NewDocument[] = [];
  for (const one of batch) {
    const error = errors.get(one);
    if (stored.has(one)) settle(one);
    else if (!error || (ordered && left.length > 0)) left.push(one);
    else settle(one, error);
    if (error && left.length === 0 && (ordered || call.transaction)) break;
  }
  if (writeConcernError) throw writeConcernError;
  return left;
}

/** Inserts into the live collection, unless a document's key is taken in any period. */
export async function insertAll(
  call: WriteCall,
  documents: NewDocument[],
  ordered: boolean,
  settle: Settle,
): Promise<void> {
  let hasStopped = false;
  for (let batch of commandSized(documents, ({ bytes }) => bytes.length)) {
    await call.retrying(async (layout) => {
      batch = await insertBatch(call, layout, batch, ordered, (one, error) => {
        hasStopped ||= Boolean(error) && (ordered || Boolean(call.transaction));
        settle(one, error);
      });
      if (batch.length > 0) throw new StaleLayout();
    });
    if (hasStopped) return;
  }
}
