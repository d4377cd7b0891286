import { Recent } from '../../recent.js';
import { listIndexes } from '../../series/definition.js';
import type { PlanContext } from '../plan/layout.js';
import { fieldsOf } from '../plan/pipeline.js';
import type { ReadRequest } from '../plan/read-plan.js';
import { dependsOnIndexes } from '../plan/top.js';
import type { LayoutSource } from './layout.js';

/** The indexes decide only how fast an answer comes, so they may be a little out of date. */
const LIFETIME_MS = 60_000;

const known = new WeakMap<LayoutSource, Recent<string[] | undefined>>();

async function readIndexed({ db }: LayoutSource, name: string): Promise<string[] | undefined> {
  // A reader who may not list indexes still has the union.
  const indexes = await listIndexes(db, name).catch(() => undefined);
  return indexes?.map(({ key }) => String(fieldsOf(key)[0]![0]));
}

/** The request, with the indexed fields if its plan depends on them. */
export async function withIndexed(
  source: LayoutSource,
  request: ReadRequest,
  context: PlanContext,
): Promise<ReadRequest> {
  const newest = context.layout.members.at(-1);
  if (!newest || !dependsOnIndexes(request, context)) return request;
  if (!known.has(source)) known.set(source, new Recent(LIFETIME_MS));
  const indexed = await known.get(source)!.get(() => readIndexed(source, newest.name));
  return { ...request, indexed } as ReadRequest;
}
