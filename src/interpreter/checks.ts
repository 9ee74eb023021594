import { stringify } from 'safe-stable-stringify';
import { type Environment, evaluate } from './expression.js';
import { StepFailure } from './failure.js';
import { type Json, jsonEquals, jsonIncludes, preview } from './json.js';
import type { Check } from './plan.js';

export type Mismatch = { kind: Check['kind']; expected: Json | undefined; actual: Json | undefined; message: string };

/** The first check that does not hold. */
export function findMismatch(checks: Check[], environment: Environment): Mismatch | undefined {
  for (const check of checks) {
    const { holds, expected, actual, wanted } = apply(check, environment);
    if (!holds)
      return { kind: check.kind, expected, actual, message: `Expected ${wanted}, but got ${preview(actual)}.` };
  }
  return undefined;
}

function apply(check: Check, environment: Environment) {
  const actual = evaluate(check.kind === 'test' ? check.test : check.value, environment);
  switch (check.kind) {
    case 'equals': {
      const expected = evaluate(check.equals, environment);
      const comparable = actual !== undefined && (actual !== null || check.allowNull === true);
      const wanted = !comparable && actual === expected ? 'two values to compare' : preview(expected);
      return { holds: comparable && jsonEquals(actual, expected), expected, actual, wanted };
    }
    case 'in': {
      const expected = evaluate(check.allowed, environment);
      const holds = actual !== null && Array.isArray(expected) && jsonIncludes(expected, actual);
      return { holds, expected, actual, wanted: `one of ${preview(expected)}` };
    }
    case 'uniqueStrings': {
      const holds =
        Array.isArray(actual) &&
        actual.length > 0 &&
        actual.every((item) => typeof item === 'string' && item.trim() !== '') &&
        new Set(actual).size === actual.length;
      return { holds, expected: undefined, actual, wanted: 'a list of distinct, non-empty strings' };
    }
    case 'permutation': {
      const expected = evaluate(check.expected, environment);
      const holds = Array.isArray(actual) && Array.isArray(expected) && jsonEquals(members(actual), members(expected));
      return { holds, expected, actual, wanted: `the members of ${preview(expected)} in any order` };
    }
    case 'test': {
      const quoted = check.test.kind === 'cel' ? `\`${check.test.text}\`` : 'The condition';
      if (typeof actual === 'boolean') return { holds: actual, expected: true, actual, wanted: `${quoted} to be true` };
      throw new StepFailure('expression_error', `${quoted} must give true or false, but gave ${preview(actual)}.`);
    }
  }
}

function members(items: Json[]): string[] {
  return items.map((item) => stringify(item) ?? '').sort();
}
