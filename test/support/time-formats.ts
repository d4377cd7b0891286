const ENCODERS = {
  date: (date) => date,
  millis: (date) => +date,
  seconds: (date) => date / 1000,
  iso: (date) => date.toISOString(),
};

export const TIME_FORMATS = Object.keys(ENCODERS);
export const OTHER_FORMATS = TIME_FORMATS.slice(1);

/** What a logger with this format stores for a Date. */
export const stored = (format, date) => ENCODERS[format](date);
