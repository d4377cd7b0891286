import * as z from 'zod';

/** Stands in a path for a collection's name, or a position in a list. */
export const ANY = '*';

/** A key that the schema has. */
export interface Key {
  name: string;
  /** Where its mapping is. */
  parent: string[];
  /** The policy under which it exists, in a series. */
  policy?: string;
}

/** Every key of a schema, at any depth, but those that exist only to be refused. */
export function keysOf(type: z.core.$ZodType, parent: string[] = [], policy?: string): Key[] {
  if (type instanceof z.ZodObject) {
    const shape = type.shape as Record<string, z.ZodType>;
    const [own = policy] = (shape.policy?._zod.values ?? []) as Set<string>;
    return Object.entries(shape)
      .filter(
        ([, inner]) => !(inner instanceof z.ZodOptional && inner.unwrap() instanceof z.ZodNever),
      )
      .flatMap(([name, inner]) => [
        { name, parent, policy: own },
        ...keysOf(inner, [...parent, name], own),
      ]);
  }
  if (type instanceof z.ZodArray) return keysOf(type.element, [...parent, ANY], policy);
  if (type instanceof z.ZodRecord) return keysOf(type.valueType, [...parent, ANY], policy);
  const { innerType } = type._zod.def as { innerType?: z.ZodType };
  const inner =
    type instanceof z.ZodUnion
      ? type.options
      : type instanceof z.ZodPipe
        ? [type.in, type.out]
        : innerType
          ? [innerType]
          : [];
  return inner.flatMap((choice) => keysOf(choice, parent, policy));
}
