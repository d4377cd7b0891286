import { guessFormats } from '../../model/guess-format.js';
import { escapeRegex, isDefaultFormat, type NameFormat } from '../../model/name-format.js';
import type { Series } from '../../series/series.js';
import type { SeriesState } from '../../series/state.js';
import { plural } from '../../text.js';
import { needsConfirmation, otherSeries } from './name-formats.js';

/** Notes on the collections that would be the series' archives under another name format. */
export async function describeLookalikes(series: Series, state: SeriesState): Promise<string[]> {
  const { db, name: live, naming, calendar } = series;
  const filter = { name: { $regex: escapeRegex(live) }, type: 'collection' };
  const listing = await db.listCollections(filter, { nameOnly: true }).toArray();
  const candidates = listing
    .map(({ name }) => ({
      name,
      formats: naming.parse(name) ? [] : guessFormats(live, name, calendar.unit),
    }))
    .filter(({ formats }) => formats.length > 0);
  if (candidates.length === 0) return [];

  const others = await otherSeries(series);
  let left = candidates.filter(({ name }) => !others.some((other) => other.naming.parse(name)));
  const named = ({ text }: NameFormat): string[] =>
    left.filter(({ formats }) => formats.some((one) => one.text === text)).map(({ name }) => name);
  const step = (await needsConfirmation(series, state.settings))
    ? ', and run "mongo-rotate rotate --change-calendar" once'
    : '';
  const notes: string[] = [];
  while (left.length > 0) {
    // "01_02_2026" may be of January or of February. The format that fits the most names is taken.
    const format = left[0]!.formats.toSorted((a, b) => named(b).length - named(a).length)[0]!;
    const names = named(format).sort();
    left = left.filter(({ name }) => !names.includes(name));
    const { text, unit } = format;
    // The default names of another unit are more likely copies, such as a day's backup.
    if (unit !== calendar.unit && isDefaultFormat(text)) continue;
    const which = names.length > 2 ? `${names[0]} to ${names.at(-1)}` : names.join(' and ');
    const period = unit === calendar.unit ? '' : ` and period: ${unit}`;
    notes.push(
      `Named like ${plural(names.length, unit)} of "${live}", but neither read nor under retention: ${which}. To adopt ${names.length > 1 ? 'them' : 'it'}, add nameFormat: '${text}'${period} to the series (or pass --name-format)${step}.`,
    );
  }
  return notes;
}
