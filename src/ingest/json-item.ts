import type { Document } from 'mongodb';
import { parseJson } from '../mongo/extended-json.js';
import type { TextItem } from './item.js';

export interface ParsedJson {
  document: Document;
  /** It has a NaN or an Infinity, which JSON forbids. Python writes them, and mongoimport reads them. */
  isLenient?: boolean;
}

// Each quote that is not escaped begins or ends a string.
const QUOTE_OR_NON_FINITE = /\\.|"|(?<![\w-])(?:NaN|-?Infinity)\b/g;
const FIXES: [RegExp, string][] = [
  [
    /[:[] ?(?:ObjectId|ISODate|Number\w{3,7}|Long|UUID)\(/,
    'export it with mongoexport, not from a shell',
  ],
  [/^\{ ?[^"\s}]/, 'put its keys and strings in double quotes'],
  [/, ?[}\]]/, 'take out the comma before a closing bracket'],
];

function wrapNonFinite(text: string): string {
  let inString = false;
  return text.replace(QUOTE_OR_NON_FINITE, (token) => {
    if (token === '"') inString = !inString;
    return inString || /^["\\]/.test(token) ? token : `{"$numberDouble":"${token}"}`;
  });
}

function parse(text: string, zone: string): Document | undefined {
  try {
    return parseJson(text, zone) as Document;
  } catch (error) {
    if ((error as Error).name !== 'SyntaxError') throw error;
    return undefined;
  }
}

/** Throws with the reason if the item is not a JSON object. */
export function parseJsonItem(item: TextItem, zone: string): ParsedJson {
  const { text } = item;
  const document = parse(text, zone);
  if (document) return { document };
  const lenient = parse(wrapNonFinite(text), zone);
  if (lenient) return { document: lenient, isLenient: true };
  const fix =
    FIXES.find(([sign]) => sign.test(text))?.[1] ??
    (item.document ? 'check its quotes and commas' : 'write one whole object a line');
  throw new Error(`it is not valid JSON: ${fix}`);
}
