import type { Document } from 'mongodb';
import { parallelGroup } from './aggregate.js';
import { findStrategy } from './find.js';
import { mostNeeded, type FindSpec } from './find-spec.js';
import { defined } from './options.js';
import { asFind, splitPipeline, topOfEach } from './pipeline.js';
import type { Query } from './query.js';
import { explainTargets, type CollectionChoice } from './targets.js';

export interface Explanation {
  strategy: string;
  /** `plan` is the server's own explanation, there when a verbosity was given. */
  collections: (CollectionChoice & { plan?: Document })[];
}

export async function explain(
  query: Query,
  subject: FindSpec | Document[],
  verbosity?: string,
): Promise<Explanation> {
  const layout = await query.source.load();
  const spec = Array.isArray(subject) ? asFind(subject) : subject;
  const { filter, each, rest } = spec
    ? { ...spec, each: [], rest: [] }
    : splitPipeline(subject as Document[]);
  const group = await parallelGroup(query, rest);
  const commandOn = (name: string): Document =>
    spec
      ? {
          find: name,
          filter,
          sort: spec.sort,
          projection: spec.projection,
          limit: mostNeeded(spec),
        }
      : {
          aggregate: name,
          pipeline: [
            { $match: filter },
            ...each,
            ...(group ? [{ $group: group.partial }] : topOfEach(rest)),
          ],
          cursor: {},
        };

  const collections: Explanation['collections'] = explainTargets(layout, filter);
  for (const choice of verbosity ? collections.filter(({ read }) => read) : []) {
    const { collation = layout.collation, hint, let: variables } = query.options;
    const command = defined({ ...commandOn(choice.name), collation, hint, let: variables });
    choice.plan = await query.db.command({ explain: command, verbosity }, query.driverOptions);
  }
  return {
    strategy: spec
      ? findStrategy(spec, layout.shape.time)
      : group
        ? 'group each, then combine'
        : 'union on the server',
    collections,
  };
}
