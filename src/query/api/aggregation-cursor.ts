import type { Document, Sort } from 'mongodb';
import { copyOfOptions } from '../../mongo/copy.js';
import { explainOutput, writeOutput } from '../../write/output.js';
import type { ReadOptions } from '../plan/options.js';
import { outputOf, type Output, type RotatingAggregateOptions } from '../plan/output.js';
import { pipelineRequest } from '../plan/planner.js';
import type { ReadRequest } from '../plan/read-plan.js';
import type { Batches } from '../run/attempt.js';
import { type Explanation, type Verbosity } from '../run/explain.js';
import type { Query } from '../run/query.js';
import { RotatingCursor } from './cursor.js';

/** A pipeline that writes gives no documents. */
async function* writing(query: Query, output: Output): Batches {
  await writeOutput(query, output);
  yield* [];
}

export class RotatingAggregationCursor<T = Document> extends RotatingCursor<
  T,
  RotatingAggregateOptions
> {
  /** @internal */
  constructor(
    makeQuery: (options: ReadOptions) => Query,
    public pipeline: Document[],
    options: RotatingAggregateOptions,
  ) {
    super(makeQuery, options);
  }

  addStage<U = T>(stage: Document): RotatingAggregationCursor<U> {
    this.assertUnstarted();
    this.pipeline = [...this.pipeline, stage];
    return this as RotatingAggregationCursor<unknown> as RotatingAggregationCursor<U>;
  }

  match($match: Document): RotatingAggregationCursor<T> {
    return this.addStage({ $match });
  }

  group<U = T>($group: Document): RotatingAggregationCursor<U> {
    return this.addStage({ $group });
  }

  project<U extends Document = Document>($project: Document): RotatingAggregationCursor<U> {
    return this.addStage({ $project });
  }

  sort($sort: Sort): RotatingAggregationCursor<T> {
    return this.addStage({ $sort });
  }

  skip($skip: number): RotatingAggregationCursor<T> {
    return this.addStage({ $skip });
  }

  limit($limit: number): RotatingAggregationCursor<T> {
    return this.addStage({ $limit });
  }

  lookup($lookup: Document): RotatingAggregationCursor<T> {
    return this.addStage({ $lookup });
  }

  redact($redact: Document): RotatingAggregationCursor<T> {
    return this.addStage({ $redact });
  }

  unwind($unwind: Document | string): RotatingAggregationCursor<T> {
    return this.addStage({ $unwind });
  }

  out($out: { db: string; coll: string } | string): RotatingAggregationCursor<T> {
    return this.addStage({ $out });
  }

  geoNear($geoNear: Document): RotatingAggregationCursor<T> {
    return this.addStage({ $geoNear });
  }

  override map<U>(transform: (document: T) => U): RotatingAggregationCursor<U> {
    return super.map(transform) as RotatingAggregationCursor<U>;
  }

  clone(): RotatingAggregationCursor<T> {
    return new RotatingAggregationCursor(this.makeQuery, [...this.pipeline], this.options);
  }

  override async explain(verbosity?: Verbosity): Promise<Explanation> {
    const output = outputOf(this.pipeline);
    return output ? explainOutput(this.newQuery(), output, verbosity) : super.explain(verbosity);
  }

  protected override newQuery(): Query {
    if (!outputOf(this.pipeline)) return super.newQuery();
    return this.makeQuery({ ...copyOfOptions(this.options), readPreference: 'primary' });
  }

  protected override run(query: Query, buffered: boolean): Batches {
    const output = outputOf(this.pipeline);
    return output ? writing(query, output) : super.run(query, buffered);
  }

  protected request(buffered: boolean): ReadRequest {
    return pipelineRequest(this.pipeline, buffered);
  }
}
