import { style } from './output.js';

const EIGHTHS = ' ▏▎▍▌▋▊▉';

/** `share` is from 0 to 1. Only 0 gives no bar at all. */
export function bar(share: number, width: number): string {
  const eighths = Math.ceil(share * width * 8);
  return style('cyan', '█'.repeat(eighths >> 3) + EIGHTHS[eighths % 8]!.trim());
}
