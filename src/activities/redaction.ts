import type { EffectResult } from '../interpreter/effect.js';
import type { Json, JsonObject } from '../interpreter/json.js';
import { formsOf } from './secret-forms.js';

const REDACTED = '[redacted]';
const TOKEN_PREFIX = 'hfcb_';
const CALLBACK_TOKEN = /hfcb_(?:[\w-]{20}[\w-]*|[\w-]+(?=… \(cut))/g;
const SECRET_REFERENCE = /\$\{\{\s*secrets\.([A-Za-z_]\w*)\s*\}\}/g;
/** A number with fewer digits is more likely an exit code or a status than a secret. */
const SHORTEST_SECRET_NUMBER_CHARS = 4;
/** A shorter secret, such as the region `us`, is part of ordinary keys such as `status` by chance. */
const SHORTEST_SECRET_IN_KEY_CHARS = 8;

/**
 * Text that is cut before it is redacted must carry one of these at the cut, or the mark that `clip` leaves.
 * The part of a secret that touches such a mark is redacted like a whole one.
 */
export const CUT_AFTER = '… (cut)';
export const CUT_BEFORE = '(cut) …';
const ANY_CUT_AFTER = '… (cut';

type Span = [start: number, end: number];

export class Redactor {
  readonly #secrets = new Set<string>();
  readonly #forms = new Set<string>();
  #longest = 0;

  /** The length of the longest spelling of any secret. */
  get longest(): number {
    return this.#longest;
  }

  add(secret: string): void {
    if (secret.trim() === '' || this.#secrets.has(secret)) return;
    this.#secrets.add(secret);
    for (const form of formsOf(secret)) {
      this.#forms.add(form);
      this.#longest = Math.max(this.#longest, form.length);
    }
  }

  text(text: string, shortestChars = 0): string {
    if (this.#forms.size === 0 && !text.includes(TOKEN_PREFIX)) return text;
    // All spans are found in the original text, so secrets that overlap leave nothing of each other.
    let redacted = '';
    let position = 0;
    for (const [start, end] of this.#spansIn(text, shortestChars).sort((a, b) => a[0] - b[0])) {
      if (start >= position) redacted += text.slice(position, start) + REDACTED;
      position = Math.max(position, end);
    }
    return redacted + text.slice(position);
  }

  /** Gives the value itself when it holds nothing to redact. */
  json<T extends Json>(value: T): T {
    return (this.#needsRedaction(value) ? this.#copy(value) : value) as T;
  }

  #needsRedaction(value: Json | undefined): boolean {
    if (typeof value === 'string') return this.text(value) !== value;
    if (typeof value === 'number') return this.#isSecretNumber(value);
    if (typeof value !== 'object' || value === null) return false;
    if (Array.isArray(value)) return value.some((item) => this.#needsRedaction(item));
    return Object.keys(value).some((key) => this.#key(key) !== key || this.#needsRedaction(value[key]));
  }

  #copy(value: Json): Json {
    if (typeof value === 'string') return this.text(value);
    if (typeof value === 'number') return this.#isSecretNumber(value) ? REDACTED : value;
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.#copy(item));
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [this.#key(key), this.#copy(field)]));
  }

  #key(key: string): string {
    return this.#forms.has(key) ? REDACTED : this.text(key, SHORTEST_SECRET_IN_KEY_CHARS);
  }

  #isSecretNumber(value: number): boolean {
    return this.#forms.size > 0 && `${value}`.length >= SHORTEST_SECRET_NUMBER_CHARS && this.#forms.has(`${value}`);
  }

  #spansIn(text: string, shortestChars: number): Span[] {
    const spans = [...text.matchAll(CALLBACK_TOKEN)].map(({ index, 0: token }): Span => [index, index + token.length]);
    const ends = positionsOf(ANY_CUT_AFTER, text);
    const starts = positionsOf(CUT_BEFORE, text).map((position) => position + CUT_BEFORE.length);
    for (const form of this.#forms) {
      if (form.length < shortestChars) continue;
      for (const start of positionsOf(form, text)) spans.push([start, start + form.length]);
      for (const end of ends) {
        const length = longestPart(form, (n) => text[end - n] === form[0] && text.endsWith(form.slice(0, n), end));
        if (length > 0) spans.push([end - length, end]);
      }
      for (const start of starts) {
        const length = longestPart(form, (n) => text[start] === form.at(-n) && text.startsWith(form.slice(-n), start));
        if (length > 0) spans.push([start, start + length]);
      }
    }
    return spans;
  }
}

/** Redacts the data in a result, and leaves alone the words that the engine acts on, whatever secret they resemble. */
export function redactResult(result: EffectResult, redact: <T extends Json>(value: T) => T): EffectResult {
  const valuesOf = (fields: JsonObject): JsonObject =>
    Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, redact(value)]));
  if (result.status === 'continues') {
    const { pause } = result;
    const wait = pause?.wait?.gate ? { ...pause.wait, gate: valuesOf(pause.wait.gate) } : pause?.wait;
    return {
      ...result,
      summary: redact(result.summary),
      args: valuesOf(result.args),
      pause: pause && { ...pause, wait },
    };
  }
  const meta = result.meta && valuesOf(result.meta);
  if (result.status === 'succeeded') {
    return { ...result, value: redact(result.value), meta, evidence: result.evidence && valuesOf(result.evidence) };
  }
  const { message, details } = result.error;
  const error = { ...result.error, message: redact(message), details: details && redact(details) };
  return { ...result, value: result.value && redact(result.value), meta, error };
}

function positionsOf(part: string, text: string): number[] {
  const positions = [];
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + part.length)) positions.push(at);
  return positions;
}

function longestPart(form: string, fits: (length: number) => boolean): number {
  let length = form.length - 1;
  while (length > 0 && !fits(length)) length--;
  return length;
}

/** The end of a process's output, for an error message. */
export function endOf(output: string, maxChars = 1000): string {
  return (output.length > maxChars ? CUT_BEFORE + output.slice(-maxChars) : output).trim();
}

/** Resolves `${{ secrets.NAME }}` in configuration text. */
export function fillSecrets(text: string, lookup: (name: string) => string): string {
  return text.replace(SECRET_REFERENCE, (_, name: string) => lookup(name));
}

export function secretNamesIn(text: string): string[] {
  return [...new Set([...text.matchAll(SECRET_REFERENCE)].map((match) => match[1] as string))];
}
