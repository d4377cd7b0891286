/** Formats for months: the default, those that deployments have, and one that ends like a part. */
export const NAME_FORMATS = [
  '{name}-{yyyy}{MM}',
  '{name}_{yyyy}_{MM}',
  '{name}.{yyyy}.{MM}',
  'old ({MM}+{yyyy}) {name}',
  '{name}-{yyyy}-p{MM}',
];

/** The name that a collection of `events` with this default name has under `format`. */
export function named(format, name) {
  return name.replace(
    /^events-(\d{4})(?:W(\d\d)|(\d\d)(\d\d)?)?(?=$|-)/,
    (all, yyyy, ww, MM, dd) => {
      const fields = { name: 'events', yyyy, ww, MM, dd };
      const filled = format?.replace(/\{(\w+)\}/g, (_, field) => fields[field]);
      return !filled || filled.includes('undefined') ? all : filled;
    },
  );
}
