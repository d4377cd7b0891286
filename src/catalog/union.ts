import type { Document } from 'mongodb';

// Some 8.x builds allow only 200 stages in a pipeline.
const GROUP_SIZE = 50;

export interface Branch {
  name: string;
  stages: Document[];
}

/** One aggregation over all the branches in order. There must be at least one. */
export function union(branches: Branch[]): Branch {
  if (branches.length > GROUP_SIZE) {
    const groups = Array.from({ length: Math.ceil(branches.length / GROUP_SIZE) }, (_, group) =>
      union(branches.slice(group * GROUP_SIZE, (group + 1) * GROUP_SIZE)),
    );
    return union(groups);
  }
  const [first, ...others] = branches as [Branch, ...Branch[]];
  const unions = others.map(({ name, stages }) => ({
    $unionWith: { coll: name, pipeline: stages },
  }));
  return { name: first.name, stages: [...first.stages, ...unions] };
}
