import type { Document } from 'mongodb';
import { randomInt } from 'node:crypto';
import { RotateError } from '../errors.js';
import { isEqual } from '../mongo/bson.js';
import { listCollections } from '../mongo/collections.js';
import { runDurably } from '../mongo/database.js';
import { tolerate } from '../mongo/errors.js';
import { union } from '../mongo/union.js';
import { collationOf } from './definition.js';
import { CHANGES_LAYOUT, IS_UNEXPIRED, leasesWhere, withLease } from './leases.js';
import { listMembers, type Members } from './members.js';
import type { AnySeries, Series, SeriesId } from './series.js';
import { readState, STATE, states } from './state.js';
import { hasDocuments } from './stats.js';
import { guardStage, guardedVersion } from './view-guard.js';

const MOST_TRIES = 5;

/** A condition on the state: a process is changing the layout, or has died with a batch half moved. */
const IS_CHANGING = {
  $or: ['$batch', { $anyElementTrue: leasesWhere({ $and: [CHANGES_LAYOUT, IS_UNEXPIRED] }) }],
};

interface View {
  viewOn: string;
  pipeline?: Document[];
  collation: Document;
}

function viewOver({ name }: SeriesId, { all, live }: Members, version: number): View {
  const others = all.filter((member) => member !== live).map((member) => member.name);
  const { stages } = union([name, ...others].map((branch) => ({ name: branch, stages: [] })));
  const pipeline = [...stages, guardStage(name, version)];
  return { viewOn: name, pipeline, collation: collationOf(live?.options ?? {}) };
}

async function findView({ db }: SeriesId, name: string): Promise<View | undefined> {
  const [info] = await listCollections(db, { name });
  if (!info) return undefined;
  const { viewOn, pipeline } = info.options ?? {};
  return { viewOn, pipeline, collation: collationOf(info.options ?? {}) };
}

/** The version that the view was built for, if it reads just these members. */
function versionOver(series: SeriesId, members: Members, view?: View): number | undefined {
  const version = guardedVersion(view?.pipeline);
  return version && isEqual(view, viewOver(series, members, version)) ? version : undefined;
}

function stateMatches({ db, name }: SeriesId, $expr: Document): Promise<boolean> {
  return hasDocuments(db, STATE, { _id: name, $expr });
}

/** A change that is dated in the future, by a clock since put right, would fail every query. */
async function passesGuard(series: SeriesId, version?: number): Promise<boolean> {
  const conditions = [{ $eq: ['$layoutVersion', version] }, { $lte: ['$changedAt', '$$NOW'] }];
  return version !== undefined && stateMatches(series, { $and: conditions });
}

export async function viewIsCurrent(
  series: Series,
  members: Members,
  recorded: string | undefined,
): Promise<boolean> {
  const { view } = series.config;
  if (view !== recorded) return false;
  return !view || passesGuard(series, versionOver(series, members, await findView(series, view)));
}

async function dropView(series: SeriesId, name: string): Promise<void> {
  if ((await findView(series, name))?.viewOn !== series.name) return;
  await runDurably(series.db, { drop: name }).catch(tolerate('NamespaceNotFound'));
}

/** Makes, renames or removes the view as configured. */
export async function configureView(series: Series): Promise<void> {
  const { db, name, config } = series;
  const { view: recorded } = await readState({ db, name });
  if (config.view !== recorded) {
    const existing = config.view && (await findView(series, config.view));
    // A view with the guard is the series' own, though the state may have been lost.
    if (existing && !(existing.viewOn === name && guardedVersion(existing.pipeline))) {
      throw new RotateError(
        'CONFIG',
        `The view "${config.view}" cannot be made, as the name is in use. Choose another name.`,
      );
    }
    if (recorded) await dropView(series, recorded);
    await states(db).updateOne(
      { _id: name },
      config.view ? { $set: { view: config.view } } : { $unset: { view: 1 } },
    );
  }
  // The lease may be a dead process's, which will refresh nothing. So wait for its end.
  if (await stateMatches(series, IS_CHANGING)) await withLease(series, 'edit', async () => {});
  await refreshView(series);
}

async function writeView(
  series: AnySeries,
  name: string,
  wanted: View,
  existing?: View,
): Promise<void> {
  const { db, server } = series;
  const { collation, ...source } = wanted;
  if (server.can('collMod') && isEqual(existing?.collation, collation)) {
    await runDurably(db, { collMod: name, ...source });
  } else {
    await dropView(series, name);
    await runDurably(db, { create: name, ...wanted }).catch(tolerate('NamespaceExists'));
  }
}

/** Lets the view answer again, unless the layout has changed since `changedAt` was read. */
async function recordVersion(
  { db, name }: SeriesId,
  layoutVersion: number,
  changedAt?: Date,
): Promise<void> {
  // Expired locks are removed, so that a process that was only suspended cannot carry on.
  const claims = leasesWhere({ $not: CHANGES_LAYOUT });
  await states(db).updateOne(
    { _id: name, changedAt: changedAt ?? { $exists: false }, $expr: { $not: IS_CHANGING } },
    [{ $set: { layoutVersion, changedAt: '$$NOW', claims } }],
  );
}

/**
 * Points the series' view, if it has one, at the collections that exist now, and lets it answer.
 * During a change it does nothing: that is left to whoever ends the change.
 */
export async function refreshView(series: AnySeries): Promise<void> {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const { view, changedAt, settings } = await readState(series);
    // Without a period the archives cannot be listed, and the view would leave them out.
    if (!view || !settings?.period || (await stateMatches(series, IS_CHANGING))) return;
    const [existing, members] = await Promise.all([findView(series, view), listMembers(series)]);
    if (existing && existing.viewOn !== series.name) return;
    let version = versionOver(series, members, existing);
    if (await passesGuard(series, version)) return;
    // Without collMod the view is absent for a moment, so it is replaced only when it must be.
    if (version === undefined || series.server.can('collMod')) {
      version = randomInt(1, 2 ** 31);
      await writeView(series, view, viewOver(series, members, version), existing);
    }
    // The next round sees whether another process has come between.
    await recordVersion(series, version, changedAt);
  }
}
