import leven from 'leven';

/** Words that people use for a setting, and that no spelling leads to it from. */
const SYNONYMS = [
  ['retention', 'retain'],
  ['db', 'database'],
  ['uri', 'connectionstring'],
  ['timezone', 'zone', 'tz'],
  ['exportto', 'export'],
  ['directory', 'dir', 'path', 'folder'],
  ['indexes', 'index', 'indices'],
  ['key', 'keys', 'fields'],
  ['periods', 'keep', 'months', 'weeks', 'days', 'years'],
];

/** So that time_field, time-field and TIME_FIELD are all timeField. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[-_\s]/g, '');
}

/** The name that `given` is likely to be a slip for, if there is one. */
export function nearestName(given: string, names: readonly string[]): string | undefined {
  const plain = plainName(given).slice(0, 64);
  const synonyms = SYNONYMS.find((words) => words.includes(plain));
  let [nearest, least]: [string | undefined, number] = [undefined, plain.length < 5 ? 2 : 3];
  for (const name of names) {
    const distance = synonyms?.includes(plainName(name)) ? 0 : leven(plain, plainName(name));
    if (distance < least && distance < plain.length) [nearest, least] = [name, distance];
  }
  return nearest;
}
