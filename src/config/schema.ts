import bytes from 'bytes';
import type { Document } from 'mongodb';
import ms from 'ms';
import { resolve } from 'node:path';
import * as z from 'zod';
import { checkNameFormat } from '../model/name-format.js';
import { isZone, UNITS } from '../model/period.js';
import { TIME_FORMATS } from '../model/time-codec.js';
import { mapsToDocuments } from '../mongo/exact.js';
import {
  refuseSharedExports,
  refuseSharedNames,
  refuseShortKeep,
  refuseTwoCompressors,
} from './conflicts.js';
import { databasePatterns } from './databases.js';
import { PARSE_OPTIONS, parseWith } from './explain.js';
import { s3Target } from './s3.js';

const SIZE_HELP = 'write a size like 500MB or 50GB (B, KB, MB, GB, TB)';
const DURATION_HELP = 'write a duration like 90s, 30m, 12h, 30d, 2w or 1y';

const size = z
  .union([z.number(), z.string()], SIZE_HELP)
  .transform((value) =>
    typeof value === 'number' || /^\d+(\.\d+)? ?[kmgt]?b$/i.test(value) ? bytes.parse(value) : 0,
  )
  .pipe(z.int(SIZE_HELP).positive(SIZE_HELP));

// "30M" could mean months, so units are lower case.
const seconds = z
  .string(DURATION_HELP)
  .regex(/^\d{1,10}(\.\d{1,9})? ?[a-z]{1,8}$/, DURATION_HELP)
  .transform((value) => ms(value as ms.StringValue) / 1000)
  .pipe(
    z
      .int(DURATION_HELP)
      .min(0, DURATION_HELP)
      .max(2 ** 31 - 1, 'write at most 68y, which is all that MongoDB allows'),
  );

const timezone = z.string().refine(isZone, {
  error: ({ input }) => `unknown zone "${String(input)}": use an IANA name like Europe/Paris`,
});

const field = z
  .string()
  .regex(/^[^$.\0][^.\0]*(\.[^$.\0][^.\0]*)*$/, 'write a field name like time or meta.at');

const collectionName = z
  .string()
  .regex(/^[^$\0]+$/, 'write a collection name that is not empty and has no $')
  .refine((name) => Buffer.byteLength(name) <= 150, 'write a collection name of at most 150 bytes')
  .refine(
    (name) => !/^(system|mongo_rotate)\./.test(name),
    'names that begin with system. or mongo_rotate. are reserved: use another',
  );

/** Unlike z.record, it keeps a key like "404" in its place. A program gives such keys in a Map. */
function fields<T>(
  value: z.ZodType<T>,
): z.ZodType<Record<string, T>, Record<string, T> | Map<string, T>> {
  const record = z.record(z.string(), value);
  return z.custom<Record<string, T> | Map<string, T>>().transform((input, context) => {
    const ordered = mapsToDocuments(input) as Document;
    const { error } = record.safeParse(ordered, PARSE_OPTIONS);
    for (const issue of error?.issues ?? []) context.addIssue({ ...issue, continue: false });
    return error ? z.NEVER : ordered;
  });
}

const document = fields(z.unknown());
const keyPattern = <const T extends string | number>(kinds: T[]): ReturnType<typeof fields<T>> =>
  fields(z.literal(kinds)).refine(
    (key) => Object.keys(key).length > 0,
    'name at least one field, like { host: 1 }',
  );

const index = z.strictObject({
  key: keyPattern([1, -1, 'text', 'hashed', '2d', '2dsphere']),
  name: z.string().optional(),
  unique: z.boolean().optional(),
  sparse: z.boolean().optional(),
  hidden: z.boolean().optional(),
  expireAfterSeconds: z.int().min(0).optional(),
  partialFilterExpression: document.optional(),
  collation: document.optional(),
  wildcardProjection: document.optional(),
  weights: document.optional(),
  default_language: z.string().optional(),
  language_override: z.string().optional(),
  bits: z.int().optional(),
  min: z.number().optional(),
  max: z.number().optional(),
});

const options = z.strictObject({
  validator: document.optional(),
  validationLevel: z.enum(['off', 'strict', 'moderate']).optional(),
  validationAction: z.enum(['error', 'warn', 'errorAndLog']).optional(),
  collation: document.optional(),
  storageEngine: document.optional(),
  indexOptionDefaults: document.optional(),
  clusteredIndex: document.optional(),
  expireAfterSeconds: z.int().min(0).optional(),
  changeStreamPreAndPostImages: document.optional(),
  capped: z.boolean().optional(),
  size: size.optional(),
  max: z.int().positive().optional(),
});

export const PAUSE_ABOVE = 3;

const retention = z
  .strictObject({
    periods: z
      .int('write a whole number of periods')
      .min(
        1,
        'keep at least 1; to keep everything, leave retention out of the file or pass --retain all',
      )
      .max(100_000)
      .optional(),
    maxSize: size.optional(),
    pauseAbove: z
      .union([z.int().min(0), z.literal(false)], 'write a number or false')
      .default(PAUSE_ABOVE),
  })
  .refine(
    ({ periods, maxSize }) => periods ?? maxSize,
    'set periods, maxSize or both, like retention: { periods: 12 }',
  );

/** The settings that every kind of store takes. */
const anyStore = {
  keepPeriods: z
    .int('write a whole number of periods')
    .min(1, 'keep at least 1; to keep every export, leave keepPeriods out')
    .max(100_000)
    .optional(),
  sourceDatabase: z
    .string()
    .regex(/^[^/\\. "$\0]{1,63}$/, 'write the name of the database that made the exports')
    .optional(),
};

const exportTo = z.union(
  [
    z.strictObject({
      ...anyStore,
      directory: z
        .string()
        .min(1)
        .transform((path) => resolve(path)),
    }),
    z.strictObject({
      ...anyStore,
      database: z
        .string()
        .regex(/^([\w-]|\{period\}|\{db\}){1,55}$/, 'write a name like logs-{period}'),
    }),
    z.strictObject({ ...anyStore, s3: s3Target }),
  ],
  'set one of directory, database and s3',
);

const common = {
  timeField: field.default('time'),
  timeFormat: z.enum(TIME_FORMATS, 'use date, millis, seconds or iso').default('date'),
  indexes: z.array(index).default([]),
};

const rotate = z.strictObject({
  ...common,
  policy: z.literal('rotate').default('rotate'),
  period: z.enum(UNITS).default('month'),
  // Without quotes, YAML takes it for a mapping.
  nameFormat: z
    .string("write it in quotes, like '{name}_{yyyy}_{MM}'")
    .min(1, "write it like '{name}_{yyyy}_{MM}'")
    .optional(),
  timezone: timezone.optional(),
  options: options.default({}),
  compression: z.enum(['zstd', 'default']).default('default'),
  shardKey: keyPattern([1, 'hashed']).optional(),
  maxSize: size.optional(),
  retention: retention.optional(),
  exportTo: exportTo.optional(),
  refileLimit: z.int().min(0).default(100_000),
  view: collectionName.optional(),
  appendOnly: z.boolean().default(false),
});
const ttl = z.strictObject({
  ...common,
  policy: z.literal('ttl'),
  timeField: common.timeField.refine(
    (path) => path !== '_id',
    'a TTL index needs a Date field: name one, like createdAt',
  ),
  timeFormat: common.timeFormat.refine(
    (format) => format === 'date',
    'a TTL index expires only Dates, so store one, or use policy rotate with a retention',
  ),
  expireAfter: seconds,
});
const capped = z.strictObject({
  ...common,
  policy: z.literal('capped'),
  size,
  max: z
    .int()
    .positive()
    .max(2 ** 31 - 1)
    .optional(),
});
const keepLast = z.strictObject({
  ...common,
  policy: z.literal('keepLast'),
  timeField: field.optional(),
  by: field,
  keep: z.int().positive(),
});

const series = z.discriminatedUnion('policy', [rotate, ttl, capped, keepLast], {
  error: ({ code }) =>
    code === 'invalid_union' ? 'use rotate, ttl, capped or keepLast' : undefined,
});

export const schema = z.strictObject({
  databases: databasePatterns.optional(),
  timezone: timezone.optional(),
  http: z
    .strictObject({
      host: z.string().min(1).default('127.0.0.1'),
      port: z.int().min(0).max(65535).default(9464),
    })
    .optional(),
  collections: z
    .record(collectionName, series.nullable())
    .refine(
      (all) => Object.keys(all).length > 0,
      'name at least one collection, like collections: { events: {} }',
    ),
});

/** The configuration file's object, without `uri`. */
export type RotatorConfig = z.input<typeof schema>;

/** What the user wrote for a series, before defaults and the record fill in the rest. */
interface Stated {
  settings: Document;
  /** The top level's. */
  timezone?: string;
  /** It comes from a file or a program, and not from flags alone. */
  isComplete: boolean;
}

type Named<T extends z.ZodType> = z.output<T> & { name: string; timezone: string; stated: Stated };
export type RotateConfig = Named<typeof rotate>;
export type TtlConfig = Named<typeof ttl>;
export type CappedConfig = Named<typeof capped>;
export type KeepLastConfig = Named<typeof keepLast>;
export type SeriesConfig = RotateConfig | TtlConfig | CappedConfig | KeepLastConfig;

export interface Config {
  databases?: string[];
  http?: { host: string; port: number };
  series: SeriesConfig[];
}

export function parseSeries(name: string, stated: Stated, settings: Document): SeriesConfig {
  const config = parseWith(series, settings);
  if (config.policy === 'rotate') {
    refuseShortKeep(name, config);
    refuseTwoCompressors(name, config);
    // Flags alone may leave the period to the record.
    const period = stated.isComplete || settings.period ? config.period : undefined;
    if (config.nameFormat) checkNameFormat(name, config.nameFormat, period);
  }
  const own = config.policy === 'rotate' ? config.timezone : undefined;
  return { ...config, name, stated, timezone: own ?? stated.timezone ?? 'UTC' };
}

export function parseConfig(input: unknown, isComplete = true): Config {
  const { databases, http, timezone, collections } = parseWith(schema, input);
  const all = Object.keys(collections).map((name) => {
    const settings = { ...(input as RotatorConfig).collections[name] };
    return parseSeries(name, { settings, timezone, isComplete }, settings);
  });
  const rotating = all.filter((config) => config.policy === 'rotate');
  refuseSharedNames(Object.keys(collections), rotating);
  if (databases) for (const config of rotating) refuseSharedExports(config.name, config);
  return { databases, http, series: all };
}
