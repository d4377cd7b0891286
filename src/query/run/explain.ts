import type { Document } from 'mongodb';
import { mostNeeded, type FindSpec } from '../plan/find-spec.js';
import { defined } from '../plan/options.js';
import { asFind, splitPipeline, topOfEach } from '../plan/pipeline.js';
import {
  explainTargets,
  hintOn,
  targetsToScan,
  type CollectionChoice,
  type Target,
} from '../plan/targets.js';
import { parallelGroup } from './aggregate.js';
import { findStrategy } from './find.js';
import { partialCommand } from './partials.js';
import type { Query } from './query.js';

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

  function commandOn(target: Target): Document {
    const { name } = target.member;
    if (spec) {
      const { sort, projection } = spec;
      return { find: name, filter, sort, projection, limit: mostNeeded(spec) };
    }
    if (group)
      return partialCommand([target], { filter, each, group: group.partial }, layout.isSharded);
    const pipeline = [{ $match: target.filter }, ...each, ...topOfEach(rest)];
    return { aggregate: name, pipeline, cursor: {} };
  }

  const collections: Explanation['collections'] = explainTargets(layout, filter);
  for (const target of verbosity ? targetsToScan(layout, filter, query.options.hint) : []) {
    const { collation = layout.collation, hint, let: variables } = query.options;
    const command = defined({
      ...commandOn(target),
      collation,
      hint: hintOn(target.member, hint),
      let: variables,
    });
    const choice = collections.find(({ name }) => name === target.member.name)!;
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
