import type { Document } from 'mongodb';

/**
 * What `compression: zstd` puts at the end of a WiredTiger configString, where it overrides what
 * comes before. The server keeps the text as it is, and the quotes tell it from a user's own.
 */
const ZSTD = 'block_compressor="zstd"';
const OURS = /(?:^|,)block_compressor="zstd"$/;

type Edit = (configString: string) => string;

/** The mapping with one field replaced. What is left empty is left out. */
function withField(
  fields: Document | undefined,
  name: string,
  value: unknown,
): Document | undefined {
  const { [name]: _replaced, ...others } = fields ?? {};
  const result = value ? { ...fields, [name]: value } : others;
  return Object.keys(result).length > 0 ? result : undefined;
}

/** `holder` is a collection's options, or its `indexOptionDefaults`. */
function withConfigString(holder: Document | undefined, edit: Edit): Document | undefined {
  const engines = holder?.storageEngine as Document | undefined;
  const before = String(engines?.wiredTiger?.configString ?? '');
  if (edit(before) === before) return holder;
  const wiredTiger = withField(engines?.wiredTiger, 'configString', edit(before));
  return withField(holder, 'storageEngine', withField(engines, 'wiredTiger', wiredTiger));
}

function withConfigStrings(options: Document, edit: Edit): Document {
  const defaults = withConfigString(options.indexOptionDefaults, edit);
  return withField(withConfigString(options, edit), 'indexOptionDefaults', defaults) ?? {};
}

/** Whether a collection with these options was made under `compression: zstd`. */
export function isCompressed(options: Document): boolean {
  return OURS.test(String(options.storageEngine?.wiredTiger?.configString));
}

export function withoutCompression(options: Document): Document {
  return withConfigStrings(options, (text) => text.replace(OURS, ''));
}

export function withCompression(options: Document): Document {
  return withConfigStrings(withoutCompression(options), (text) =>
    text ? `${text},${ZSTD}` : ZSTD,
  );
}
