export const DAY = 86_400_000;
const FIRST_DAY = Date.UTC(2030, 0);

/** The same fast time in every process that is given the same settings. */
export function fastClock({ began, dayMs }) {
  return () => new Date(FIRST_DAY + ((Date.now() - began) * DAY) / dayMs);
}
