import { Settings } from 'luxon';

const DEFAULTS = {
  defaultNumberingSystem: null,
  defaultOutputCalendar: null,
  throwOnInvalid: false,
  twoDigitCutoffYear: 60,
};

/**
 * The application may share our copy of luxon and change its global settings, not all of which an
 * option can override. `work` is synchronous, so the application never sees them put aside.
 */
export function withLuxonDefaults<T>(work: () => T): T {
  const { defaultNumberingSystem, defaultOutputCalendar, throwOnInvalid, twoDigitCutoffYear } =
    Settings;
  const own = { defaultNumberingSystem, defaultOutputCalendar, throwOnInvalid, twoDigitCutoffYear };
  Object.assign(Settings, DEFAULTS);
  try {
    return work();
  } finally {
    Object.assign(Settings, own);
  }
}
