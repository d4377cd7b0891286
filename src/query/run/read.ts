import type { ClientSession, Document, ReadPreference } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import { openReplies, type ReplyOptions } from '../../mongo/batch-cursor.js';
import type { Member } from '../../series/members.js';
import { defined } from '../plan/options.js';
import { hintOn } from '../plan/targets.js';
import { Feed } from './feed.js';
import { collationFor, readConcernAt, type Layout } from './layout.js';
import type { Query } from './query.js';

/** The layout that a read relied on no longer holds. It never leaves the query layer. */
export class StaleLayout extends Error {
  constructor(readonly documentsMoved = false) {
    super('The collections changed');
  }
}

export type FeedOptions = Pick<ReplyOptions, 'raw' | 'batchSize'>;

/** One try at a query, on one layout. Nothing that it reads may be given out before `confirm`. */
export class Read {
  readonly #feeds = new Set<Feed<unknown>>();
  #opening?: Promise<unknown>;
  #unconfirmed = true;
  #isClosed = false;

  /** At a `snapshot`, the collections are read as they all were at the layout's time. */
  constructor(
    readonly query: Query,
    readonly layout: Layout,
    readonly snapshot = false,
  ) {}

  get readPreference(): ReadPreference {
    return (this.layout.replica ?? this.query.driverOptions).readPreference;
  }

  /** For a layout from an earlier query: checks it while the first commands are under way. */
  recheckLayout(): void {
    const { source } = this.query;
    this.#opening = Promise.all([
      source.hasNothingNew(this.layout),
      source.isQuiet(this.layout) || this.#checkState(),
    ]).then(([hasNothingNew]) => {
      if (!hasNothingNew) throw new StaleLayout();
    });
    this.#opening.catch(() => {});
  }

  /** Throws StaleLayout if what has been read so far could be short or doubled. */
  async confirm(): Promise<void> {
    if (!this.#unconfirmed) return;
    this.#unconfirmed = false;
    await this.#opening;
    if (!this.snapshot && !this.query.source.isQuiet(this.layout)) await this.#checkState();
  }

  /** Adds what every command on a member carries. With no member, it runs on the database. */
  command(member: Member | undefined, fields: Document): Document {
    const { options, readConcern: level } = this.query;
    const { time } = this.layout;
    return defined({
      ...fields,
      collation: options.collation ?? collationFor(this.layout, member),
      comment: options.comment,
      maxTimeMS: this.query.timeLimit.left,
      readConcern: time
        ? { ...(level && { level }), ...readConcernAt(time, this.snapshot) }
        : level && { level },
    });
  }

  /** Opens a find or an aggregate. It fails if the member's name has passed to another collection. */
  feed<T = Document>(
    member: Member | undefined,
    fields: Document,
    options: FeedOptions = {},
  ): Feed<T> {
    if (this.#isClosed) throw new StaleLayout();
    const { query } = this;
    const { allowDiskUse, hint, let: variables } = query.options;
    const command = this.command(member, fields);
    if (member) command.collectionUUID = member.uuid;
    if (member && hintOn(member, hint)) command.hint = hint;
    if (allowDiskUse !== undefined) command.allowDiskUse = allowDiskUse;
    if (variables) command.let = variables;
    const session = query.source.sessionAt(this.layout.time);
    const { readPreference } = this;
    const isOnPrimary = readPreference.mode === 'primary' && !this.layout.isSharded;
    const replies = openReplies<T>(query.db, command, isOnPrimary, {
      session,
      ...query.driverOptions,
      readPreference,
      ...options,
    });
    const feed: Feed<T> = new Feed<T>(replies, session, (isLast) => {
      this.#unconfirmed = true;
      if (isLast) this.#feeds.delete(feed);
    });
    this.#feeds.add(feed);
    return feed;
  }

  /** A command without a UUID, or a branch of a union, may have met another collection or none. */
  async confirmNames(members: Member[]): Promise<void> {
    if (members.length > 0 && !(await this.query.source.stillNamed(members, this.layout)))
      throw new StaleLayout();
  }

  /** For a command that cannot carry a UUID. Its answer counts only after `confirmNames`. */
  async unguarded<T>(run: (session: ClientSession) => Promise<T>): Promise<T> {
    const session = this.query.source.sessionAt(this.layout.time);
    const answer = await run(session).finally(() => session.endSession());
    this.#unconfirmed = true;
    return answer;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    if (this.#feeds.size > 0)
      await Promise.allSettled([...this.#feeds].map((feed) => feed.close()));
  }

  async #checkState(): Promise<void> {
    const { version, time, state, replica } = this.layout;
    const now = await this.query.source.glance(time, false, replica);
    if (now.unsettled || now.version !== version) throw new StaleLayout(true);
    if (!isDeepStrictEqual(now.state.settings, state.settings)) throw new StaleLayout();
  }
}
