export interface Logger {
  info(message: string, details?: object): unknown;
  warn(message: string, details?: object): unknown;
  error(message: string, details?: object): unknown;
}

/** Says in each entry which database it is about. */
export function loggerFor(db: string, logger: Logger): Logger {
  const at =
    (level: keyof Logger) =>
    (message: string, details?: object): unknown =>
      logger[level](`${db}: ${message}`, { db, ...details });
  return { info: at('info'), warn: at('warn'), error: at('error') };
}
