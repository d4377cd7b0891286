import type { BSONSerializeOptions, ClientSession, Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import type { Member } from '../catalog/members.js';
import { Feed } from './feed.js';
import { collationFor, readConcernAt, type Layout } from './layout.js';
import { defined } from './options.js';
import type { Query } from './query.js';

/** The layout that a read relied on no longer holds. It never leaves the query layer. */
export class StaleLayout extends Error {
  constructor(readonly documentsMoved = false) {
    super('The collections changed');
  }
}

export interface FeedOptions extends BSONSerializeOptions {
  /** For the replies after the first. */
  batchSize?: number;
}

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

  /** For a layout from an earlier query: checks it while the first commands are under way. */
  recheckLayout(): void {
    const { source } = this.query;
    this.#opening = (async () => {
      // After the caller's own commands, which take longer.
      await Promise.resolve();
      const [hasNothingNew] = await Promise.all([
        source.hasNothingNew(this.layout),
        source.isQuiet(this.layout) || this.#checkState(),
      ]);
      if (!hasNothingNew) throw new StaleLayout();
    })();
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
      maxTimeMS: this.query.timeLeft,
      readConcern: time
        ? { ...(level && { level }), ...readConcernAt(time, this.snapshot) }
        : level && { level },
    });
  }

  /** Opens a find or an aggregate. It fails if the member's name has passed to another collection. */
  feed<T = Document>(
    member: Member | undefined,
    fields: Document,
    { batchSize, ...bson }: FeedOptions = {},
  ): Feed<T> {
    if (this.#isClosed) throw new StaleLayout();
    const { query } = this;
    const { allowDiskUse, hint, let: variables, comment } = query.options;
    const extra = {
      collectionUUID: member?.uuid,
      hint: member && (hint ?? fields.hint),
      allowDiskUse,
      let: variables,
    };
    const session = query.source.sessionAt(this.layout.time);
    const cursor = query.db.runCursorCommand(this.command(member, { ...fields, ...extra }), {
      ...query.driverOptions,
      ...bson,
      session,
    });
    if (batchSize) cursor.setBatchSize(batchSize);
    if (comment !== undefined) cursor.setComment(comment);
    const feed: Feed<T> = new Feed<T>(cursor, session, (isLast) => {
      this.#unconfirmed = true;
      if (isLast) this.#feeds.delete(feed);
    });
    this.#feeds.add(feed);
    return feed;
  }

  /** Runs a command that cannot carry a UUID, and then makes sure that it met the right collection. */
  async unguarded<T>(member: Member, run: (session: ClientSession) => Promise<T>): Promise<T> {
    const { source } = this.query;
    const session = source.sessionAt(this.layout.time);
    const answer = await run(session).finally(() => session.endSession());
    if (!(await source.stillNamed([member]))) throw new StaleLayout();
    this.#unconfirmed = true;
    return answer;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    if (this.#feeds.size > 0)
      await Promise.allSettled([...this.#feeds].map((feed) => feed.close()));
  }

  async #checkState(): Promise<void> {
    const { version, time, state } = this.layout;
    const now = await this.query.source.glance(time);
    if (now.unsettled || now.version !== version) throw new StaleLayout(true);
    if (!isDeepStrictEqual(now.state.settings, state.settings)) throw new StaleLayout();
  }
}
