import { expect, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { command, flow, gate, graph, loop } from './graph-builder.js';

const echo = (reference, rest = '') => command('b', rest, `command: "echo \${${reference}}"`);
const when = (check) => command('b', `when: [{ ${check} }]`);
const session = (block, rest = '') => `key: a, kind: session, session: { ${block} }, ${rest}`;
const launch = 'action: launch_prompt, prompt: Hi';
const outputGate = (outcomes) =>
  `gates: [{ key: g, kind: session_output, source: { event: final_agent_message }, extract: { format: json, path: $.x }, outcomes: { ${outcomes} } }]`;
const wait = (fields) => `key: a, kind: await_condition, waitsFor: { expected: [ok], ${fields} }`;
const child = (rest) => `key: a, kind: subworkflow, workflow: { key: other, version: 1.0.0 }, ${rest}`;
const http = (inputs) => `key: a, kind: tool, tool: { id: http, action: request }, inputs: { ${inputs} }`;
const pin = (schema) =>
  `key: a, kind: tool, tool: { id: p.user.t, action: go, revision: "1", contentHash: h, inputSchema: ${schema}, outputSchema: true }`;
const eachOfList = 'forEach: { items: "${workflow.inputs.list}", itemName: item }';
const withOutputs = (fields, mappings) =>
  graph(`  steps: []\n  outputs: { ${fields} }\n  outputMappings: { ${mappings} }`);
const doubling = Array.from({ length: 30 }, (_, n) => `o${n + 1}: [$.outputs.o${n}, $.outputs.o${n}]`).join(', ');

// biome-ignore format: one case to a line
const errors = [
  ['a version typed as a number', graph('  steps: []').replace('1.0.0', '1.10'), 'unquoted_text', 6, 'Quote it: "1.10"'],
  ['a version range', graph('  steps: []').replace('1.0.0', '^1.0.0'), 'invalid_value', 6, 'three-part'],
  ['a number as a text default', graph('  steps: []\n  inputs: { v: { type: string, default: 1.10 } }'), 'invalid_default', 4, 'Quote'],
  ['a number that env would change', flow(command('a', '', 'command: date, env: { V: 1.10 }')), 'unquoted_text', 5, '"1.10"'],
  ['a number that a query would change', flow(http('url: "http://h", query: { zip: 01234 }')), 'unquoted_text', 5, '"01234"'],
  ['no steps', graph('  inputs: {}'), 'missing_key', 2, '"steps" is required'],
  ['a misspelt key', flow(command('a', 'timeuot: 5')), 'unknown_key', 5, 'Did you mean "timeoutSeconds"?'],
  ['a misspelt command input', flow(command('a', '', 'command: date, evn: {}')), 'unknown_key', 5, '"env"'],
  ["a wait's option on a command", flow(command('a', 'waitsFor: {}')), 'unknown_key', 5, '"waitsFor" is not allowed'],
  ['a misspelt kind', flow('key: a, kind: slep'), 'invalid_value', 5, 'Did you mean "sleep"?'],
  ['no kind', flow('key: a'), 'missing_key', 5, 'tool, session'],
  ['onFailure: continue', flow(command('a', 'onFailure: { action: continue }')), 'invalid_value', 5, 'block, fail'],
  ['retry.backoff', flow(command('a', 'retry: { maxAttempts: 1, backoff: 2 }')), 'unknown_key', 5, 'maxAttempts'],
  ['autoRetry on a wait', flow(`${wait('')}, autoRetry: { maxAttempts: 2 }`), 'unknown_key', 5, 'autoRetry'],
  ['"values" in value_in', flow(when('kind: value_in, value: a, allowed: [], values: [a]')), 'unknown_key', 5, 'values'],
  ['a check with no operand', flow(when('kind: value_equals, value: a')), 'missing_key', 5, '"equals" is required'],
  ['a duplicate step', flow(command('a'), command('a')), 'duplicate_step', 6, 'Rename'],
  ['a dot in a step key', flow(command('a.b')), 'invalid_value', 5, 'run_tests'],
  ['an unknown need', flow(command('build'), command('b', 'needs: [biuld]')), 'unknown_step', 6, '"build"'],
  ['a cycle', flow(command('c', 'needs: [a]'), command('a', 'needs: [b]'), command('b', 'needs: [a]')), 'needs_cycle', 6, ': a -> b -> a'],
  ['an unknown input', flow(echo('workflow.inputs.txet')), 'unknown_input', 5, '"text"'],
  ['a field of a string', flow(echo('workflow.inputs.text.x')), 'unknown_input', 5, 'single value'],
  ['the length of a list', flow(echo('workflow.inputs.list.length')), 'unknown_input', 5, '[0]'],
  ['an unknown root in shell text', flow(echo('step.a.outputs')), 'unknown_root', 5, '"steps"'],
  ['an operator', flow(echo('workflow.inputs.text:-x')), 'invalid_reference', 5, 'no spaces or operators'],
  ['a pipeline expression', flow(echo('{ params.x }')), 'invalid_reference', 5, '$${'],
  ['a step that is not upstream', flow(command('a'), echo('steps.a.outputs.stdout')), 'not_upstream', 6, '"needs"'],
  ['an unknown output', flow(command('a', 'outputs: { out: 1 }'), echo('steps.a.outputs.stdout', 'needs: [a]')), 'unknown_output', 6, 'out'],
  ['an unknown envelope field', flow(command('a', 'outputs: { x: $.normalized.stdot }')), 'unknown_field', 5, '"stdout"'],
  ['an unknown selector root', flow(command('a', 'outputs: { x: $.stdout }')), 'invalid_selector', 5, '$.normalized'],
  ['outputs in a circle', flow(command('a', 'outputs: { x: $.outputs.y, y: $.outputs.x }')), 'invalid_selector', 5, 'itself'],
  ['outputs that double', flow(command('a', `outputs: { o0: $.raw, ${doubling} }`)), 'invalid_selector', 5, 'too many'],
  ['an unknown runtime field', flow(echo('runtime.runId')), 'unknown_runtime_field', 5, '"runUlid"'],
  ['runtime.loop outside a loop', flow(echo('runtime.loop.currentPass')), 'unknown_runtime_field', 5, 'loop_back'],
  ['a secret in outputs', flow(command('a', 'outputs: { x: "${secrets.K}" }')), 'sealed_value', 5, 'directly'],
  ['a secret for a child', flow(child('inputs: { x: "${secrets.K}" }')), 'sealed_value', 5, 'sealed'],
  ['a secret in CEL', flow(when('kind: expression, test: "size(secrets.K) > 1"')), 'sealed_value', 5, 'sealed'],
  ['an unknown input in CEL', flow(when('kind: expression, test: workflow.inputs.of')), 'unknown_input', 5, '"on"'],
  ['a reference in CEL', flow(when('kind: expression, test: "${workflow.inputs.on}"')), 'invalid_expression', 5, 'bare'],
  ["a gate's callback", flow(gate('a'), echo('callbacks.a.url')), 'not_a_callback', 6, 'await_condition'],
  ['a value in backticks', flow(command('a', '', 'command: "`a ${workflow.inputs.text}`"')), 'unsafe_shell_value', 5, '"env"'],
  ['a bad env name', flow(command('a', '', 'command: date, env: { A-B: x }')), 'invalid_name', 5, 'letters'],
  ['cwd on a command step', flow(command('a', 'cwd: /')), 'unknown_key', 5, 'into "inputs"'],
  ['a bad timeout', flow(command('a', 'timeoutSeconds: soon')), 'invalid_value', 5, 'Give seconds'],
  ['a mutation of pm_workflow', flow('key: a, kind: tool, tool: { id: pm_workflow, action: cancel }'), 'unknown_action', 5, 'get_run'],
  ['two bodies', flow(http('url: "http://h", json: 1, body: x')), 'conflicting_keys', 5, 'either'],
  ['half a pin', flow('key: a, kind: tool, tool: { id: p.user.t, action: go }'), 'missing_key', 5, 'revision'],
  ['an unbound tool input', flow(pin('{ type: object, required: [item] }')), 'invalid_tool_inputs', 5, 'item'],
  ['a bad payload schema', flow(wait('payloadSchema: { type: text }')), 'invalid_schema', 5, '/type'],
  ['half a join', flow(wait('sourceSessionUlid: s')), 'missing_key', 5, 'sourceTurnClientRequestId'],
  ['a sleep with no length', flow('key: a, kind: sleep'), 'conflicting_keys', 5, 'exactly one'],
  ['a time with no zone', flow('key: a, kind: sleep, until: 2030-01-01T09:00:00'), 'invalid_value', 5, 'zone'],
  ['a loop to a later step', flow(command('a'), loop('c', 'a', 'z'), command('z')), 'invalid_loop', 6, 'upstream'],
  ['nested loops', flow(command('a'), loop('b', 'a', 'a'), loop('c', 'b', 'a')), 'invalid_loop', 7, 'subworkflow'],
  ['loops that wait for each other', flow(command('a'), command('b'), loop('c', 'a, b', 'a'), loop('d', 'a, b', 'b')), 'needs_cycle', 7, 'in sequence'],
  ['a loop with no domain', flow(command('a'), loop('b', 'a', 'a').replace(', domain: [a, b]', '')), 'invalid_loop', 6, 'domain'],
  ['eleven passes', flow(command('a'), loop('b', 'a', 'a').replace('max: 3', 'max: 11')), 'invalid_value', 6, '10'],
  ['forEach in a loop', flow(child(eachOfList), loop('b', 'a', 'a')), 'invalid_loop', 5, 'fan-out'],
  ['forEach over text', flow(child(eachOfList.replace('list', 'text'))), 'wrong_type', 5, 'array'],
  ['an item bound twice', flow(child(`${eachOfList}, inputs: { item: 1 }`)), 'conflicting_keys', 5, 'Remove'],
  ['a session wait that cannot end', flow(session(launch, 'waitsFor: { expected: [a, b] }')), 'unresolvable_wait', 5, '"gates"'],
  ['a gate to an unexpected outcome', flow(session(launch, `waitsFor: { expected: [a] }, ${outputGate('x: b')}`)), 'invalid_gate', 5, 'Add it'],
  ['steering a session', flow(session('action: input, sessionUlid: s, prompt: p, delivery: steer')), 'invalid_value', 5, 'queue'],
  ['questions that are approved', flow(gate('a', '', 'questions: [{ id: q, type: text, label: Why }]')), 'invalid_gate', 5, 'answered'],
  ['a choice with no options', flow(gate('a', '', 'questions: [{ id: q, type: single_choice, label: Which }]')), 'missing_key', 5, 'options'],
  ['feedback with no preview', flow(gate('a', '', 'feedback: { sourceSessionUlid: s }')), 'invalid_value', 5, 'preview.documents'],
  ['an unmapped output', withOutputs('x: { type: string, required: true }', ''), 'unmapped_output', 4, 'outputMappings'],
  ['an undeclared output', withOutputs('note: { type: string }', 'nots: a'), 'unknown_output', 5, '"note"'],
  ['text for a number', withOutputs('n: { type: number }', 'n: " ${runtime.startedAt}"'), 'wrong_type', 5, 'makes it text'],
  ['2,001 steps', graph(`  steps: [${'{},'.repeat(2001)}]`), 'too_large', 3, '2001 steps; the limit is 2000'],
];

test.each(errors)('%s is an error', (_, text, code, line, fix) => {
  const { valid, diagnostics } = compileDefinition({ text });
  expect(valid).toBe(false);
  expect(diagnostics[0]).toMatchObject({ severity: 'error', code, line, message: expect.stringContaining(fix) });
});

const tested = 'when: [{ kind: value_equals, value: "${steps.a.outputs.input.outcome}", equals: approved }]';

// biome-ignore format: one case to a line
const warnings = [
  ['idle_condition', flow('key: a, kind: condition, checks: [{ kind: value_equals, value: 1, equals: 1 }]'), 5],
  ['gate_disabled', flow(gate('a', '', 'enabled: false')), 5],
  ['unguarded_effect', flow(gate('a'), command('b', `needs: [a], ${tested}`), command('c', 'needs: [b]')), 7],
  ['retry_not_automatic', flow(command('a', 'retry: { maxAttempts: 3 }')), 5],
  ['never_matches', flow(when('kind: value_equals, value: 1, equals: null')), 5],
  ['never_matches', flow(gate('a'), command('b', `needs: [a], ${tested.replace('approved', 'aproved')}`)), 6],
  ['never_matches', flow(gate('a', 'outputs: { o: $.normalized.input.outcome }'), command('b', `needs: [a], when: [{ kind: expression, test: 'steps.a.outputs.o == "ok"' }]`)), 6],
  ['literal_operand', flow(when('kind: value_equals, value: workflow.inputs.on, equals: true')), 5],
  ['unused_wait', flow(session(`${launch}, run: false`, 'waitsFor: { expected: [done] }')), 5],
];

test.each(warnings)('%s is a warning', (code, text, line) => {
  expect(compileDefinition({ text })).toMatchObject({
    valid: true,
    diagnostics: [{ severity: 'warning', code, line }],
  });
});

test('an unknown key is placed at the key, with its path', () => {
  const text = graph('  steps:\n    - key: a\n      name: A\n      kind: sleep\n      secnods:\n        5');
  expect(compileDefinition({ text }).diagnostics).toMatchObject([
    { path: 'workflow.steps[0].secnods', line: 7, column: 7 },
  ]);
});

test('a flood of errors is cut short', () => {
  const { diagnostics } = compileDefinition({ text: flow(command('a', `needs: [${'1,'.repeat(500)}]`)) });
  expect(diagnostics).toHaveLength(100);
});
