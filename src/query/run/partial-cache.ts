import { tolerate } from '../../mongo/errors.js';
import { splitDocuments } from '../../mongo/raw.js';
import { editStamp, STATE } from '../../series/state.js';
import { readSizes } from '../../series/stats.js';
import { readPartials, storePartials, type Partial } from '../../series/stored-results.js';
import type { Command } from '../plan/commands.js';
import type { ReadAttempt } from './attempt.js';
import { mapConcurrently } from './concurrently.js';
import { findOn } from './replica.js';

/** How long a replica gets to catch up, before a query does without stored results. */
const CATCH_UP_MS = 50;

/** The stored results for one attempt's commands, on a series that is `appendOnly`. */
export class PartialCache {
  readonly #stamps = new Map<Command, string>();
  readonly #fresh: Partial[] = [];
  #stored?: Promise<Map<string, Partial>>;

  constructor(
    private readonly attempt: ReadAttempt,
    private readonly commands: Command[],
  ) {}

  /** Call it before working out rows to `set`, so that their stamp is older than they are. */
  async get(command: Command): Promise<Buffer[] | undefined> {
    const entry = command.storedAs && (await (this.#stored ??= this.#load())).get(command.storedAs);
    if (!entry || entry.stamp !== this.#stamps.get(command)) return undefined;
    return splitDocuments(Buffer.from(entry.rows)).documents;
  }

  set(command: Command, rows: Buffer[]): void {
    const stamp = this.#stamps.get(command);
    if (stamp === undefined) return;
    const archives = command.members.map(({ uuid }) => uuid);
    this.#fresh.push({ _id: command.storedAs!, archives, stamp, rows: Buffer.concat(rows) });
  }

  /** A reader who may not write, or cannot just now, still has the right answer. */
  async store(): Promise<void> {
    await storePartials(this.attempt.query.source.db, this.#fresh).catch(() => {});
  }

  async #load(): Promise<Map<string, Partial>> {
    const { source } = this.attempt.query;
    const commands = this.commands.filter(({ storedAs }) => storedAs);
    const [{ state, version }, stored, sizes] = await Promise.all([
      source.readState(),
      readPartials(
        source.db,
        commands.map(({ storedAs }) => storedAs!),
      ),
      mapConcurrently(commands, ({ members }) =>
        readSizes(
          source.db,
          members.map(({ name }) => name),
        ),
      ),
    ]);
    const edits = editStamp(state);
    if (
      edits !== undefined &&
      version === this.attempt.layout.version &&
      (await this.#isCaughtUp())
    ) {
      for (const [position, command] of commands.entries())
        this.#stamps.set(command, JSON.stringify([version, edits, sizes[position]]));
    }
    return stored;
  }

  /** The stamps describe the primary's data, which a replica may not have yet. */
  async #isCaughtUp(): Promise<boolean> {
    const { source } = this.attempt.query;
    const { replica } = this.attempt.layout;
    if (!replica) return true;
    const readConcern = { afterClusterTime: (await source.readState()).time!.clusterTime };
    const find = { find: STATE, readConcern, maxTimeMS: CATCH_UP_MS };
    return Boolean(await findOn(source.db, replica, find).catch(tolerate('MaxTimeMSExpired')));
  }
}
