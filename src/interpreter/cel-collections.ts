import { charge } from './cel-cost.js';
import { binaryOperators } from './cel-operators.js';
import { type Overload, overload } from './cel-overloads.js';
import { compare, entriesOf, keysOf, mapOf, toJson, type Value } from './cel-value.js';
import { isJsonObject } from './json.js';

function range(start: number, end: number): number[] {
  const length = Math.max(0, end - start);
  charge(length);
  return Array.from({ length }, (_, index) => start + index);
}

/** Ends past the list are cut, so `slice(0, 10)` is "at most ten". */
function slice(list: Value[], start: number, end?: number): Value[] {
  const part = list.slice(start, end);
  charge(part.length);
  return part;
}

function flatten(list: Value[]): Value[] {
  for (const item of list) charge(Array.isArray(item) ? 1 + item.length * 2 : 1);
  return list.flat();
}

function distinct(list: Value[]): Value[] {
  const sortKeys = (_key: string, value: unknown) =>
    isJsonObject(value) ? mapOf(entriesOf(value).sort(([left], [right]) => compare(left, right))) : value;
  const seen = new Set<string>();
  return list.filter((item) => {
    charge(20);
    const text = JSON.stringify(toJson(item), sortKeys);
    return !seen.has(text) && seen.add(text);
  });
}

function extreme(sign: 1 | -1): Overload[] {
  const pick = (best: Value, item: Value) => (sign * compare(item, best) > 0 ? item : best);
  return [
    overload(['list'], (list) => {
      if (list.length === 0) throw new Error('an empty list has no least or greatest item');
      return list.reduce(pick);
    }),
    overload(['any', 'any'], pick),
  ];
}

function sum(list: Value[]): Value {
  charge(list.length);
  return list.reduce((total, item) => binaryOperators['+'](total, item), 0);
}

export const collectionFunctions: Record<string, Overload[]> = {
  range: [overload(['int'], (end) => range(0, end)), overload(['int', 'int'], range)],
  slice: [overload(['list', 'int'], slice), overload(['list', 'int', 'int'], slice)],
  flatten: [overload(['list'], flatten)],
  distinct: [overload(['list'], distinct)],
  sort: [overload(['list'], (list) => list.toSorted(compare))],
  reverse: [overload(['list'], (list) => slice(list, 0).reverse())],
  sum: [overload(['list'], sum)],
  min: extreme(-1),
  max: extreme(1),
  keys: [overload(['map'], keysOf)],
  values: [overload(['map'], (map) => entriesOf(map).map(([, value]) => value))],
  merge: [overload(['map', 'map'], (base, over) => mapOf([...entriesOf(base), ...entriesOf(over)]))],
};
