import ms from 'ms';
import type { Json } from './json.js';

export const longestMs = ms('100y');

/** Reads seconds (`30`, `"30"`) or a duration (`30s`, `2h`, `500ms`). Anything else gives undefined. */
export function durationMs(value: Json | undefined): number | undefined {
  if (typeof value !== 'number' && (typeof value !== 'string' || value.trim() === '')) return undefined;
  const seconds = Number(value);
  const parsed = Number.isNaN(seconds) ? ms(String(value).trim() as ms.StringValue) : seconds * 1000;
  return parsed >= 0 && parsed <= longestMs ? Math.ceil(parsed) : undefined;
}
