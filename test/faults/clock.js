import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const DAY = 86_400_000;
const FIRST_DAY = Date.UTC(2030, 0);
const TICK_MS = 20;

/** The time of `startClock`, in any process. */
export function sharedClock(file) {
  return () => new Date(Number(readFileSync(file, 'utf8')));
}

/** A clock on which a day takes `dayMs`, which may be changed while it runs. */
export function startClock(dayMs) {
  const directory = mkdtempSync(join(tmpdir(), 'mongo-rotate-clock-'));
  const [file, draft] = ['time', 'draft'].map((name) => join(directory, name));
  let time = FIRST_DAY;
  const clock = {
    dayMs,
    file,
    now: sharedClock(file),
    stop() {
      clearInterval(ticks);
      rmSync(directory, { recursive: true });
    },
  };
  function tick() {
    writeFileSync(draft, String((time += Math.round((DAY * TICK_MS) / clock.dayMs))));
    renameSync(draft, file);
  }
  const ticks = setInterval(tick, TICK_MS);
  tick();
  return clock;
}
