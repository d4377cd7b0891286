import { once } from 'node:events';
import { styleText } from 'node:util';
import { printable } from '../text.js';

export const EXIT = { done: 0, failed: 1, usage: 2, needsPerson: 3 } as const;

/** Waits when the reader is slower than we are. */
export async function write(text: string | Buffer): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

export function print(...lines: string[]): Promise<void> {
  return write(lines.map((line) => `${line}\n`).join(''));
}

export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value, null, 2));
}

/** Hides every URI: one typed in the wrong place would be echoed, password and all. */
export function warn(message: string): void {
  process.stderr.write(
    `${printable(message).replace(/\b[\w+]{1,20}:\/\/\S.*@\S*|\bmongodb(\+srv)?:\/\/\S+/g, '<URI>')}\n`,
  );
}

export function style(format: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(format, text) : text;
}
