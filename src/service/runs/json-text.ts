import { parseJsonText } from '../../activities/json-text.js';
import type { Json } from '../../interpreter/json.js';

/** Hosts and command lines send other types as text. What is not JSON is left for the type check to name. */
export function fromJsonText<T>(value: T): T | Json {
  const parsed = typeof value === 'string' ? parseJsonText(value) : undefined;
  return parsed === undefined ? value : parsed;
}

export function looksLikeCollection(text: string): boolean {
  return /^\s*[[{]/.test(text);
}
