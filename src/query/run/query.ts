import type { Abortable, BSONSerializeOptions, Db, ReadPreference } from 'mongodb';
import { driverOf } from '../../mongo/driver.js';
import { BSON_OPTIONS, unsupported, type ReadOptions } from '../plan/options.js';
import { LayoutSource, type LoadedLayout } from './layout.js';
import type { Replica } from './replica.js';
import { TimeLimit } from './time-limit.js';

/** One call by the user: its options, and what lasts from one attempt to the next. */
export class Query {
  readonly driverOptions: BSONSerializeOptions & Abortable & { readPreference: ReadPreference };
  readonly readConcern?: string;
  readonly timeLimit: TimeLimit;
  /** Whether it reads the primary's latest data. */
  readonly readsLatest: boolean;
  /** That of the latest attempt. */
  layout?: LoadedLayout;
  /** Kept while it serves, so that the query does not go back in time. */
  replica?: Replica;

  constructor(
    readonly db: Db,
    readonly source: LayoutSource,
    readonly options: ReadOptions,
  ) {
    const { ReadConcern, ReadPreference } = driverOf(db);
    const readPreference = ReadPreference.fromOptions(options) ?? db.readPreference;
    this.readConcern = (ReadConcern.fromOptions(options) ?? db.readConcern)?.level;
    if (this.readConcern && !['local', 'majority'].includes(this.readConcern)) {
      throw unsupported(`readConcern "${this.readConcern}"`, 'Use local or majority.');
    }
    this.readsLatest = readPreference.mode === 'primary' && this.readConcern !== 'majority';
    this.timeLimit = new TimeLimit(options, driverOf(db));
    this.driverOptions = {
      ...db.bsonOptions,
      raw: false,
      fieldsAsRaw: undefined,
      readPreference,
      signal: this.timeLimit.signal,
    };
    for (const name of BSON_OPTIONS)
      if (options[name] !== undefined) this.driverOptions[name] = options[name];
  }
}
