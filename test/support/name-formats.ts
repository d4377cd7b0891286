/** Formats for months: those that deployments have, an odd one, and one that ends like a part. */
export const NAME_FORMATS = [
  '{name}_{yyyy}_{MM}',
  '{name}.{yyyy}.{MM}',
  'old ({MM}+{yyyy}) {name}',
  '{name}-{yyyy}-p{MM}',
];

/** The name that a month or a week of `events` with this default name has under `format`. */
export function named(format, name) {
  if (!format) return name;
  return name.replace(/^events-(\d{4})W?(\d\d)(?=$|-)/, (_name, yyyy, number) =>
    format
      .replace('{name}', 'events')
      .replace('{yyyy}', yyyy)
      .replace(/\{(MM|ww)\}/, number),
  );
}

/** The reverse, for a month. A collection that has a default name already is marked as wrong. */
export function unnamed(format, name) {
  if (named(format, name) !== name) return `${name}, which is not in the format`;
  const pattern = format
    ?.replace(/[.+()]/g, '\\$&')
    .replace('{name}', 'events')
    .replace(/\{(yyyy|MM)\}/g, '(?<$1>\\d+)');
  return pattern ? name.replace(new RegExp(`^${pattern}`), 'events-$<yyyy>$<MM>') : name;
}
