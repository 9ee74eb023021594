import { RE2JS } from 're2js';
import { charge, chargeText } from './cel-cost.js';
import { type Overload, overload } from './cel-overloads.js';
import { toJson, type Value } from './cel-value.js';
import { asText } from './json.js';

const surrogate = /[\ud800-\udfff]/;

/** CEL counts code points where JavaScript counts UTF-16 units. For most text the two agree. */
export function charactersOf(text: string): string | string[] {
  chargeText(text.length);
  if (!surrogate.test(text)) return text;
  charge(text.length / 2);
  return [...text];
}

function substring(text: string, start: number, end?: number): string {
  const characters = charactersOf(text);
  if (start < 0 || start > (end ?? characters.length) || (end ?? 0) > characters.length) {
    throw new Error(`positions ${start} to ${end ?? 'the end'} are not within a text of ${characters.length}`);
  }
  const part = characters.slice(start, end);
  return typeof part === 'string' ? part : part.join('');
}

function positionOf(text: string, unitIndex: number): number {
  chargeText(text.length);
  return unitIndex < 0 ? -1 : charactersOf(text.slice(0, unitIndex)).length;
}

function lastIndexOf(text: string, part: string, from?: number): number {
  // Unlike indexOf, the engine's search is the naive one.
  chargeText(text.length * part.length);
  return positionOf(text, text.lastIndexOf(part, from === undefined ? from : substring(text, 0, from).length));
}

function split(text: string, separator: string, limit = -1): string[] {
  chargeText(text.length);
  if (separator === '') charge(text.length);
  else for (let at = text.indexOf(separator); at >= 0; at = text.indexOf(separator, at + separator.length)) charge(2);
  const parts = separator === '' ? [...text] : text.split(separator);
  if (limit < 0 || parts.length <= limit) return parts;
  return limit === 0 ? [] : [...parts.slice(0, limit - 1), parts.slice(limit - 1).join(separator)];
}

function join(items: Value[], separator = ''): string {
  charge(items.length);
  chargeText(items.length * separator.length);
  return items.map((item) => asText(toJson(item))).join(separator);
}

function replace(text: string, old: string, replacement: string, count = -1): string {
  return join(split(text, old, count < 0 ? -1 : count + 1), replacement);
}

const longestPattern = 500;
const patterns = new Map<string, RE2JS>();

/** Compiling is charged, so a compiled pattern lasts for one expression: the cost never depends on earlier ones. */
export function forgetPatterns(): void {
  if (patterns.size > 0) patterns.clear();
}

function compilePattern(source: string): RE2JS {
  if (source.length > longestPattern) {
    throw new Error(`a pattern has ${source.length} characters; the limit is ${longestPattern}`);
  }
  return RE2JS.compile(source);
}

function patternFor(source: string, text: string): RE2JS {
  let pattern = patterns.get(source);
  if (!pattern) {
    charge(1000);
    pattern = compilePattern(source);
    charge(pattern.programSize() * 40);
    patterns.set(source, pattern);
  }
  charge(8 + (text.length * pattern.programSize()) / 8);
  return pattern;
}

/** The first match, or its first group where the pattern has one. */
function find(text: string, source: string): string | null {
  const matcher = patternFor(source, text).matcher(text);
  return matcher.find() ? matcher.group(Math.min(1, matcher.groupCount())) : null;
}

function scanning(apply: (text: string) => Value): Overload[] {
  return [
    overload(['string'], (text) => {
      chargeText(text.length);
      return apply(text);
    }),
  ];
}

function affixTest(test: (text: string, affix: string) => boolean): Overload[] {
  return [
    overload(['string', 'string'], (text, affix) => {
      chargeText(affix.length);
      return test(text, affix);
    }),
  ];
}

export const textFunctions: Record<string, Overload[]> = {
  contains: [
    overload(['string', 'string'], (text, part) => {
      chargeText(text.length);
      return text.includes(part);
    }),
  ],
  startsWith: affixTest((text, affix) => text.startsWith(affix)),
  endsWith: affixTest((text, affix) => text.endsWith(affix)),
  matches: [overload(['string', 'string'], (text, source) => patternFor(source, text).test(text))],
  find: [overload(['string', 'string'], find)],
  indexOf: [
    overload(['string', 'string'], (text, part) => positionOf(text, text.indexOf(part))),
    overload(['string', 'string', 'int'], (text, part, from) =>
      positionOf(text, text.indexOf(part, substring(text, 0, from).length)),
    ),
  ],
  lastIndexOf: [overload(['string', 'string'], lastIndexOf), overload(['string', 'string', 'int'], lastIndexOf)],
  substring: [overload(['string', 'int'], substring), overload(['string', 'int', 'int'], substring)],
  split: [overload(['string', 'string'], split), overload(['string', 'string', 'int'], split)],
  join: [overload(['list'], join), overload(['list', 'string'], join)],
  replace: [
    overload(['string', 'string', 'string'], replace),
    overload(['string', 'string', 'string', 'int'], replace),
  ],
  trim: scanning((text) => text.trim()),
  lowerAscii: scanning((text) => text.toLowerCase()),
  upperAscii: scanning((text) => text.toUpperCase()),
};
