import { type Json, parseJson } from '../interpreter/json.js';

/** Gives undefined for text that is not JSON. The parser's own message is dropped: it may quote half a secret. */
export function parseJsonText(text: string): Json | undefined {
  try {
    return parseJson(text.trim());
  } catch {
    return undefined;
  }
}
