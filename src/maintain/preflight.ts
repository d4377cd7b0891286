import type { Db, Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { TIME_FORMATS, timeCodec, type TimeFormat } from '../model/time-codec.js';
import { listMembers } from '../series/members.js';
import type { AnySeries, SeriesId, SeriesShape } from '../series/series.js';
import { STATE } from '../series/state.js';

const SAMPLE_SIZE = 100;
const MOST_PATHS = 100;
const DEEPEST_PATH = 5;

type Sampled = SeriesShape & SeriesId;

const hasType = (value: string, type: string): Document => ({ $eq: [{ $type: value }, type] });

/** From 2001 to 2096, as a count or a size is seldom among those. */
const LIKELY_NUMBERS = (['millis', 'seconds'] as const).map((format) => {
  const time = timeCodec('', format);
  return { format, from: time.bound(1e12), to: time.bound(4e12) };
});

/** An expression for the format of a value that looks like a time, or else null. */
function likelyFormat(value: string): Document {
  const text = { $cond: [hasType(value, 'string'), value, ''] };
  const isIso = { $regexMatch: { input: text, regex: '^\\d{4}-\\d\\d-\\d\\d' } };
  const branches = LIKELY_NUMBERS.map(({ format, from, to }) => ({
    case: { $and: [{ $gte: [value, from] }, { $lt: [value, to] }] },
    then: format,
  }));
  const others = [
    { case: isIso, then: 'iso' },
    { case: hasType(value, 'date'), then: 'date' },
  ];
  return { $switch: { branches: [...branches, ...others], default: null } };
}

/** An expression for the likely times in `document`, each as its format, a space and its path. */
function timePaths(document: string, prefix: string[] = [], depth = 1): Document {
  const [name, value] = [`$$field${depth}.k`, `$$field${depth}.v`];
  const within = depth < DEEPEST_PATH ? timePaths(value, [...prefix, name, '.'], depth + 1) : [];
  const own = [{ $concat: [likelyFormat(value), ' ', ...prefix, name] }];
  const paths = { $cond: [hasType(value, 'object'), within, { $setDifference: [own, [null]] }] };
  const input = { $map: { input: { $objectToArray: document }, as: `field${depth}`, in: paths } };
  return { $reduce: { input, initialValue: [], in: { $concatArrays: ['$$value', '$$this'] } } };
}

/** The value of `expression` for each of some documents, which stay on the server. */
async function sample<T>(db: Db, sources: string[], expression: Document): Promise<T[]> {
  const pipeline = [
    { $sample: { size: SAMPLE_SIZE } },
    { $project: { _id: 0, value: expression } },
  ];
  const samples = await Promise.all(
    sources.map((source) =>
      db.collection(source).aggregate(pipeline, { enableUtf8Validation: false }).toArray(),
    ),
  );
  return samples.flat().map(({ value }) => value as T);
}

async function adviseField({ db, time }: Sampled, sources: string[]): Promise<string> {
  const documents = await sample<string[]>(db, sources, {
    $concatArrays: [
      { $slice: [timePaths('$$ROOT'), MOST_PATHS] },
      { $cond: [hasType('$_id', 'objectId'), ['date _id'], []] },
    ],
  });
  const counts = new Map<string, number>();
  for (const path of documents.flat()) counts.set(path, (counts.get(path) ?? 0) + 1);
  const usable = [...counts]
    .filter(([, count]) => count * 2 >= documents.length)
    .map(([entry]) => {
      const [, format, path] = /^(\w+) (.*)/s.exec(entry)!;
      return `"${path}"${format === time.format ? '' : ` with timeFormat ${format}`}`;
    });
  return usable.length > 0
    ? `Set timeField (or --time-field) to ${usable.join(' or ')}.`
    : 'No field would do: store the time as a BSON Date, as seconds or milliseconds since 1970 or as an ISO string, or use an ObjectId as _id.';
}

async function newestCollections(series: Sampled): Promise<string[]> {
  const { live, archives } = await listMembers(series);
  return [live, archives.at(-1)].flatMap((member) => member?.name ?? []);
}

/** The BSON types of the time field in a sample of the newest collections. */
export async function sampleTypes(series: Sampled): Promise<string[]> {
  return sample(series.db, await newestCollections(series), { $type: `$${series.time.path}` });
}

/** A sampled string whose offset is not that of the series' zone, in which it is read. */
export async function sampleOtherOffset(series: Sampled): Promise<string | undefined> {
  const { db, time } = series;
  if (!time.isText) return undefined;
  const start = { $cond: [time.isDated, { $substrCP: [`$${time.path}`, 0, 40] }, ''] };
  const texts = await sample<string>(db, await newestCollections(series), start);
  const others = texts.filter(
    (text) =>
      /:\d\d[\d.]*(Z|[+-]\d\d:?\d\d)$/.test(text) &&
      Math.abs(Date.parse(text) - time.instantOf(text)!) > 1000,
  );
  return others.length * 2 > texts.length ? others[0] : undefined;
}

/** Throws if most documents lack the time field. Returns whether any has it. */
export async function sampleTimeField(series: Sampled): Promise<boolean> {
  const { db, name, time } = series;
  const sources = await newestCollections(series);
  const branches = TIME_FORMATS.map((format) => ({
    case: timeCodec(time.path, format).isDated,
    then: format,
  }));
  const formats = await sample<TimeFormat | null>(db, sources, {
    $switch: { branches, default: null },
  });
  const count = (format: TimeFormat): number => formats.filter((one) => one === format).length;
  const fits = (format: TimeFormat): boolean => count(format) * 2 >= formats.length;
  if (fits(time.format)) return formats.length > 0;
  const other = TIME_FORMATS.find(fits);
  const advice = other
    ? `It is ${timeCodec(time.path, other).noun} in ${count(other)}. Set timeFormat (or --time-format) to ${other}.`
    : await adviseField(series, sources);
  throw new RotateError(
    'CONFIG',
    `timeField "${time.path}" is ${time.noun} in only ${count(time.format)} of ${formats.length} sampled documents of "${name}". ${advice}`,
  );
}

/** Has the server parse validators, filters and collations now, and not first at the period's end. */
export async function checkExpressions({ db, config }: AnySeries): Promise<void> {
  const parts: Document[] = [...config.indexes, 'options' in config ? config.options : {}];
  for (const { validator, partialFilterExpression, collation } of parts) {
    const filter: Document | undefined = validator ?? partialFilterExpression;
    if (filter ?? collation)
      await db
        .collection(STATE)
        .findOne({ $and: [{ _id: { $in: [] } }, filter ?? {}] }, { collation });
  }
}
