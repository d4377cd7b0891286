import { checkNameFormat, NameFormat } from './name-format.js';
import { Calendar, type Unit } from './period.js';

/** What may stand around the digits. Any other word makes it the name of something else. */
const FILLER = /^(?:[-_. :/]|archived?|week|[ymdw](?=[-_.]?\d)|\d)*$/i;

const ORDERS = [
  ['yyyy', 'MM'],
  ['yyyy', 'ww'],
  ['yyyy', 'MM', 'dd'],
  ['yyyy'],
  ['MM', 'yyyy'],
  ['ww', 'yyyy'],
  ['dd', 'MM', 'yyyy'],
  ['MM', 'dd', 'yyyy'],
];

const calendar = new Calendar('month', 'UTC').withAllUnits();

/** Every format that would give a series' archive this name, the likeliest first. */
export function guessFormats(live: string, name: string, preferred: Unit): NameFormat[] {
  const at = name.indexOf(live);
  const around = [name.slice(0, at), name.slice(at + live.length)];
  if (at < 0 || !around.every((text) => FILLER.test(text))) return [];
  const saysWeek = /w/i.test(around.join(''));
  const formats = ORDERS.flatMap((fields) => {
    // With nothing to show it, a thirteenth month is not taken for a week.
    if (fields.includes('ww') ? !saysWeek && preferred !== 'week' : saysWeek) return [];
    let text = around.join('{name}');
    for (const field of fields)
      text = text.replace(new RegExp(`\\d{${field.length}}`), `{${field}}`);
    if (/\d/.test(text)) return [];
    try {
      checkNameFormat(live, text);
    } catch {
      return [];
    }
    const format = new NameFormat(live, text);
    const key = format.keyOf(name)!;
    return /^(19[7-9]|20\d)/.test(key) && calendar.parse(key) ? format : [];
  });
  return formats.sort((a, b) => +(b.unit === preferred) - +(a.unit === preferred));
}
