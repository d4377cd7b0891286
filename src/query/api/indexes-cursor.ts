import type { Document, ListIndexesOptions } from 'mongodb';
import { listSeriesIndexes } from '../../write/indexes/list.js';
import type { Batches } from '../run/attempt.js';
import type { Query } from '../run/query.js';
import { BaseCursor } from './cursor.js';

export class RotatingIndexesCursor extends BaseCursor<Document[string], ListIndexesOptions> {
  clone(): RotatingIndexesCursor {
    return new RotatingIndexesCursor(this.makeQuery, this.options);
  }

  /** A listing takes no read concern, so none is refused. */
  protected override newQuery(): Query {
    return this.makeQuery({ readConcern: 'local', maxTimeMS: this.options.maxTimeMS });
  }

  protected async *run({ db, source }: Query): Batches {
    const documents = await listSeriesIndexes(db, source, this.options);
    if (documents.length > 0) yield { documents };
  }
}
