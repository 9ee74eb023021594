import { expect } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { allSteps } from '../../src/interpreter/plan.js';

/** The first line of `body` is line 3 of the definition. */
export function graph(body, key = 'test.flow') {
  return `schemaVersion: 1\nworkflow:\n${body}\n  key: ${key}\n  name: Test\n  version: 1.0.0\n`;
}

/** One step to a line, from line 5. */
export function flow(...steps) {
  const inputs = '  inputs: { text: { type: string }, list: { type: array }, on: { type: boolean } }';
  return graph([inputs, '  steps:', ...steps.map((step) => `    - { name: Step, ${step} }`)].join('\n'));
}

export const command = (key, rest = '', inputs = 'command: date') =>
  `key: ${key}, kind: tool, tool: { id: command, action: run }, inputs: { ${inputs} }, ${rest}`;

export const gate = (key, rest = '', fields = '') =>
  `key: ${key}, kind: human_gate, humanGate: { prompt: Go, ${fields} }, waitsFor: { kind: workflow_input, expected: [approved, rejected], authorizedHandles: [ops] }, ${rest}`;

export const loop = (key, needs, to) =>
  `key: ${key}, kind: condition, needs: [${needs}], checks: [{ kind: value_equals, value: "\${workflow.inputs.text}", equals: a, domain: [a, b] }], onFailure: { action: loop_back, to: ${to}, max: 3 }`;

export function compiled(text) {
  const result = compileDefinition({ text });
  expect(result.diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  return { ...result, steps: Object.fromEntries(allSteps(result.plan).map((step) => [step.id, step])) };
}
