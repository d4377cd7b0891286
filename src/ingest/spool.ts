import { randomUUID } from 'node:crypto';
import { open, unlink, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, RotateError } from '../errors.js';

/** Keeps what was read from a pipe: the start in memory, and the rest in an unlinked temporary file. */
export class Spool {
  readonly #chunks: (Buffer | { position: number; length: number } | undefined)[] = [];
  #bytes = 0;
  #file?: FileHandle;
  #isLastTime = false;
  /** Kept once the pipe has ended or failed, so that every read of it ends the same way. */
  #pulling?: Promise<boolean>;

  constructor(
    private readonly pipe: AsyncIterator<Buffer>,
    private readonly mostInMemory: number,
    /** The message for when the temporary file cannot be written. */
    private readonly refusal: (folder: string, why: string) => string,
  ) {}

  /** Reads the pipe to its end. */
  async fill(): Promise<void> {
    while (await (this.#pulling ??= this.#pull()));
  }

  async *read(): AsyncGenerator<Buffer> {
    for (let next = 0; ; next++) {
      while (next === this.#chunks.length) if (!(await (this.#pulling ??= this.#pull()))) return;
      const chunk = this.#chunks[next]!;
      if (Buffer.isBuffer(chunk)) yield chunk;
      else yield (await this.#file!.read({ ...chunk, buffer: Buffer.alloc(chunk.length) })).buffer;
    }
  }

  async *readLastTime(): AsyncGenerator<Buffer> {
    this.#isLastTime = true;
    let next = 0;
    for await (const chunk of this.read()) {
      this.#chunks[next++] = undefined;
      yield chunk;
    }
  }

  async close(): Promise<void> {
    // Not waited for, as an idle pipe may never answer.
    this.pipe.return?.().catch(() => {});
    await this.#file?.close();
  }

  async #pull(): Promise<boolean> {
    const next = await this.pipe.next();
    if (next.done) return false;
    const fits = this.#isLastTime || (this.#bytes += next.value.length) <= this.mostInMemory;
    this.#chunks.push(fits ? next.value : await this.#store(next.value));
    this.#pulling = undefined;
    return true;
  }

  async #store(chunk: Buffer): Promise<{ position: number; length: number }> {
    try {
      if (!this.#file) {
        const path = join(tmpdir(), `mongo-rotate-${randomUUID()}`);
        this.#file = await open(path, 'ax+', 0o600);
        await unlink(path);
      }
      const { size: position } = await this.#file.stat();
      await this.#file.appendFile(chunk);
      return { position, length: chunk.length };
    } catch (cause) {
      throw new RotateError('FAILED', this.refusal(tmpdir(), messageOf(cause)), { cause });
    }
  }
}
