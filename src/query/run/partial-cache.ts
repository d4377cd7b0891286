import { tolerate } from '../../mongo/errors.js';
import { splitDocuments } from '../../mongo/raw.js';
import { editStamp, STATE } from '../../series/state.js';
import { readSizes } from '../../series/stats.js';
import {
  readPartials,
  reservePartials,
  storePartials,
  type Partial,
} from '../../series/stored-results.js';
import type { Command } from '../plan/commands.js';
import type { ReadAttempt } from './attempt.js';
import { mapConcurrently } from './concurrently.js';
import { exportOf, stampOf } from './exports/open-export.js';
import { findOn } from './replica.js';

/** How long a replica gets to catch up, before a query does without stored results. */
const CATCH_UP_MS = 50;

/** The stored results for one attempt's commands, on a series that is `appendOnly`. */
export class PartialCache {
  readonly #stamps = new Map<Command, string>();
  readonly #fresh: Omit<Partial, 'archives'>[] = [];
  #reserved?: string;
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
    this.#fresh.push({ _id: command.storedAs!, stamp, rows: Buffer.concat(rows) });
  }

  /** A reader who may not write, or cannot just now, still has the right answer. */
  async store(): Promise<void> {
    if (this.#reserved)
      await storePartials(this.attempt.query.source.db, this.#reserved, this.#fresh).catch(
        () => {},
      );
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
      mapConcurrently(commands, async ({ members, exported }) =>
        exported
          ? stampOf(await exportOf(members[0]!).manifest())
          : readSizes(
              source.db,
              members.map(({ name }) => name),
              this.attempt.layout.isSharded,
            ),
      ),
    ]);
    const edits = editStamp(state);
    if (edits === undefined || version !== this.attempt.layout.version) return stored;
    for (const [position, command] of commands.entries()) {
      // Nothing that happens to the collections changes an export.
      const stamp = command.exported ? [sizes[position]] : [version, edits, sizes[position]];
      this.#stamps.set(command, JSON.stringify(stamp));
    }
    const missing = commands
      .filter((command) => stored.get(command.storedAs!)?.stamp !== this.#stamps.get(command))
      .map(({ storedAs, members }) => ({
        _id: storedAs!,
        archives: members.flatMap(({ uuid }) => uuid ?? []),
      }));
    if (missing.length > 0)
      this.#reserved = await reservePartials(source.db, missing).catch(() => undefined);
    if (!(await this.#isCaughtUp())) this.#stamps.clear();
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
