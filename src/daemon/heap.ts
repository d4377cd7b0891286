import { setFlagsFromString } from 'node:v8';

/** On a large machine V8 lets the heap grow to four times what is in use. A daemon is better small. */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=30');
  setFlagsFromString('--semi-space-growth-factor=1');
}
