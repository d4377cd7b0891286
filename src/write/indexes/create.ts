import { hasCode, isOutage, retryOnLayoutChange } from '../../mongo/errors.js';
import { findIndex, type Index } from '../../mongo/indexes.js';
import { inspectServer } from '../../mongo/server.js';
import { createCollection, readDefinition } from '../../series/definition.js';
import { formerLive } from '../../series/desired-definition.js';
import type { Member } from '../../series/members.js';
import { isSuspended, ownExpiry } from '../../series/ttl.js';
import { buildOn, isConflict, withCollation } from './build.js';
import { IndexCall } from './call.js';
import { keptChanging, readCatalog, readSeriesIndexes, type Catalog } from './catalog.js';
import { dropChosen } from './drop.js';
import { refuseDuplicates } from './duplicates.js';
import { allowedExpiry, hasTtl, withExpiry } from './expiry.js';
import { readLacking } from './names.js';

/*
 * No lock is held during a build. The live collection comes last, so an index is listed, and checked
 * by writes, only once the archives have it. From then on, new collections inherit it.
 */

const MOST_ROUNDS = 50;

/** Whether there are archives but no live collection, and no rotation is about to make it. */
function lacksLive({ models: [first], state }: Catalog): boolean {
  return (
    first?.role === 'archive' &&
    first.name !== state.inherits &&
    !formerLive({ archives: [first] }, state)
  );
}

/** As on one collection, the first index makes the collection. It is made like the newest archive. */
async function createLive(call: IndexCall): Promise<void> {
  const { db, name } = call.source;
  const catalog = await readCatalog(call.source);
  if (!lacksLive(catalog)) return;
  const server = catalog.layout.isSharded ? await inspectServer(db) : undefined;
  await createCollection(db, name, await readDefinition(db, server, catalog.models[0]!));
}

/**
 * Lets the server judge each index that is like one of the series': it refuses a conflict, and waits
 * for a build that is under way. Returns the series' indexes, and those asked for that are to be among them.
 */
async function compareWithSeries(
  call: IndexCall,
  asked: Index[],
): Promise<{ series: Index[]; wanted: Index[]; catalog: Catalog }> {
  const { source } = call;
  const catalog = await readSeriesIndexes(source);
  const { layout, state, listed } = catalog;
  if (lacksLive(catalog)) {
    await call.betweenRotations(() => createLive(call));
    return compareWithSeries(call, asked);
  }
  const series = listed.map(({ index }) => index);
  const wanted: Index[] = [];
  for (const index of asked) {
    const like = findIndex(series, index);
    if (like) {
      const { member } = listed[series.indexOf(like)]!;
      const isHeld =
        isSuspended(like) &&
        [undefined, index.expireAfterSeconds].includes(ownExpiry(state, member, like));
      // One on the same key under a new name may be accepted, and must then respect the holds.
      const isNewTtl = like.name !== index.name && hasTtl(index);
      const expiry = isNewTtl ? await allowedExpiry(source, member) : isHeld ? 'suspended' : 'runs';
      await call.build(member, [withExpiry(withCollation(index, layout, member), expiry)], layout);
    }
    // The server takes { _id: 1 } under any name as the index that it has already.
    if (like?.name !== '_id_' && !like?.clustered) wanted.push(index);
  }
  return { series, wanted, catalog };
}

export async function createIndexes(call: IndexCall, asked: Index[]): Promise<void> {
  const { source } = call;
  const { series, wanted, catalog } = await retryOnLayoutChange(
    () => compareWithSeries(call, asked),
    MOST_ROUNDS,
  );
  if (catalog.layout.members.length === 0 || asked.length === 0)
    return void (await call.create(catalog.models[0]?.name ?? source.name, asked));

  const added = wanted.filter((index) => !series.some(({ name }) => name === index.name));
  const before = await readLacking(source.db, catalog.layout.members, wanted);
  const missing = wanted.filter(
    (index) => added.includes(index) || [...before.values()].some((some) => some.includes(index)),
  );
  if (missing.length === 0) return;

  const unique = missing.filter((index) => index.unique);
  async function checkUnique(): Promise<void> {
    if (unique.length === 0 || (await source.load()).members.length < 2) return;
    for (const index of unique) await refuseDuplicates(call, index);
  }
  try {
    await checkUnique();
    await buildEverywhere(call, series, missing, added);
    // A swap that had already compared its standby ends first. Other processes learn of a new key to check.
    await call.betweenRotations(async (lease) => {
      if (unique.length > 0) await lease.raiseVersion();
    });
    await buildEverywhere(call, series, missing, []);
    // Writes went on during the builds.
    await checkUnique();
  } catch (error) {
    // After these, the next call carries on. A conflict is with an index that another process has made.
    const isResumable = isOutage(error) || hasCode(error, 'MaxTimeMSExpired') || isConflict(error);
    if (isResumable || call.timeLimit.signal?.aborted) throw error;
    const isNew = ({ name }: Index, { id, role }: Member): boolean =>
      ((role !== 'live' && before.get(id)) || added).some((index) => index.name === name);
    await dropChosen(new IndexCall(call.db, source, {}), isNew).catch(() => {});
    throw error;
  }
}

/** Builds each index where its name is lacking, and those that are `added` everywhere. */
async function buildEverywhere(
  call: IndexCall,
  series: Index[],
  indexes: Index[],
  added: Index[],
): Promise<void> {
  const { source } = call;
  const done = new Set<string>();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { layout, models, others } = await readCatalog(source);
    const absent = await readLacking(source.db, layout.members, indexes);
    let hasChanged = false;
    for (const member of [...others, ...models.toReversed()]) {
      const lacking = indexes.filter(
        (index) => added.includes(index) || absent.get(member.id)!.includes(index),
      );
      if (done.has(member.id) || lacking.length === 0) continue;
      try {
        await buildOn({ call, layout, member, series, wanted: indexes }, lacking);
        done.add(member.id);
      } catch (error) {
        if (await source.stillNamed([member], layout)) throw error;
        hasChanged = true;
      }
    }
    if (!hasChanged) return;
  }
  throw keptChanging(source.name);
}
