import { createLogger, format, transports, type Logger } from 'winston';
import { printable } from '../text.js';

/** On stderr: JSON lines for a log collector, or plain lines for a person at a terminal. */
export function daemonLogger(): Logger {
  const readable = format.printf(
    ({ timestamp, level, message }) =>
      `${String(timestamp)} ${level} ${printable(String(message))}`,
  );
  return createLogger({
    format: format.combine(
      format.timestamp(),
      process.stderr.isTTY ? format.combine(format.colorize(), readable) : format.json(),
    ),
    transports: [new transports.Stream({ stream: process.stderr })],
  });
}
