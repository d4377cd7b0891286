import bytes from 'bytes';
import ms from 'ms';

export function formatNumber(value: number): string {
  return value.toLocaleString('en-US');
}

export function plural(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatSize(size: number): string {
  return bytes.format(size, { unitSeparator: ' ', decimalPlaces: 1 }) ?? '';
}

export function formatDuration(milliseconds: number): string {
  return ms(Math.round(milliseconds), { long: true });
}

export function listNames(names: string[]): string {
  return names.length > 40
    ? `${names.slice(0, 20).join(', ')} … ${names.at(-1)} (${formatNumber(names.length)} in all)`
    : names.join(', ');
}

/** What is wrong with something, after its name unless the reason gives that. */
export function withSubject(name: string, reason: string): string {
  return reason.includes(name) ? reason : `${name}: ${reason}`;
}

/** Stored text must not be able to move a terminal's cursor or forge a line. */
export function printable(text: string): string {
  return text.replace(
    /\p{Cc}/gu,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}
