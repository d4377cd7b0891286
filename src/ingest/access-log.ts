import type { Document } from 'mongodb';
import { isUtf8 } from 'node:buffer';
import { isIP } from 'node:net';
import { parseInstant } from '../model/instant.js';

export interface ParsedLine {
  document: Document;
  /** The part of the line that identifies it, even if the rest had yet to be written. */
  identity: string;
}

const MONTHS = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];
const TIMESTAMP =
  /^(\d\d)\/(\w{3})\/([12]\d{3}):([01]\d|2[0-3]):([0-5]\d):([0-5]\d) ([+-])([01]\d):?([0-5]\d)$/;
const STATUS_AND_SIZE = / (\d{3}|-) (\d{1,15}|-)(?= |$)/y;
const METHOD = /^[A-Z][A-Z_-]{0,31}$/;
const VIRTUAL_HOST = /^(?:[\w*.-]{1,255}|\[?[\da-f:]{2,45}\]?)(?::\d{1,5})?$/i;
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', v: '\v' };
const NOT_A_LOG = 'it is neither a common or combined access log line nor a JSON object';

function readTime(text: string, zone: string): Date {
  const parts = TIMESTAMP.exec(text);
  const month = parts ? MONTHS.indexOf(parts[2]!) : -1;
  if (!parts || month < 0) return parseInstant(text, zone);
  const day = Number(parts[1]);
  const local = Date.UTC(
    Number(parts[3]),
    month,
    day,
    Number(parts[4]),
    Number(parts[5]),
    Number(parts[6]),
  );
  if ((day < 1 || day > 28) && new Date(local).getUTCDate() !== day)
    throw new Error(`${text} is not a date`);
  const offset = (Number(parts[8]) * 60 + Number(parts[9])) * 60_000;
  return new Date(parts[7] === '+' ? local - offset : local + offset);
}

/** Apache writes \" and \xhh, nginx only \xhh. Bytes that are not UTF-8 stay as they were written. */
function unescaped(text: string): string {
  if (!text.includes('\\')) return text;
  const bytes = Buffer.from(
    Buffer.from(text)
      .toString('latin1')
      .replace(/\\(?:x([\da-fA-F]{2})|(["\\nrtbv]))/g, (_all, hex?: string, letter = '') =>
        hex
          ? String.fromCharCode(parseInt(hex, 16))
          : (ESCAPES[letter as string] ?? (letter as string)),
      ),
    'latin1',
  );
  return isUtf8(bytes) ? bytes.toString() : text;
}

/** Where the quoted text that begins at `start` ends: at its closing quote, or with the line. */
function endOfQuoted(line: string, start: number): number {
  for (let quote = line.indexOf('"', start); quote >= 0; quote = line.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (line[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return line.length;
}

function upToStatus(line: string, afterRequest: number): string {
  return line.slice(0, afterRequest + (line[afterRequest + 2] === '-' ? 3 : 5));
}

function setText(document: Document, field: string, text: string): void {
  if (text !== '-' && text !== '') document[field] = unescaped(text);
}

function setRequest(document: Document, request: string): void {
  const afterMethod = request.indexOf(' ');
  const method = request.slice(0, afterMethod);
  // What a scanner or a TLS handshake sends is no request line, and is kept as it is.
  if (afterMethod < 0 || !METHOD.test(method)) return setText(document, 'request', request);
  const lastSpace = request.lastIndexOf(' ');
  const hasProtocol = lastSpace > afterMethod && request.startsWith('HTTP/', lastSpace + 1);
  const target = request.slice(afterMethod + 1, hasProtocol ? lastSpace : undefined);
  const mark = target.indexOf('?');
  document.method = method;
  setText(document, 'path', mark < 0 ? target : target.slice(0, mark));
  if (mark >= 0) setText(document, 'query', target.slice(mark + 1));
  if (hasProtocol) document.protocol = request.slice(lastSpace + 1);
}

/** Whether the "-" of an absent logname comes later than second, where it would be taken for the user. */
export function hasFieldsBeforeHost(line: string): boolean {
  const afterLogname = line.indexOf(' ', line.indexOf(' ') + 1);
  return includesLogname(line.slice(afterLogname + 1, line.lastIndexOf(' [', line.indexOf('] "'))));
}

/** A user's name with a lone "-" in it has taken in the logname, and so is no name. */
function includesLogname(text: string): boolean {
  return text.startsWith('- ') || text.includes(' - ');
}

/** Reads what comes before the logname: perhaps a virtual host, then the client or a list of proxies. */
function setClient(document: Document, text: string): void {
  let start = text.lastIndexOf(' ');
  while (start > 0 && text[start - 1] === ',') start = text.lastIndexOf(' ', start - 1);
  if (start > 0) {
    const before = text.slice(0, start);
    // A bare address could as well be a proxy's.
    setText(document, VIRTUAL_HOST.test(before) && !isIP(before) ? 'vhost' : 'prefix', before);
  }
  const client = text.slice(start + 1);
  if (!client.includes(',')) return setText(document, 'host', client);
  const addresses = client.split(',').map((address) => unescaped(address.trim()));
  // X-Forwarded-For names the client first.
  if (addresses[0] !== '-' && addresses[0] !== '') document.host = addresses[0];
  document.forwarded_for = addresses;
}

/** Reads a common or combined log line in one pass. Throws with the reason if it is not one. */
export function parseAccessLog(line: string, zone: string): ParsedLine {
  let afterHost = line.indexOf(' ');
  if (hasFieldsBeforeHost(line)) {
    afterHost = line.indexOf(' - ');
    // In "proxy - - -", the first is the client's.
    if (line.startsWith(' - - - [', afterHost)) afterHost += 2;
  } else while (line[afterHost - 1] === ',') afterHost = line.indexOf(' ', afterHost + 1);
  const afterLogname = line.indexOf(' ', afterHost + 1);
  const afterTime = line.indexOf('] "');
  const beforeTime = line.lastIndexOf(' [', afterTime);
  if (afterHost < 1 || afterTime < 0 || afterLogname < 0 || beforeTime <= afterLogname)
    throw new Error(NOT_A_LOG);
  const user = line.slice(afterLogname + 1, beforeTime);
  if (includesLogname(user)) throw new Error('it has extra fields before the time: cut them off');

  const afterRequest = endOfQuoted(line, afterTime + 3);
  STATUS_AND_SIZE.lastIndex = afterRequest + 1;
  const [, status, size] = STATUS_AND_SIZE.exec(line) ?? [];
  if (!status) throw new Error('it has no status and size after the request');

  const document: Document = {};
  setClient(document, line.slice(0, afterHost));
  setText(document, 'logname', line.slice(afterHost + 1, afterLogname));
  setText(document, 'user', user === '""' ? '' : user);
  document.time = readTime(line.slice(beforeTime + 2, afterTime), zone);
  setRequest(document, line.slice(afterTime + 3, afterRequest));
  if (status !== '-') document.status = Number(status);
  if (size !== '-') document.response_size = Number(size);

  let position = STATUS_AND_SIZE.lastIndex;
  for (const field of ['referrer', 'user_agent']) {
    if (!line.startsWith(' "', position)) break;
    const end = endOfQuoted(line, position + 2);
    setText(document, field, line.slice(position + 2, end));
    position = end + 1;
  }
  // nginx ends each line with the proxies that the request passed, or "-" for none.
  const extra = line.slice(position).trim();
  if (extra !== '' && extra !== '-' && extra !== '"-"') document.extra = extra;
  return { document, identity: upToStatus(line, afterRequest) };
}

/** The `identity` of a line that `parseAccessLog` accepts, at a fraction of its cost. */
export function accessLogIdentity(line: string): string {
  return upToStatus(line, endOfQuoted(line, line.indexOf('] "') + 3));
}
