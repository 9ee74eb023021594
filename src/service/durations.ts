import { durationMs } from '../interpreter/duration.js';

/** A bare number gives undefined. Read as seconds, a `retention` of 90 or an `idle` of 2 would take the wrong runs. */
export function durationWithUnitMs(text: string): number | undefined {
  return /[a-z]$/i.test(text) ? durationMs(text) : undefined;
}
