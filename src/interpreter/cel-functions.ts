import { collectionFunctions } from './cel-collections.js';
import { charge, chargeText } from './cel-cost.js';
import { type Overload, overload } from './cel-overloads.js';
import { charactersOf, textFunctions } from './cel-text.js';
import { timeFunctions } from './cel-time.js';
import { base64, exactInteger, keysOf, kindOf, Optional, quoted, toJson, type Value } from './cel-value.js';
import { asText, parseJson } from './json.js';

function parseNumber(text: string, form: RegExp, noun: string): number {
  chargeText(text.length);
  const value = text.length <= 400 && form.test(text.trim()) ? Number(text) : Number.NaN;
  if (!Number.isFinite(value)) throw new Error(`${quoted(text)} is not ${noun}`);
  return value;
}

function parseBool(text: string): boolean {
  if (/^(1|t|true)$/i.test(text)) return true;
  if (/^(0|f|false)$/i.test(text)) return false;
  throw new Error(`${quoted(text)} is neither true nor false`);
}

function typeOf(value: Value): string {
  if (typeof value === 'number') return Number.isInteger(value) ? 'int' : 'double';
  return value === null ? 'null_type' : kindOf(value);
}

/** What `type(x)` is compared with. A type is its name, as text. */
export const typeNames = new Set('int double bool string bytes list map null_type timestamp duration'.split(' '));

const toInteger = [
  overload(['number'], (value) => exactInteger(Math.trunc(value))),
  overload(['string'], (text) => exactInteger(parseNumber(text, /^[+-]?\d+$/, 'an integer'))),
  overload(['timestamp'], ({ ms }) => Math.floor(ms / 1000)),
];

const conversions: Record<string, Overload[]> = {
  size: [
    overload(['list'], (list) => list.length),
    overload(['string'], (text) => charactersOf(text).length),
    overload(['map'], (map) => keysOf(map).length),
    overload(['bytes'], (bytes) => bytes.length),
  ],
  int: toInteger,
  uint: toInteger,
  double: [
    overload(['number'], (value) => value),
    overload(['string'], (text) => parseNumber(text, /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i, 'a number')),
  ],
  bool: [overload(['bool'], (value) => value), overload(['string'], parseBool)],
  string: [
    overload(['bytes'], (bytes) => {
      chargeText(bytes.length);
      return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    }),
    overload(['any'], (value) => asText(toJson(value))),
  ],
  bytes: [
    overload(['string'], (text) => {
      charge(10 + text.length / 4);
      return new TextEncoder().encode(text);
    }),
    overload(['bytes'], (bytes) => bytes),
  ],
  base64: [overload(['bytes'], base64)],
  type: [overload(['any'], typeOf)],
  dyn: [overload(['any'], (value) => value)],
  toJson: [
    overload(['any'], (value) => {
      const text = JSON.stringify(toJson(value));
      chargeText(text.length);
      return text;
    }),
  ],
  fromJson: [
    overload(['string'], (text) => {
      charge(10 + text.length / 4);
      return parseJson(text);
    }),
  ],
  abs: [overload(['number'], Math.abs)],
  ceil: [overload(['number'], Math.ceil)],
  floor: [overload(['number'], Math.floor)],
  round: [overload(['number'], (value) => Math.sign(value) * Math.round(Math.abs(value)))],
};

const optionalFunctions: Record<string, Overload[]> = {
  'optional.of': [overload(['any'], (value) => new Optional(value))],
  'optional.none': [overload([], () => new Optional(undefined))],
  hasValue: [overload(['optional'], ({ value }) => value !== undefined)],
  value: [
    overload(['optional'], ({ value }) => {
      if (value === undefined) throw new Error('the optional has no value; use orValue(...)');
      return value;
    }),
  ],
};

export const celFunctions: ReadonlyMap<string, Overload[]> = new Map(
  [conversions, textFunctions, collectionFunctions, timeFunctions, optionalFunctions].flatMap(Object.entries),
);
