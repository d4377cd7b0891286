import type { Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import { RotateError } from '../errors.js';
import { MAJORITY } from './database.js';
import { collationOf } from './definition.js';
import { listCollections, listMembers, type Members } from './members.js';
import type { Series } from './series.js';
import { tolerate } from './server-errors.js';
import { readState, states } from './state.js';
import { union } from './union.js';

function viewOver({ name }: Series, { all, live }: Members): Document {
  const others = all.filter((member) => member !== live).map((member) => member.name);
  const { stages } = union([name, ...others].map((branch) => ({ name: branch, stages: [] })));
  return { viewOn: name, pipeline: stages, collation: collationOf(live?.options ?? {}) };
}

async function findView({ db }: Series, name: string): Promise<Document | undefined> {
  const [info] = await listCollections(db, { name });
  if (!info) return undefined;
  const { viewOn, pipeline } = info.options ?? {};
  return { viewOn, pipeline, collation: collationOf(info.options ?? {}) };
}

export async function viewIsCurrent(
  series: Series,
  members: Members,
  recorded: string | undefined,
): Promise<boolean> {
  const { view } = series.config;
  if (view !== recorded) return false;
  return !view || isDeepStrictEqual(await findView(series, view), viewOver(series, members));
}

async function dropView(series: Series, name: string): Promise<void> {
  if ((await findView(series, name))?.viewOn !== series.name) return;
  await series.db
    .command({ drop: name, writeConcern: MAJORITY })
    .catch(tolerate('NamespaceNotFound'));
}

/** Makes, renames or removes the view as configured. */
export async function configureView(series: Series): Promise<void> {
  const { db, name, config } = series;
  const { view: recorded } = await readState(db, name);
  if (config.view !== recorded) {
    if (config.view && (await findView(series, config.view))) {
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
  await refreshView(series);
}

/** Points the series' view, if it has one, at the collections that exist now. */
export async function refreshView(series: Series): Promise<void> {
  const { db, server } = series;
  const { view } = await readState(db, series.name);
  if (!view) return;
  const [existing, members] = await Promise.all([findView(series, view), listMembers(db, series)]);
  const wanted = viewOver(series, members);
  if (isDeepStrictEqual(existing, wanted) || (existing && existing.viewOn !== series.name)) return;
  const { collation, ...source } = wanted;
  if (server.can('collMod') && isDeepStrictEqual(existing?.collation, collation)) {
    await db.command({ collMod: view, ...source, writeConcern: MAJORITY });
  } else {
    await dropView(series, view);
    await db
      .command({ create: view, ...wanted, writeConcern: MAJORITY })
      .catch(tolerate('NamespaceExists'));
  }
}
