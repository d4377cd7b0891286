import type { CollationOptions, Document, Hint, Sort, SortDirection } from 'mongodb';
import { RotateError } from '../../errors.js';
import { copyOfOptions } from '../../mongo/copy.js';
import {
  sortOrder,
  readOptions,
  type ReadOptions,
  type RotatingFindOptions,
} from '../plan/options.js';
import { countSpec, findRequest } from '../plan/planner.js';
import type { FindRequest } from '../plan/read-plan.js';
import { count } from '../run/execute.js';
import { explain, type Explanation } from '../run/explain.js';
import type { Query } from '../run/query.js';
import { RotatingCursor } from './cursor.js';

const MODIFIERS = new Map([
  ['$comment', 'comment'],
  ['$explain', 'explain'],
  ['$hint', 'hint'],
  ['$max', 'max'],
  ['$maxTimeMS', 'maxTimeMS'],
  ['$min', 'min'],
  ['$orderby', 'sort'],
  ['$returnKey', 'returnKey'],
  ['$showDiskLoc', 'showRecordId'],
]);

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

  /** It bears only on a tailable cursor. */
  maxAwaitTimeMS(maxAwaitTimeMS: number): this {
    return this.set({ maxAwaitTimeMS });
  }

  min(min: Document): this {
    return this.set({ min });
  }

  max(max: Document): this {
    return this.set({ max });
  }

  returnKey(returnKey: boolean): this {
    return this.set({ returnKey });
  }

  showRecordId(showRecordId: boolean): this {
    return this.set({ showRecordId });
  }

  addQueryModifier(name: string, value: string | boolean | number | Document): this {
    if (name === '$query') return this.filter(value as Document);
    const option = MODIFIERS.get(name);
    if (option) return this.set({ [option]: value });
    throw new RotateError('USAGE', `"${name}" is not a query modifier.`);
  }

  override map<U>(transform: (document: T) => U): RotatingFindCursor<U> {
    return super.map(transform) as RotatingFindCursor<U>;
  }

  clone(): RotatingFindCursor<T> {
    return new RotatingFindCursor(this.makeQuery, this.criteria, this.options);
  }

  async count(more?: RotatingFindOptions): Promise<number> {
    const options = copyOfOptions({ ...this.options, ...readOptions(more) });
    const query = this.makeQuery(options);
    return query.timeLimit.count(() => count(query, countSpec(this.criteria, options)));
  }

  /** @internal */
  explainCount(): Promise<Explanation> {
    return explain(this.newQuery(), { ...this.request(false), kind: 'count' });
  }

  protected request(buffered: boolean): FindRequest {
    return findRequest(this.criteria, this.options, buffered);
  }
}
