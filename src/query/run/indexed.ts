import { Recent } from '../../recent.js';
import { listIndexes } from '../../series/definition.js';
import { mayBeByKey } from '../plan/by-key.js';
import type { PlanContext } from '../plan/layout.js';
import { fieldsOf } from '../plan/pipeline.js';
import type { IndexedFields, ReadRequest } from '../plan/read-plan.js';
import { dependsOnIndexes } from '../plan/top.js';
import type { LayoutSource } from './layout.js';

/** The indexes decide only how fast an answer comes, so they may be a little out of date. */
const LIFETIME_MS = 60_000;

const known = new WeakMap<LayoutSource, Recent<IndexedFields[] | undefined>>();

async function readIndexed(
  { db }: LayoutSource,
  name: string,
): Promise<IndexedFields[] | undefined> {
  // A reader who may not list indexes still has the union.
  const indexes = await listIndexes(db, name).catch(() => undefined);
  return indexes
    ?.filter(({ hidden }) => !hidden)
    .map(({ key, unique }) => ({
      paths: fieldsOf(key).map(([path]) => String(path)),
      isUnique: Boolean(unique),
    }));
}

/** The request, with the indexed fields if its plan depends on them. */
export async function withIndexed(
  source: LayoutSource,
  request: ReadRequest,
  context: PlanContext,
): Promise<ReadRequest> {
  const newest = context.layout.members.at(-1);
  if (!newest || !(mayBeByKey(request) || dependsOnIndexes(request, context))) return request;
  if (!known.has(source)) known.set(source, new Recent(LIFETIME_MS));
  const indexed = await known.get(source)!.get(() => readIndexed(source, newest.name));
  return { ...request, indexed } as ReadRequest;
}
