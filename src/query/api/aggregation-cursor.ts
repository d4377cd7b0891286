import type { Document, Sort } from 'mongodb';
import type { ReadOptions } from '../plan/options.js';
import { pipelineRequest } from '../plan/planner.js';
import type { ReadRequest } from '../plan/read-plan.js';
import type { Query } from '../run/query.js';
import { RotatingCursor } from './cursor.js';

export class RotatingAggregationCursor<T = Document> extends RotatingCursor<T> {
  /** @internal */
  constructor(
    makeQuery: (options: ReadOptions) => Query,
    public pipeline: Document[],
    options: ReadOptions,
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

  override map<U>(transform: (document: T) => U): RotatingAggregationCursor<U> {
    return super.map(transform) as RotatingAggregationCursor<U>;
  }

  clone(): RotatingAggregationCursor<T> {
    return new RotatingAggregationCursor(this.makeQuery, [...this.pipeline], this.options);
  }

  protected request(buffered: boolean): ReadRequest {
    return pipelineRequest(this.pipeline, buffered);
  }
}
