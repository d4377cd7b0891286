import type { Document } from 'mongodb';

/** Atlas Free and Flex allow 50 stages in a pipeline, and most are left for the user's own. */
const MOST_UNIONS = 12;

export interface Branch {
  name: string;
  stages: Document[];
}

/** One aggregation over all the branches in order. There must be at least one. */
export function union(branches: Branch[]): Branch {
  const [first, ...others] = branches as [Branch, ...Branch[]];
  const size = Math.ceil(others.length / MOST_UNIONS);
  const unions: Document[] = [];
  for (let start = 0; start < others.length; start += size) {
    const { name, stages } = union(others.slice(start, start + size));
    unions.push({ $unionWith: { coll: name, pipeline: stages } });
  }
  return { name: first.name, stages: [...first.stages, ...unions] };
}
