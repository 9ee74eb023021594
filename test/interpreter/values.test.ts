import { expect, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { Interpreter } from '../../src/interpreter/interpreter.js';
import { parseJson } from '../../src/interpreter/json.js';
import { valueProblem } from '../../src/interpreter/json-schema.js';
import { initialState } from '../../src/interpreter/state.js';

test.each([
  ['9007199254740993', '9007199254740993'],
  ['[-9007199254740993,9007199254740991]', ['-9007199254740993', 9007199254740991]],
  ['{"a":\n12345678901234567890,"b":1234567890123456789.0}', { a: '12345678901234567890', b: 1.2345678901234568e18 }],
])('an integer that would be rounded becomes its text: %s', (text, value) => {
  expect(parseJson(text)).toEqual(value);
});

test('also beside a text of millions of escapes', () => {
  expect(parseJson(`["${'\\n'.repeat(3_500_000)}", 12345678901234567890]`)[1]).toBe('12345678901234567890');
});

test('one that is nested too deeply is refused for that', () => {
  expect(() => parseJson(`${'['.repeat(50_000)}12345678901234567890${']'.repeat(50_000)}`)).toThrow(
    'nested more than 256',
  );
});

test('amounts of money are multiples of a cent', () => {
  const fits = (amount) => valueProblem({ multipleOf: 0.01 }, amount) === undefined;
  expect([19.99, 0.07, 4.35, 1.15, 1_234_567.89, 0.015].map(fits)).toEqual([true, true, true, true, true, false]);
});

test('a plan or a state of a later release is not run', () => {
  const { plan } = compileDefinition({ json: { name: 'later', steps: [{ set: 1 }] } });
  const state = initialState({ id: 'r', rootId: 'r', actor: 'pm', startedAt: 0, dir: '.' }, {}, {});
  expect(() => new Interpreter({ ...plan, format: 2 }, state)).toThrow('Upgrade this worker');
  expect(() => new Interpreter(plan, { ...state, format: 2 })).toThrow('Upgrade this worker');
});
