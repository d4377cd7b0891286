/** On a loaded configuration: the flag or variable that gave each value, by the value's dotted path. */
export const GIVEN_BY = Symbol('given by');

export interface WithSources {
  [GIVEN_BY]?: Map<string, string>;
}
