import { isUtf8 } from 'node:buffer';
import { NOT_UTF8, Pieces, TOO_LONG, type Item, type Splitter, type TextItem } from './item.js';

const [NUL, LF, CR, SPACE, QUOTE, COMMA, COLON, BACKSLASH] = Buffer.from('\0\n\r ",:\\');
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('{}[]');
const BYTE_ORDER_MARK = Buffer.from('\ufeff');
/** What begins a comment, or the fence around text that was copied from Markdown. */
const REMARKS = Buffer.from('/#`');
const MOST_REMARKS = 100;
/** A line that was cut off may swallow the next few. A longer value is laid out so on purpose. */
const MOST_LINES_IF_CUT_OFF = 10;
const BEFORE_VALUE = [COLON, COMMA, OPEN_ARRAY];

const CUT_OFF = 'it is not valid JSON: a bracket or a quote is not closed';
const NOT_AN_OBJECT = 'it is not a JSON object: write each document in { }';
const OPEN_AT_END = 'the file ends inside its array: import a whole copy to add the rest';

/** The value that is being read. */
interface Value {
  line: number;
  /** Of the line on which it begins. */
  indent: number;
  isObject: boolean;
  isRemark: boolean;
  beginsLine: boolean;
  hasIndentedLines: boolean;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * Gives the objects of a JSON file, however they are laid out: in arrays or one after another, on
 * one line or on many. It only matches brackets, so that a bad object costs no other.
 */
export class JsonSplitter implements Splitter {
  line = 1;
  /** Whether the file needs this splitter, and is not one of lines. Its first value decides. */
  isNeeded?: boolean;

  readonly #bytes = new Pieces();
  #items: Item[] = [];
  #documents = 0;
  #openArrays = 0;
  #value?: Value;
  /** An object that has its line to itself, unless more follows. */
  #alone?: TextItem;
  #depth = 0;
  #inString = false;
  #isEscaped = false;
  #previous = 0;
  /** The last byte that was not white space. */
  #last = 0;
  #indent = 0;
  #isLineBlank = true;

  push(chunk: Buffer): Item[] {
    let start = 0;
    const finish = (end: number, fault?: string): void => {
      this.#bytes.add(chunk.subarray(start, end));
      this.#finish(fault);
    };
    for (let at = 0; at < chunk.length && this.isNeeded !== false; at++) {
      const byte = chunk[at]!;
      if (byte === LF || byte === CR) {
        if (this.#value && this.#depth === 0) finish(at);
        this.#endLine(byte === CR || this.#previous !== CR);
      } else if (this.#value?.isRemark) {
        // It runs to the end of its line.
      } else if (this.#inString) {
        if (this.#isEscaped) this.#isEscaped = false;
        else if (byte === BACKSLASH) this.#isEscaped = true;
        else if (byte === QUOTE) this.#inString = false;
      } else if (byte <= SPACE! || (!this.#value && BYTE_ORDER_MARK.includes(byte))) {
        if (byte === NUL) this.#isLineBlank = false;
        else if (this.#isLineBlank && byte <= SPACE!) this.#indent++;
      } else {
        if (this.#value && this.#isLineBlank && this.#beginsAnother(this.#value, byte))
          finish(at, CUT_OFF);
        else if (this.#value && this.#depth === 0 && (byte === COMMA || byte === CLOSE_ARRAY))
          finish(at);
        if (!this.#value) {
          start = at;
          this.#between(byte);
        }
        if (this.#value && this.#closes(this.#value, byte)) finish(at + 1);
        this.#last = byte;
        this.#isLineBlank = false;
      }
      this.#previous = byte;
    }
    if (this.#value) this.#bytes.add(chunk.subarray(start));
    return this.isNeeded ? this.#items.splice(0) : [];
  }

  end(): Item[] {
    if (this.#value) this.#finish(CUT_OFF);
    else if (this.#openArrays > 0) this.#items.push({ line: this.line, unreadable: OPEN_AT_END });
    this.#endLine(false);
    this.isNeeded ??= true;
    return this.#items.splice(0);
  }

  /** No string goes on over a line's end. */
  #endLine(isCounted: boolean): void {
    if (isCounted) this.line++;
    if (
      this.#openArrays > 0 ||
      (this.#value && this.line > this.#value.line + MOST_LINES_IF_CUT_OFF)
    )
      this.isNeeded ??= true;
    this.#inString = this.#isEscaped = false;
    this.#indent = 0;
    this.#isLineBlank = true;
    this.#release(true);
  }

  /** Whether the first byte of a line shows that the value was cut off, and the next one begins. */
  #beginsAnother(value: Value, byte: number): boolean {
    if (this.#indent > value.indent) value.hasIndentedLines = true;
    if (this.#indent > value.indent || byte !== OPEN_OBJECT) return false;
    return value.hasIndentedLines || !BEFORE_VALUE.includes(this.#last);
  }

  #between(byte: number): void {
    this.#release(false);
    if (byte === OPEN_ARRAY) this.#openArrays++;
    else if (byte === CLOSE_ARRAY && this.#openArrays > 0) this.#openArrays--;
    else if (byte !== COMMA) {
      const isObject = byte === OPEN_OBJECT;
      const isRemark = REMARKS.includes(byte);
      if (!isObject && !isRemark) this.isNeeded ??= false;
      this.#depth = 0;
      this.#value = {
        line: this.line,
        indent: this.#indent,
        isObject,
        isRemark,
        beginsLine: this.#isLineBlank,
        hasIndentedLines: false,
      };
    }
  }

  #closes(value: Value, byte: number): boolean {
    if (byte === QUOTE) this.#inString = true;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) this.#depth++;
    else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && this.#depth > 0)
      return --this.#depth === 0 && value.isObject;
    return false;
  }

  #finish(fault?: string): void {
    const { line, isObject, isRemark, beginsLine, hasIndentedLines } = this.#value!;
    this.#value = undefined;
    const bytes = this.#bytes.take();
    if (this.#items.length >= MOST_REMARKS) this.isNeeded ??= false;
    if (isRemark) return void this.#items.push({ line, unreadable: NOT_AN_OBJECT });
    const document = ++this.#documents;
    if (this.#openArrays > 0 || hasIndentedLines) this.isNeeded ??= true;
    if (!isObject || fault || !bytes || !isUtf8(bytes)) {
      this.isNeeded ??= false;
      const unreadable = !isObject ? NOT_AN_OBJECT : !bytes ? TOO_LONG : (fault ?? NOT_UTF8);
      return void this.#items.push({ line, document, unreadable });
    }
    let text = bytes.toString();
    const isOneLine = line === this.line;
    // The text makes the `_id`, which line endings and indentation must not change.
    if (!isOneLine)
      text = text
        .split(/[\r\n]/)
        .map((part) => part.trim())
        .filter(Boolean)
        .join(' ');
    if (isOneLine && beginsLine) this.#alone = { line, document, text };
    else this.#add({ line, document, text });
  }

  #release(isAlone: boolean): void {
    const item = this.#alone;
    this.#alone = undefined;
    if (item) this.#add(isAlone ? { ...item, wholeLine: item.text } : item);
  }

  #add(item: TextItem): void {
    // An empty object has one line in every layout.
    if (item.wholeLine !== '{}')
      this.isNeeded ??= item.wholeLine === undefined && isJson(item.text);
    this.#items.push(item);
  }
}
