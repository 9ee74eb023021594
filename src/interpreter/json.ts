import { stringify } from 'safe-stable-stringify';
import { nestingProblem } from './limits.js';

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Compares as JSON text with sorted keys: deep-equality libraries misread a key named `constructor` or `valueOf`. */
export function jsonEquals(left: unknown, right: unknown): boolean {
  return typeof left === 'object' && typeof right === 'object' ? stringify(left) === stringify(right) : left === right;
}

export function jsonIncludes(choices: Json[], value: Json | undefined): boolean {
  const text = stringify(value);
  return choices.some((choice) => stringify(choice) === text);
}

/** Parses JSON from outside. An integer that a double would round, such as a 64-bit id, becomes its text. */
export function parseJson(text: string): Json {
  const value = JSON.parse(text);
  // A reviver is many times slower, and recurses.
  if (!/(?:^|[\s,:[-])\d{16}/.test(text)) return value;
  const problem = nestingProblem('The value', value);
  if (problem) throw new RangeError(problem);
  return JSON.parse(text, keepRoundedAsText);
}

function keepRoundedAsText(_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown {
  return typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
}

/** Follows `path` through own properties only, so that `constructor` or `length` never reads as data. */
export function readPath(root: Json | undefined, path: readonly (string | number)[]): Json | undefined {
  let value = root;
  for (const segment of path) {
    if (typeof segment === 'number') value = Array.isArray(value) ? value[segment] : undefined;
    else value = isJsonObject(value) && Object.hasOwn(value, segment) ? value[segment] : undefined;
  }
  return value;
}

/** Builds an object from entries and leaves out the absent ones. */
export function presentEntries(entries: [string, Json | undefined][]): JsonObject {
  return Object.fromEntries(entries.filter((entry): entry is [string, Json] => entry[1] !== undefined));
}

/** How a value reads inside text: collections as JSON, null and absent as nothing. */
export function asText(value: Json | undefined): string {
  if (value === undefined || value === null) return '';
  return typeof value === 'string' ? value : JSON.stringify(value);
}

export function typeName(value: Json | undefined): string {
  if (value === undefined) return 'nothing';
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

export function jsonBytes(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value) ?? '').length;
}

export function clip(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars)}… (cut from ${text.length} characters)` : text;
}

/** For an error's message, which starts with what failed and often ends with why. */
export function clipMiddle(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${text.slice(0, maxChars / 2)}… (cut from ${text.length} characters) …${text.slice(-maxChars / 2)}`;
}

/** The value itself when it is small, else a note of its size with its beginning. */
export function abridged(value: Json, maxBytes: number): Json {
  const bytes = jsonBytes(value);
  if (bytes <= maxBytes) return value;
  return { truncated: true, bytes, preview: JSON.stringify(value).slice(0, maxBytes / 8) };
}

/** A short rendering of a value for an error message. */
export function preview(value: Json | undefined): string {
  return value === undefined ? 'nothing' : clip(JSON.stringify(value), 200);
}
