import { charge, chargeText } from './cel-cost.js';
import { clip, type Json } from './json.js';

/** JSON, so that data is read in place, plus the four kinds that exist only inside an expression. */
export type Value =
  null | boolean | number | string | Value[] | MapValue | Timestamp | Duration | Optional | Uint8Array;
export type MapValue = { [key: string]: Value };

export class Timestamp {
  constructor(readonly ms: number) {
    if (!(ms >= -62_135_596_800_000 && ms <= 253_402_300_799_999)) {
      throw new Error('a timestamp must lie in the years 1 to 9999');
    }
  }
}

export class Duration {
  constructor(readonly ms: number) {
    if (!(Math.abs(ms) <= 315_576_000_000_000)) throw new Error('a duration must be under 10,000 years');
  }
}

export class Optional {
  constructor(readonly value: Value | undefined) {}
}

export interface Kinds {
  null: null;
  bool: boolean;
  number: number;
  string: string;
  list: Value[];
  map: MapValue;
  timestamp: Timestamp;
  duration: Duration;
  optional: Optional;
  bytes: Uint8Array;
}

export function kindOf(value: Value): keyof Kinds {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'number') return 'number';
  if (typeof value === 'boolean') return 'bool';
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'list';
  if (value instanceof Timestamp) return 'timestamp';
  if (value instanceof Duration) return 'duration';
  if (value instanceof Optional) return 'optional';
  // Not `instanceof`: the sandbox's TextEncoder makes arrays of another realm.
  return ArrayBuffer.isView(value) ? 'bytes' : 'map';
}

export function isMap(value: Value): value is MapValue {
  return kindOf(value) === 'map';
}

export function keysOf(map: MapValue): string[] {
  const keys = Object.keys(map);
  // An engine sorts the keys of a large object each time that it lists them.
  charge(keys.length * (keys.length > 100 ? 8 : 1));
  return keys;
}

export function entriesOf(map: MapValue): [string, Value][] {
  return keysOf(map).map((key) => [key, map[key] ?? null]);
}

export function mapOf(entries: [string, Value][]): MapValue {
  charge(entries.length * 8);
  return Object.fromEntries(entries);
}

/** The keys of a JSON object are text, so a number or a boolean stands for its text. */
export function keyText(key: Value): string {
  if (typeof key === 'object') throw new Error(`a map key must be text, a number or a boolean, not ${kindOf(key)}`);
  const text = String(key);
  chargeText(text.length);
  return text;
}

export function exactInteger(value: number): number {
  if (Number.isSafeInteger(value)) return value;
  throw new Error(`an integer must lie within ±${Number.MAX_SAFE_INTEGER}, which is what JSON holds exactly`);
}

export function quoted(text: string): string {
  return JSON.stringify(clip(text, 80));
}

export function equals(left: Value, right: Value): boolean {
  charge(1);
  if (typeof left === 'string' && typeof right === 'string') chargeText(Math.min(left.length, right.length));
  if (left === right) return true;
  if (typeof left !== 'object' || typeof right !== 'object' || kindOf(left) !== kindOf(right)) return false;
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => equals(item, right[index] ?? null));
  }
  if (isMap(left) && isMap(right)) {
    const keys = keysOf(left);
    return (
      keys.length === keysOf(right).length &&
      keys.every((key) => Object.hasOwn(right, key) && equals(left[key] ?? null, right[key] ?? null))
    );
  }
  if (left instanceof Optional && right instanceof Optional) {
    if (left.value === undefined || right.value === undefined) return left.value === right.value;
    return equals(left.value, right.value);
  }
  return compare(left, right) === 0;
}

/** Negative, zero or positive. */
export function compare(left: Value, right: Value): number {
  charge(1);
  if (typeof left === 'number' && typeof right === 'number') return left - right;
  if (typeof left === 'string' && typeof right === 'string') {
    chargeText(Math.min(left.length, right.length));
    return left < right ? -1 : Number(left > right);
  }
  if (typeof left === 'boolean' && typeof right === 'boolean') return Number(left) - Number(right);
  if (left instanceof Timestamp && right instanceof Timestamp) return left.ms - right.ms;
  if (left instanceof Duration && right instanceof Duration) return left.ms - right.ms;
  if (ArrayBuffer.isView(left) && ArrayBuffer.isView(right)) return compare(latin1(left), latin1(right));
  const hint = [left, right].some((side) => typeof side === 'string')
    ? '; int() or double() turns text into a number'
    : '';
  throw new Error(`cannot order ${kindOf(left)} and ${kindOf(right)}${hint}`);
}

function latin1(bytes: Uint8Array): string {
  charge(bytes.length);
  return Array.from(bytes, (byte) => String.fromCharCode(byte)).join('');
}

export function base64(bytes: Uint8Array): string {
  return btoa(latin1(bytes));
}

const deepestResult = 500;

/**
 * Shares what is JSON already. It still visits and charges everything, since a small value that holds one list many
 * times over is a huge one once it is written out.
 */
export function toJson(value: Value, depth = 0): Json {
  charge(0.25);
  if (typeof value === 'string') chargeText(value.length);
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error('a number is too large for JSON');
  if (typeof value !== 'object' || value === null) return value === 0 ? 0 : value;
  if (depth > deepestResult) throw new Error(`the value is nested more than ${deepestResult} levels deep`);
  if (value instanceof Timestamp) return new Date(value.ms).toISOString().replace('.000Z', 'Z');
  if (value instanceof Duration) return `${value.ms / 1000}s`;
  if (value instanceof Optional) return toJson(value.value ?? null, depth + 1);
  if (ArrayBuffer.isView(value)) return base64(value);
  charge(1);
  if (Array.isArray(value)) {
    const items = value.map((item) => toJson(item, depth + 1));
    return items.every((item, index) => Object.is(item, value[index])) ? (value as Json[]) : items;
  }
  let changed: [string, Json][] | undefined;
  for (const key of keysOf(value)) {
    chargeText(key.length);
    const item = toJson(value[key] ?? null, depth + 1);
    if (Object.is(item, value[key])) continue;
    changed ??= [];
    changed.push([key, item]);
  }
  return (changed ? mapOf([...entriesOf(value), ...changed]) : value) as Json;
}
