import type { BinaryOperator } from '@marcbachmann/cel-js';
import { charge, chargeText } from './cel-cost.js';
import { applyOverload, type Overload, overload } from './cel-overloads.js';
import { compare, Duration, equals, exactInteger, keyText, Timestamp, type Value } from './cel-value.js';

type Operator = (left: Value, right: Value) => Value;

function arithmetic(calculate: (left: number, right: number) => number): Overload {
  return overload(['number', 'number'], (left, right) => {
    const result = calculate(left, right);
    if (!Number.isFinite(result)) throw new Error(right === 0 ? 'division by zero' : 'a number is too large for JSON');
    const wasExact = Number.isSafeInteger(left) && Number.isSafeInteger(right);
    return wasExact && Number.isInteger(result) ? exactInteger(result) : result;
  });
}

function overloaded(name: string, overloads: Overload[]): Operator {
  return (left, right) => applyOverload(name, overloads, [left, right]);
}

export const binaryOperators: Record<BinaryOperator, Operator> = {
  '==': equals,
  '!=': (left, right) => !equals(left, right),
  '<': (left, right) => compare(left, right) < 0,
  '<=': (left, right) => compare(left, right) <= 0,
  '>': (left, right) => compare(left, right) > 0,
  '>=': (left, right) => compare(left, right) >= 0,
  in: overloaded('in', [
    overload(['any', 'list'], (value, list) => list.some((item) => equals(item, value))),
    overload(['any', 'map'], (key, map) => Object.hasOwn(map, keyText(key))),
  ]),
  '+': overloaded('+', [
    arithmetic((left, right) => left + right),
    overload(['string', 'string'], (left, right) => {
      chargeText(left.length + right.length);
      return left + right;
    }),
    overload(['list', 'list'], (left, right) => {
      charge(left.length + right.length);
      return left.concat(right);
    }),
    overload(['bytes', 'bytes'], (left, right) => {
      charge(left.length + right.length);
      return Uint8Array.from([...left, ...right]);
    }),
    overload(['timestamp', 'duration'], (left, right) => new Timestamp(left.ms + right.ms)),
    overload(['duration', 'timestamp'], (left, right) => new Timestamp(left.ms + right.ms)),
    overload(['duration', 'duration'], (left, right) => new Duration(left.ms + right.ms)),
  ]),
  '-': overloaded('-', [
    arithmetic((left, right) => left - right),
    overload(['timestamp', 'timestamp'], (left, right) => new Duration(left.ms - right.ms)),
    overload(['timestamp', 'duration'], (left, right) => new Timestamp(left.ms - right.ms)),
    overload(['duration', 'duration'], (left, right) => new Duration(left.ms - right.ms)),
  ]),
  '*': overloaded('*', [arithmetic((left, right) => left * right)]),
  '/': overloaded('/', [arithmetic((left, right) => left / right)]),
  '%': overloaded('%', [arithmetic((left, right) => left % right)]),
};

const negations = [overload(['number'], (value) => -value), overload(['duration'], ({ ms }) => new Duration(-ms))];

export function negate(value: Value): Value {
  return applyOverload('-', negations, [value]);
}
