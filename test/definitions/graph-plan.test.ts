import { describe, expect, test } from 'vitest';
import { checkChildren } from '../../src/definitions/children.js';
import { evaluate } from '../../src/interpreter/expression.js';
import { command, compiled, flow, gate, graph, loop } from './graph-builder.js';

const seeing = (sources) => ({ read: ({ root, id }) => (id ? sources[id] : sources[root]) });
const orderOf = (text) => compiled(text).plan.body.action.steps.map(({ id }) => id);

test('steps are in dependency order, then file order', () => {
  expect(orderOf(flow(command('a', 'needs: [c]'), command('b'), command('c'), command('d')))).toEqual([
    'b',
    'c',
    'a',
    'd',
  ]);
});

test('a chain of 2,000 steps compiles', () => {
  const steps = Array.from({ length: 1999 }, (_, n) =>
    command(`s${n + 1}`, `needs: [s${n}]`, 'command: "echo ${steps.s0.outputs.stdout}"'),
  );
  expect(orderOf(flow(...steps.reverse(), command('s0'))).at(-1)).toBe('s1999');
});

test('a whole reference keeps its type, text makes JSON, and an absent value is left out', () => {
  const outputs = `outputs: { whole: "\${workflow.inputs.list}", inText: "=\${workflow.inputs.list}\${workflow.inputs.text}",
    absent: "\${workflow.inputs.text}", escaped: "$\${HOME}", copy: "$.outputs.nested.codes[0]", nested: { codes: [$.raw.exitCode] } }`;
  const { a } = compiled(flow(command('a', outputs.replace('\n', '')))).steps;
  expect(evaluate(a.outputs, seeing({ inputs: { list: [0, false] }, result: { exitCode: 3 } }))).toEqual({
    whole: [0, false],
    inText: '=[0,false]',
    escaped: '${HOME}',
    copy: 3,
    nested: { codes: [3] },
  });
});

test("the shell's own expansions are left to it", () => {
  const text = 'echo ${HOME} ${X:-y.z} ${f%.txt} ${a[0]} $${a.b}';
  const { a } = compiled(flow(command('a', '', `command: "${text}"`))).steps;
  expect(evaluate(a.action.args, seeing({})).command).toBe(text.replace('$${', '${'));
});

test.each([
  ['', 'envelope'],
  ['outputs: { all: [$.raw] }', 'envelope'],
  ['outputs: { out: $.normalized.stdout }', 'envelope'],
  ['outputs: { code: $.normalized.exitCode }', 'status'],
])('a command with %j gives its %s', (outputs, gives) => {
  expect(compiled(flow(command('a', outputs))).steps.a.action.args.fields.gives.value).toBe(gives);
});

test('only idempotent and autoRetry make a command safe to repeat', () => {
  const { a, b, c } = compiled(
    flow(
      command('a'),
      command('b', 'idempotent: true'),
      command('c', 'autoRetry: { maxAttempts: 3 }', 'command: x, timeoutSeconds: 0'),
    ),
  ).steps;
  expect([a, b, c].map(({ action }) => action.repeatSafe)).toEqual([undefined, true, true]);
  expect([a.timeout.value, c.timeout.value, c.retry]).toEqual([
    300,
    0,
    { maxAttempts: 3, initialMs: 1000, maxMs: 60_000 },
  ]);
});

test('a tool has 300 s by default, and a step that waits has no limit', () => {
  const calling = (key, tool, inputs = '') => `key: ${key}, kind: tool, tool: { ${tool} }, inputs: { ${inputs} }`;
  const pin = 'revision: "1", contentHash: h, inputSchema: { type: object }, outputSchema: true';
  const { a, b, c, d, e, f } = compiled(
    flow(
      command('a'),
      calling('b', 'id: http, action: request', 'url: "http://h"'),
      calling('c', 'id: files.read, action: call'),
      calling('d', `id: p.user.t, action: go, ${pin}`),
      gate('e'),
      'key: f, kind: await_condition, waitsFor: { expected: [ok] }',
    ),
  ).steps;
  expect([a, b, c, d, e, f].map(({ timeout }) => timeout?.value)).toEqual([300, 300, 300, 300, undefined, undefined]);
});

test('a timeout that refers to an absent value is the default', () => {
  const reference = 'timeoutSeconds: "${workflow.inputs.text}"';
  const { a, b } = compiled(flow(command('a', reference), command('b', '', `command: date, ${reference}`))).steps;
  const timeouts = (inputs) => [a, b].map(({ timeout }) => evaluate(timeout, seeing({ inputs })));
  expect([timeouts({}), timeouts({ text: '5' })]).toEqual([
    [300, 300],
    ['5', '5'],
  ]);
});

test('idempotent: false outranks autoRetry', () => {
  const { a } = compiled(flow(command('a', 'idempotent: false, autoRetry: { maxAttempts: 3 }'))).steps;
  expect(a.action.repeatSafe).toBe(false);
});

test('a CEL test can probe the outputs of a skipped step', () => {
  const check = 'has(steps.a.outputs.exitCode) && steps.a.outputs.exitCode + 1 == 1';
  const { b } = compiled(
    flow(command('a'), command('b', `needs: [a], when: [{ kind: expression, test: "${check}" }]`)),
  ).steps;
  expect([{}, { a: { exitCode: 0 } }].map((sources) => evaluate(b.when[0].test, seeing(sources)))).toEqual([
    false,
    true,
  ]);
});

test('a step that needs part of a loop waits for the whole loop', () => {
  const text = flow(command('a'), command('side', 'needs: [a]'), command('b', 'needs: [a]'), loop('again', 'b', 'a'));
  const { steps } = compiled(text);
  expect(orderOf(text)).toEqual(['a', 'b', 'again', 'side']);
  expect(['a', 'b', 'again', 'side'].map((id) => steps[id].corridor)).toEqual(['again', 'again', 'again', undefined]);
  expect(steps.side.needs).toEqual(['a', 'again']);
});

describe('a rejected gate', () => {
  const guarded = (path) =>
    command('z', `needs: [a], when: [{ kind: value_equals, value: "\${steps.${path}}", equals: x }]`);
  const relay =
    'key: r, kind: condition, needs: [a], checks: [{ kind: value_in, value: 1, allowed: [1] }], outputs: { o: "${steps.a.outputs.input.outcome}" }';

  test.each([
    ['stops the run when nothing tests it', [gate('a'), command('z', 'needs: [a]')], true],
    ['stops the run before a later step that does not need it', [gate('a'), command('z')], true],
    ['stops the run when only its comment is tested', [gate('a'), guarded('a.outputs.input.comment')], true],
    [
      'stops the run when onFailure says so',
      [gate('a', 'onFailure: { action: fail }'), guarded('a.outputs.input.outcome')],
      true,
    ],
    ['goes on as the last step', [command('z'), gate('a')], false],
    [
      'goes on when its outcome is tested',
      [gate('a', 'outputs: { o: $.normalized.input }'), guarded('a.outputs.o.outcome')],
      false,
    ],
    [
      'goes on when a copy of its outcome is tested',
      [gate('a'), relay, guarded('r.outputs.o').replace('[a]', '[r]')],
      false,
    ],
  ])('%s', (_, steps, stops) => {
    expect(compiled(flow(...steps)).steps.a.failIf?.category).toBe(stops ? 'gate_rejected' : undefined);
  });
});

describe('children', () => {
  const callee = compiled(
    graph(
      '  steps: []\n  inputs: { n: { type: integer, required: true } }\n  outputs: { sum: { type: number } }',
      'callee',
    ),
  ).plan;
  const call = (key, rest = '') => `key: a, kind: subworkflow, workflow: { key: ${key}, version: 1.0.0 }, ${rest}`;
  const caller = (key, target) => compiled(graph(`  steps: [{ name: A, ${call(target)} }]`, key)).plan;

  test.each([
    ['inputs: { n: 1 }, outputs: { s: $.normalized.child.outputs.sum }', []],
    ['forEach: { items: "${workflow.inputs.list}", itemName: n }', []],
    ['', ['child_input_missing']],
    ['inputs: { n: 1, m: 1 }', ['child_input_unknown']],
    ['inputs: { n: "1" }', ['child_input_type']],
    ['inputs: { n: " ${workflow.inputs.text}" }', ['child_input_type']],
    ['inputs: { n: 1 }, outputs: { s: $.normalized.child.outputs.sun }', ['child_output_unknown']],
  ])('a call with %j gives %j', (rest, codes) => {
    const found = checkChildren(compiled(flow(call('callee', rest))).plan, () => callee);
    expect(found.map(({ code, line }) => [code, line])).toEqual(codes.map((code) => [code, 5]));
  });

  test('a missing child is a warning, also further down', () => {
    const found = checkChildren(caller('top', 'middle'), ({ key }) =>
      key === 'middle' ? caller(key, 'gone') : undefined,
    );
    expect(found).toMatchObject([
      { severity: 'warning', code: 'child_missing', message: expect.stringContaining('gone@1.0.0') },
    ]);
  });

  test('a cycle is an error, even before the root is saved', () => {
    const found = checkChildren(caller('top', 'middle'), ({ key }) =>
      key === 'middle' ? caller(key, 'top') : undefined,
    );
    expect(found).toMatchObject([{ severity: 'error', code: 'child_cycle' }]);
  });

  test.each([
    [16, []],
    [17, ['child_depth']],
  ])('a chain of %i children gives %j', (depth, codes) => {
    const link = (n) => (n === depth ? compiled(graph('  steps: []', `w${n}`)).plan : caller(`w${n}`, `w${n + 1}`));
    expect(checkChildren(link(0), ({ key }) => link(Number(key.slice(1)))).map(({ code }) => code)).toEqual(codes);
  });
});
