import ms from 'ms';
import { durationMs } from '../interpreter/duration.js';

/** A bare number gives undefined. Read as seconds, a `retention` of 90 or an `idle` of 2 would take the wrong runs. */
export function durationWithUnitMs(text: string): number | undefined {
  return /[a-z]$/i.test(text) ? durationMs(text) : undefined;
}

/** The time between two moments, for a person to read. Without `to`, until now. */
export function elapsed(from: number, to: number | null = null): string {
  const spanMs = Math.max(0, (to ?? Date.now()) - from);
  return spanMs >= 1000 && spanMs < 10_000 ? `${(spanMs / 1000).toFixed(1)}s` : ms(spanMs);
}
