import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { toExtendedJson } from '../mongo/to-json.js';
import type { Explanation } from '../query/run/explain.js';
import { printable } from '../text.js';
import type { Arguments } from './invocation.js';
import { print, printJson, write } from './output.js';

export function outputFormat({ json, format }: Arguments, usual = 'ndjson'): string {
  if (json && format && format !== 'json')
    throw new RotateError('USAGE', `--json and --format ${format} disagree. Give one of them.`);
  return format ?? (json ? 'json' : usual);
}

/** As one array for `json`, and else a document a line. No batch may be empty. */
export async function printDocuments(
  batches: AsyncIterable<Document[]>,
  format: string,
): Promise<void> {
  if (format !== 'json') {
    for await (const batch of batches) await print(batch.map(toExtendedJson).join('\n'));
    return;
  }
  let opening = '[\n';
  for await (const batch of batches) {
    await write(opening + batch.map(toExtendedJson).join(',\n'));
    opening = ',\n';
  }
  await print(opening === '[\n' ? '[]' : '\n]');
}

export function printExplanation(explanation: Explanation, { json }: Arguments): Promise<void> {
  if (json) return printJson(JSON.parse(toExtendedJson(explanation)));
  const lines = [...(explanation.exports ?? []), ...explanation.collections].map((one) =>
    printable(
      `${one.read ? 'read' : 'skip'}  ${'location' in one ? one.location : one.name}: ${one.reason}`,
    ),
  );
  return print(`strategy: ${explanation.strategy}`, ...lines);
}
