import type { CollationOptions, Document, Hint, Sort, SortDirection } from 'mongodb';
import {
  sortOrder,
  unsupported,
  type ReadOptions,
  type RotatingFindOptions,
} from '../plan/options.js';
import { findRequest } from '../plan/planner.js';
import type { FindRequest } from '../plan/read-plan.js';
import { count } from '../run/execute.js';
import { explain, type Explanation } from '../run/explain.js';
import type { Query } from '../run/query.js';
import { RotatingCursor } from './cursor.js';

function refuse(method: string): never {
  throw unsupported(`The option "${method}"`, 'Use one collection directly.');
}

export class RotatingFindCursor<T = Document> extends RotatingCursor<T, RotatingFindOptions> {
  /** @internal */
  constructor(
    makeQuery: (options: ReadOptions) => Query,
    private criteria: Document,
    options: RotatingFindOptions,
  ) {
    super(makeQuery, options);
  }

  filter(filter: Document): this {
    this.assertUnstarted();
    this.criteria = filter;
    return this;
  }

  sort(sort: Sort | string, direction?: SortDirection): this {
    return this.set({ sort: sortOrder(sort, direction) as Sort });
  }

  skip(skip: number): this {
    return this.set({ skip });
  }

  limit(limit: number): this {
    return this.set({ limit });
  }

  project<U extends Document = Document>(projection: Document): RotatingFindCursor<U> {
    return this.set({ projection }) as RotatingFindCursor<unknown> as RotatingFindCursor<U>;
  }

  collation(collation: CollationOptions): this {
    return this.set({ collation });
  }

  hint(hint: Hint): this {
    return this.set({ hint });
  }

  comment(comment: string): this {
    return this.set({ comment });
  }

  allowDiskUse(allowDiskUse = true): this {
    return this.set({ allowDiskUse });
  }

  min(): never {
    return refuse('min');
  }

  max(): never {
    return refuse('max');
  }

  returnKey(): never {
    return refuse('returnKey');
  }

  showRecordId(): never {
    return refuse('showRecordId');
  }

  override map<U>(transform: (document: T) => U): RotatingFindCursor<U> {
    return super.map(transform) as RotatingFindCursor<U>;
  }

  clone(): RotatingFindCursor<T> {
    return new RotatingFindCursor(this.makeQuery, this.criteria, this.options);
  }

  async count(): Promise<number> {
    const query = this.newQuery();
    return query.timeLimit.count(() => count(query, this.request(false)));
  }

  /** @internal */
  explainCount(): Promise<Explanation> {
    return explain(this.newQuery(), { ...this.request(false), kind: 'count' });
  }

  protected request(buffered: boolean): FindRequest {
    return findRequest(this.criteria, this.options, buffered);
  }
}
