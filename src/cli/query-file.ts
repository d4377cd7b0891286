import { createReadStream } from 'node:fs';
import { messageOf, RotateError } from '../errors.js';

/** MongoDB takes no larger command. */
const LARGEST = 16 * 2 ** 20;
/** Windows PowerShell redirects to UTF-16, with one of these marks. */
const MARKED_ENCODINGS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

async function readText(input: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of input) {
    if ((size += chunk.length) > LARGEST)
      throw new Error('it is larger than 16 MB. Split it into several queries');
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const encoding = MARKED_ENCODINGS[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes('\0')) return text;
  } catch {
    // Refused below, like text with NUL bytes.
  }
  throw new Error('it is not UTF-8 text. Save it as UTF-8');
}

/** The text of a filter or a pipeline: as typed, from a file with @FILE, or from standard input with -. */
export async function queryText(what: string, argument?: string): Promise<string | undefined> {
  if (argument !== '-' && !argument?.startsWith('@')) return argument;
  const path = argument.replace(/^@/, '');
  try {
    if (!path) throw new Error('no file is named. Put its path straight after the @');
    const text = await readText(path === '-' ? process.stdin : createReadStream(path));
    if (text.trim()) return text;
    // Taken for {}, the output of a command that failed would match every document.
    throw new Error(`it is empty. Write the ${what} in it`);
  } catch (cause) {
    const source = path === '-' ? 'standard input' : argument;
    throw new RotateError('USAGE', `Cannot read the ${what} from ${source}: ${messageOf(cause)}.`);
  }
}
