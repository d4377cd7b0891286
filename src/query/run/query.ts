/* eslint-disable @typescript-eslint/no-base-to-string -- It misreads the driver's Timestamp type. */
import {
  type Abortable,
  type BSONSerializeOptions,
  type ClientSession,
  type Db,
  type ReadPreference,
  type Timestamp,
} from 'mongodb';
import { driverOf } from '../../mongo/driver.js';
import {
  checkSession,
  snapshotOf,
  withoutTimeout,
  type SessionSnapshot,
} from '../../mongo/transactions.js';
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
  /** In a transaction or a snapshot session. Otherwise commands go in sessions of their own. */
  readonly snapshot?: SessionSnapshot;
  /** In a causally consistent session, the time of the last operation that it must see. */
  readonly after?: Timestamp;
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
    const { session } = options;
    if (session) checkSession(db, session);
    this.snapshot = snapshotOf(session);
    if (this.snapshot) this.db = withoutTimeout(db);
    this.after =
      !this.snapshot && session?.supports.causalConsistency ? session.operationTime : undefined;
    const readPreference = ReadPreference.fromOptions(options) ?? db.readPreference;
    const level = (ReadConcern.fromOptions(options) ?? db.readConcern)?.level;
    // A snapshot has its own. `available` only allows what `local` does not give.
    if (!this.snapshot) this.readConcern = level === 'available' ? 'local' : level;
    if (this.readConcern && !['local', 'majority'].includes(this.readConcern)) {
      throw unsupported(
        `readConcern "${this.readConcern}"`,
        'Use local or majority, a snapshot session or a transaction.',
      );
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

  /** Lets the caller's session know what a command in `own` has seen. */
  observe(own: ClientSession): void {
    const { session } = this.options;
    if (!session || session === own) return;
    if (own.clusterTime) session.advanceClusterTime(own.clusterTime);
    if (own.operationTime && session.supports.causalConsistency)
      session.advanceOperationTime(own.operationTime);
  }
}
