import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { compileDefinition } from '../../src/definitions/compile.js';
import { pipelineGuide } from '../../src/definitions/pipeline/guide.js';
import { celFunctions } from '../../src/interpreter/cel-functions.js';
import { celMacros } from '../../src/interpreter/cel-syntax.js';
import { evaluate } from '../../src/interpreter/expression.js';
import { allSteps } from '../../src/interpreter/plan.js';

const manual = readFileSync(new URL('../../docs/pipelines.md', import.meta.url), 'utf8');
const examples = [...pipelineGuide.examples, ...[...manual.matchAll(/```yaml\n(.*?)```/gs)].map(([, yaml]) => yaml)];

const compile = (text) => compileDefinition({ text, defaultName: 'sample' });
const listOf = (...steps) => `steps:\n${steps.map((step) => `  - ${step}\n`).join('')}`;

function planOf(text) {
  const compiled = compile(text);
  expect(compiled.diagnostics).toEqual([]);
  return compiled.plan;
}

const stepOf = (text, id) => allSteps(planOf(text)).find((step) => step.id === id);

/** Sources are named `root` or `root:id`. */
const given = (sources = {}) => ({
  read: ({ root, id }) => sources[id ? `${root}:${id}` : root],
  unseal: (sealed) => `<${Object.values(sealed).join(' ')}>`,
});

describe('plans', () => {
  test('ids, defaults and params', () => {
    const plan = planOf(
      `params: { to: { type: list<string>, default: [a] } }\n${listOf(
        'shell: ls',
        '{ id: fan, each: params.to, steps: [{ branch: [{ if: "true", steps: [{ set: 1 }] }] }] }',
      )}finally: [{ sleep: 1 }]`,
    );
    expect(plan).toMatchObject({ key: 'sample', version: '0.0.0' });
    expect(plan.inputs).toEqual({ to: { type: 'array', itemType: 'string', required: false, default: ['a'] } });
    const ids = allSteps(plan).map(({ id }) => id);
    expect(ids).toEqual([
      '$body',
      'step_1',
      'fan',
      'fan$body',
      'step_3',
      'step_3$arm0',
      'step_4',
      '$finally',
      'step_5',
    ]);
    expect(allSteps(plan)[1]).toMatchObject({ timeout: { value: 300 }, place: { path: 'steps[0]', line: 3 } });
    expect(plan.usesScratchDir).toBeUndefined();
  });

  test.each([
    ['${{ [0, false, "", null] }}', [0, false, '', null]],
    ['a${{ null }}${{ [1] }}${{ 0 }}', 'a[1]0'],
    ['${{ {"a": {"b": 1}}}}', { a: { b: 1 } }],
    ['${{ "}}" + \'\\\'}}\' + r"\\d}}" + """"}}""" }}!', '}}\'}}\\d}}"}}!'],
    ["${{ 1 // it's one }}", 1],
    ['$${{ 5 }} ${HOME} {{ x }}', '$5 ${HOME} {{ x }}'],
    ["${{ '${{' }} x }}", '${{ x }}'],
    ['${{ run.started_at + duration("1h") }} ${{ run.started_at.getFullYear() }}', '1970-01-01T01:00:01.001Z 1970'],
    ['${{ run }}', { id: 'r', started_at: '1970-01-01T00:00:01.001Z', dir: '/scratch' }],
    ['${{ [has(params.opt), params.?opt.orValue(3), steps["a-b"]] }}', [false, 3, null]],
  ])('the template %s', (template, expected) => {
    const head = 'params: { opt: { type: integer } }\n';
    const plan = planOf(`${head}${listOf('{ id: a-b, set: 1 }')}result: ${JSON.stringify(template)}`);
    const sources = { inputs: {}, run: { id: 'r', startedAt: 1001, dir: '/scratch', actor: 'pm' } };
    expect(evaluate(plan.output.value, given(sources))).toEqual(expected);
    expect(plan.usesScratchDir).toBe(template === '${{ run }}' || undefined);
  });

  test('a loop name reads the loop that it belongs to', () => {
    const inner = '{ id: b, repeat: 2, until: steps.x != previous, steps: [{ id: x, set: "${{ [row, index] }}" }] }';
    const { action } = stepOf(listOf(`{ id: a, each: [1], as: row, steps: [${inner}] }`), 'x');
    const sources = { 'iteration:a': { item: 'r', index: 4 }, 'iteration:b': { item: null, index: 1 } };
    expect(evaluate(action.value, given(sources))).toEqual(['r', 1]);
  });

  test('values stay out of shell text, and sealed values stay sealed', () => {
    const shell =
      '{ id: x, shell: "echo ${{ run.id }}", env: { A: "k=${{ secrets.K }}", B: "${{ callbacks.w.url }}" } }';
    const { action } = stepOf(listOf(shell, '{ id: w, wait: }'), 'x');
    expect(evaluate(action.args, given({ run: { id: '$(ls)' } }))).toEqual({
      command: 'echo "${HOLDFAST_VALUE_1}"',
      values: { HOLDFAST_VALUE_1: '$(ls)' },
      env: { A: 'k=<secret K>', B: '<callback w url>' },
      gives: 'text',
    });
  });

  test.each([
    ['{ id: x, shell: ls }', undefined],
    ['{ id: x, shell: ls, retry: 1 }', undefined],
    ['{ id: x, shell: ls, retry: 2 }', true],
    ['{ id: x, tool: a.b, idempotent: true }', true],
    ['{ id: x, prompt: hi }', true],
    ['{ idempotent: true, parallel: [{ id: x, shell: ls }] }', true],
    ['{ idempotent: true, parallel: [{ id: x, shell: ls, idempotent: false }] }', false],
  ])('%s is safe to repeat: %s', (step, repeatSafe) => {
    expect(stepOf(listOf(step), 'x').action.repeatSafe).toBe(repeatSafe);
  });

  test.each([
    ['3', { maxAttempts: 3, initialMs: 1000, maxMs: 60_000 }],
    ['{ attempts: 2, delay: 5m }', { maxAttempts: 2, initialMs: 300_000, maxMs: 300_000 }],
    ['{ attempts: 2, max_delay: 0.2 }', { maxAttempts: 2, initialMs: 200, maxMs: 200 }],
  ])('retry: %s', (retry, expected) => {
    expect(stepOf(listOf(`{ id: x, shell: ls, retry: ${retry} }`), 'x').retry).toEqual(expected);
  });

  function fails({ failIf }, sources) {
    if (!failIf) return false;
    const [{ value, allowed, equals }] = failIf.checks;
    return [evaluate(allowed ?? equals, given())].flat().includes(evaluate(value, given(sources)));
  }

  test.each([
    ['', true],
    ['  - set: ${{ steps.w.outcome }}', true],
    ['  - { if: steps.w.payload == 1, set: 1 }', true],
    ['finally: [{ if: steps.w.outcome == "bad", set: 1 }]', true],
    ['  - { if: steps.w.outcome == "bad", set: 1 }', false],
    ['  - branch: [{ if: steps.p.w.outcome == "bad", steps: [{ set: 1 }] }]', false],
  ])('a second outcome followed by %j fails: %s', (rest, expected) => {
    const wait = stepOf(listOf('{ id: p, parallel: [{ id: w, wait: { outcomes: [ok, bad] } }] }') + rest, 'w');
    expect(fails(wait, { result: { outcome: 'bad' } })).toBe(expected);
    expect(fails(wait, { result: { outcome: 'ok' } })).toBe(false);
  });

  test('a rejection fails an approval, and says who gave it', () => {
    const gate = stepOf(listOf('{ id: x, approve: Go? }'), 'x');
    const raw = { outcome: 'rejected', payload: null, by: 'ops', comment: 'Not today.' };
    expect([fails(gate, { raw }), fails(gate, { raw: { outcome: 'approved' } })]).toEqual([true, false]);
    expect(evaluate(gate.failIf.message, given({ raw }))).toBe('Rejected by ops. Not today.');
    expect(evaluate(gate.shape, given({ raw }))).toEqual({ by: 'ops', comment: 'Not today.', answers: {} });
  });
});

describe('options', () => {
  const inner = '[{ set: 1 }]';
  const all = 'timeout retry on_error idempotent';
  const values = { if: 'false', timeout: '7s', retry: '2', on_error: 'continue', idempotent: 'true' };

  test.each([
    ['shell: ls', all],
    ['http: { url: "https://a.example" }', all],
    ['tool: a.b', all],
    ['dispatch: a, task: b', all],
    [`each: [1], steps: [{ shell: ls }]`, all],
    [`repeat: 1, steps: [{ shell: ls }]`, all],
    [`branch: [{ steps: [{ shell: ls }] }]`, all],
    [`parallel: [{ shell: ls }]`, all],
    ['prompt: a', 'timeout retry on_error'],
    ['wait: {}', 'timeout retry on_error'],
    ['approve: a', 'timeout retry on_error'],
    ['call: a', 'timeout retry on_error'],
    ['sleep: 1', 'timeout on_error'],
    [`set: ${inner}`, 'on_error'],
    ['halt: a', ''],
    ['fail: a', ''],
  ])('on %s each changes the plan or is refused', (step, allowed) => {
    const placeless = (plan) => JSON.stringify(plan, (key, value) => (key === 'place' ? undefined : value));
    for (const [option, value] of Object.entries(values)) {
      const text = listOf(`{ ${step}, ${option}: ${value} }`);
      if (`if ${allowed}`.split(' ').includes(option)) {
        expect(placeless(planOf(text))).not.toBe(placeless(planOf(listOf(`{ ${step} }`))));
      } else {
        expect(compile(text).diagnostics).toMatchObject([
          { code: 'option_not_applicable', path: `steps[0].${option}` },
        ]);
      }
    }
  });
});

describe('faults', () => {
  const one = listOf('set: 1');
  const a = '{ id: a, set: 1 }';
  const readsA = '{ set: "${{ steps.a }}" }';

  test.each([
    [`version: 1.10\n${one}`, 'unquoted_text', 1, 'Quote it: "1.10"'],
    [`params:\n  v: { type: string, default: 1.10 }\n${one}`, 'invalid_default', 2, 'Quote'],
    [`params:\n  v: { type: strng }\n${one}`, 'invalid_value', 2, '"string"'],
    [`name: a@b\n${one}`, 'invalid_value', 1, 'none of @'],
    ['steps: []', 'invalid_value', 1, 'at least one step'],
    ['steps:\n\t- set: 1', 'yaml_tab', 2, 'spaces'],
    ['steps: &a\n  - parallel: *a', 'alias_cycle', 2, 'its own anchor'],
    [listOf('shell: a\n    shell: b'), 'duplicate_key', 3, 'Remove one'],
    [listOf('shell: ls\n    timeuot: 3'), 'unknown_key', 3, '"timeout"'],
    [listOf('shell: ls\n    outcomes: [ok]'), 'unknown_key', 3, '"outcomes" is not allowed'],
    [listOf('shel: ls'), 'unknown_key', 2, '"shell"'],
    [listOf('id: a'), 'missing_key', 2, 'no type'],
    [listOf('ls'), 'wrong_type', 2, 'must be a map'],
    [listOf('shell: ls\n    sleep: 1'), 'conflicting_keys', 3, 'Start a new step'],
    [listOf(a, `parallel: [${a}]`), 'duplicate_id', 3, 'line 2'],
    [listOf('{ id: a.b, set: 1 }'), 'invalid_value', 2, 'use a letter'],
    [listOf('{ id: constructor, set: 1 }'), 'invalid_value', 2, 'reserved'],
    [listOf('set: ${{ true ? 1 : 2 }}'), 'yaml_syntax', 2, 'quote'],
    [listOf('set: 1\n    if: !true'), 'yaml_syntax', 3, 'Quote'],
    [listOf('set: ${{ 1 }'), 'invalid_expression', 2, 'not closed'],
    [listOf('set: ${{ 1 + }}'), 'invalid_expression', 2, 'not valid CEL'],
    [listOf('set: ${{ sise([]) }}'), 'invalid_expression', 2, '"size"'],
    [listOf('set: 1\n    if: ${{ 1 }} == 1'), 'invalid_expression', 3, 'one expression'],
    [listOf('set: ${{ params.x }}'), 'unknown_reference', 2, 'not declared'],
    [listOf(a, 'set: ${{ a }}'), 'unknown_reference', 3, '"steps.a"'],
    [listOf('{ id: a-b, set: 1 }', 'set: ${{ steps.a-b }}'), 'unknown_reference', 3, '["a-b"]'],
    [listOf(a, 'set: ${{ steps }}'), 'unknown_reference', 3, 'Name a step'],
    [listOf(readsA, a), 'unknown_reference', 2, 'runs later'],
    [listOf('{ id: a, set: "${{ steps.a }}" }'), 'unknown_reference', 2, 'has not finished'],
    [listOf(`{ id: a, repeat: 2, steps: [${readsA}] }`), 'unknown_reference', 2, '"previous"'],
    [listOf(`{ id: l, each: [1], steps: [${a}] }`, readsA), 'unknown_reference', 3, 'steps.l'],
    [listOf(`parallel: [${a}, ${readsA}]`), 'unknown_reference', 2, 'at the same time'],
    [listOf(`branch: [{ if: true, steps: [${a}] }, { steps: [${readsA}] }]`), 'unknown_reference', 2, 'another arm'],
    [`${one}finally: [${a}]\nresult: \${{ steps.a }}`, 'unknown_reference', 4, 'runs later'],
    [listOf('{ id: a, shell: ls }', 'set: ${{ steps.a.stdout }}'), 'unknown_reference', 3, 'parse: json'],
    [listOf('{ id: a, wait: {} }', 'set: ${{ steps.a.paylod }}'), 'unknown_reference', 3, '"payload"'],
    [listOf(a, 'set: ${{ meta.a.exit_code }}'), 'unknown_reference', 3, 'status, attempt, error'],
    [listOf('set: ${{ run.status }}'), 'unknown_reference', 2, '"finally"'],
    [listOf('set: ${{ index }}'), 'unknown_reference', 2, '"each" and "repeat"'],
    [listOf('{ each: [1], concurrency: 2, steps: [{ set: "${{ previous }}" }] }'), 'unknown_reference', 2, 'at once'],
    [listOf('wait: { when: run.id == payload }'), 'unknown_reference', 2, 'only "payload"'],
    [listOf(a, 'shell: echo ${{ callbacks.a.url }}'), 'unknown_reference', 3, 'Only a wait'],
    [
      listOf('shell: echo ${{ callbacks.w.url }}', '{ repeat: 2, steps: [{ id: w, wait: {} }] }'),
      'unknown_reference',
      2,
      'each round',
    ],
    [listOf('set: ${{ secrets.K }}'), 'sealed_value', 2, 'stored with the run'],
    [listOf('{ call: b, with: { k: "${{ secrets.K }}" } }'), 'sealed_value', 2, 'stored with the run'],
    [listOf('{ tool: gc.notify, with: { message: "${{ secrets.K }}" } }'), 'sealed_value', 2, 'stored with the run'],
    [listOf('{ shell: ls, timeout: "${{ secrets.K }}" }'), 'sealed_value', 2, 'stored with the run'],
    [listOf('shell: echo ${{ "a" + secrets.K }}'), 'sealed_value', 2, 'placeholder of its own'],
    [listOf('shell: echo $(( ${{ 1 }} + 1 ))'), 'unsafe_shell_value', 2, '"env"'],
    [listOf('sleep: soon'), 'invalid_duration', 2, '30s'],
    [listOf('{ shell: ls, retry: { attempts: 2, delay: 9, max_delay: 1 } }'), 'invalid_value', 2, 'at least as long'],
    [listOf('{ shell: ls, retry: 2, idempotent: false }'), 'conflicting_keys', 2, 'Remove one'],
    [listOf('{ repeat: 2, retry: 2, steps: [{ shell: ls, idempotent: false }] }'), 'conflicting_keys', 2, 'step_1'],
    [listOf(`{ each: [1], as: steps, steps: [${a}] }`), 'invalid_name', 2, 'another name'],
    [listOf(`{ each: [1], as: package, steps: [${a}] }`), 'invalid_name', 2, 'another name'],
    [listOf(`branch: [{ steps: [${a}] }, { steps: [{ set: 2 }] }]`), 'unreachable_arm', 2, 'move it to the end'],
    [listOf('tool: gc.retian'), 'unknown_tool', 2, '"gc.retain"'],
    [listOf('{ tool: gc.retain, with: { value: 1 } }'), 'missing_key', 2, '"key"'],
    [listOf('{ tool: a.b, with: text }'), 'wrong_type', 2, 'must be a map'],
    [listOf('{ prompt: a, schema: { type: strin } }'), 'invalid_schema', 2, 'JSON Schema'],
    [listOf('set: 1', 'set: ${{ steps.step_1 }}'), 'unknown_reference', 3, 'Give that step an "id"'],
    [listOf('{ id: step_2, set: 1 }', 'set: 2'), 'duplicate_id', 3, 'both named "step_2"'],
    [listOf('{ id: a, each: [1], steps: [{ set: 1 }] }', 'set: ${{ steps.a.output }}'), 'unknown_reference', 3, '[0]'],
    [listOf('{ id: a, shell: ls, parse: lines }', 'set: ${{ steps.a.stdout }}'), 'unknown_reference', 3, 'a list'],
    [listOf('foreach: [1]'), 'unknown_key', 2, 'Did you mean "each"'],
    [listOf('run: ls'), 'unknown_key', 2, 'Did you mean "shell"'],
    [listOf('{ tool: a.b, args: {} }'), 'unknown_key', 2, 'Did you mean "with"'],
    [`${one}finally: [{ halt: Look. }]`, 'option_not_applicable', 3, 'cannot halt'],
    [`${one}finally: [{ shell: ls, on_error: halt }]`, 'option_not_applicable', 3, 'cannot halt'],
    [listOf('shell: [ -e a ] && echo b'), 'yaml_syntax', 2, 'quote the whole value'],
    [listOf('set: 1\n    if: "a" in ["a"]'), 'yaml_syntax', 3, 'quote the whole value'],
    [listOf('{ each: [3.9, 3.10], steps: [{ set: 1 }] }'), 'ambiguous_yaml', 2, '"3.10"'],
    [listOf('set: { version: 1.10 }'), 'ambiguous_yaml', 2, '"1.10"'],
    [listOf('{ tool: a.b, with: { zip: 01234 } }'), 'unquoted_text', 2, '"01234"'],
    [listOf('prompt: Fix issue #${{ run.id }}'), 'ambiguous_yaml', 2, 'drops "#${{ run.id }}"'],
    [listOf('shell: git commit -m "Fix #12"'), 'ambiguous_yaml', 2, 'drops "#12"'],
    [listOf('tool: a.b\n    with:\n      channel: #general'), 'ambiguous_yaml', 4, 'drops "#general"'],
    [listOf('set: >\n      ${{ [1,\n      2] }}'), 'ambiguous_yaml', 2, '">-"'],
    [`${one}result: |\n  \${{ [1] }}\n`, 'ambiguous_yaml', 3, '"|-"'],
    [listOf('shell:\u00a0ls'), 'yaml_syntax', 2, 'no-break space'],
    ['steps:\n\u00a0\u00a0- id: a\n\u00a0\u00a0- id: b', 'yaml_syntax', 2, 'no-break space'],
    [listOf('shell: rm -f a\u00a0b'), 'ambiguous_yaml', 2, 'no-break space'],
    [listOf('shell: git commit -m “Fix it”'), 'ambiguous_yaml', 2, 'curly quote'],
    [listOf(...Array(2001).fill('set: 1')), 'too_large', 2002, '2000 steps'],
  ])('%#', (text, code, line, fix) => {
    const { valid, diagnostics } = compile(text);
    expect(diagnostics, text.slice(0, 200)).toMatchObject([{ code, line, message: expect.stringContaining(fix) }]);
    expect(valid).toBe(false);
  });

  test.each([[`params: { p: { type: string } }\n${listOf('set: ${{ params.p }}')}`, 'optional_param']])(
    'warns of %j',
    (text, code) => {
      expect(compile(text)).toMatchObject({ valid: true, diagnostics: [{ severity: 'warning', code, line: 3 }] });
    },
  );

  test.each(['${steps.a}', 'hi {{ steps.a }}'])('refuses %s, which would run as plain text', (text) => {
    const diagnostics = [{ severity: 'error', code: 'not_a_placeholder', line: 3 }];
    expect(compile(listOf(a, `set: ${text}`))).toMatchObject({ valid: false, diagnostics });
    expect(compile(listOf(a, `set: \${{ '${text}' }}`))).toMatchObject({ valid: true, diagnostics: [] });
  });

  test.each([
    ['set: Fix it # a comment', 'Fix it'],
    ['set: Fix it\n      #- set: 2', 'Fix it'],
    ['set: "Fix #12" #done', 'Fix #12'],
    ['set: C#7', 'C#7'],
    ['set: 5\u00a0km', '5\u00a0km'],
    ['set: ["3.10", 3.1, 0, 0.5] #done', ['3.10', 3.1, 0, 0.5]],
    ['set: >-\n      ${{ [1,\n      2] }}', [1, 2]],
    ['set: "${{ [1] }}\\n"', '[1]\n'],
    ['set: |\n      ${{ 1 }}\n      ${{ 2 }}', '1\n2\n'],
  ])('%j has one reading', (step, expected) => {
    expect(evaluate(stepOf(listOf(step), 'step_1').action.value, given())).toEqual(expected);
  });

  test.each([
    [undefined, 'not read from a file'],
    ['logo@2x', '"logo@2x" cannot be its name'],
  ])('a file named %s needs a name', (defaultName, cause) => {
    const { diagnostics } = compileDefinition({ text: one, defaultName });
    expect(diagnostics).toMatchObject([{ code: 'missing_key', message: expect.stringContaining(cause) }]);
  });
});

describe('files as people save them', () => {
  const clean = listOf('shell: |\n      echo a\n      echo b');

  test.each([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['a byte-order mark', `\uFEFF${clean}`],
    ['a document marker', `---\n${clean}`],
    ['the default name written out', `name: sample\n${clean}`],
  ])('%s changes nothing', (_name, text) => {
    expect(compile(text).contentHash).toBe(compile(clean).contentHash);
    expect(stepOf(text, 'step_1').action).toEqual(stepOf(clean, 'step_1').action);
  });

  test('words and dates stay text', () => {
    const { action } = stepOf(listOf('set: { on: Yes, no: off, 2026-01-02: 2026-01-02 }'), 'step_1');
    expect(evaluate(action.value, given())).toEqual({ on: 'Yes', no: 'off', '2026-01-02': '2026-01-02' });
  });

  test('a command may quote typography', () => {
    expect(compile(listOf('shell: echo "“5\u00a0km”"')).valid).toBe(true);
  });

  test('aliases and merges resolve', () => {
    const { body } = planOf(listOf('&base { shell: ls, timeout: 9 }', '*base', '{ <<: *base, timeout: 1 }'));
    expect(body.action.steps.map(({ timeout }) => timeout.value)).toEqual([9, 9, 1]);
  });
});

describe('documentation', () => {
  test.each(examples.map((text) => [parse(text).name, text]))('the example %s is valid', (name, text) => {
    expect(planOf(text).key).toBe(name);
  });

  test('the guide is small, and it and the manual list every function', () => {
    expect(Buffer.byteLength(JSON.stringify(pipelineGuide))).toBeLessThan(6000);
    for (const name of [...celFunctions.keys(), ...celMacros.keys()]) {
      expect(pipelineGuide.text).toMatch(new RegExp(`[ .]${name}\\b`));
      expect(manual).toMatch(new RegExp(`[\`.]${name}[\`(]`));
    }
  });
});

describe('a damaged pipeline gets a plan or a diagnostic', () => {
  function expectAnswer({ valid, diagnostics }) {
    expect(diagnostics.filter(({ code }) => code === 'internal_error')).toEqual([]);
    expect(diagnostics.some(({ severity }) => severity === 'error')).toBe(!valid);
  }

  test('with text cut or inserted', async () => {
    const scrap = fc.constantFrom('', '${{', '}}', '"', "'", '\n', ': ', '- ', '.', '[', '?', '\0', 'steps', ' null ');
    const damage = fc.property(fc.constantFrom(...examples), fc.nat(), fc.nat(12), scrap, (text, at, cut, inserted) => {
      const start = at % text.length;
      expectAnswer(compile(text.slice(0, start) + inserted + text.slice(start + cut)));
    });
    await fc.assert(damage, { seed: 1, numRuns: 500 });
  });

  test('with a value replaced or a key added', async () => {
    const holders = (value) =>
      typeof value === 'object' && value ? [value, ...Object.values(value).flatMap(holders)] : [];
    const odd = fc.constantFrom(null, [], {}, '', -1, true, [null], 'constructor', '${{ meta }}', [{ set: 1 }]);
    const added = fc.constantFrom(undefined, undefined, 'id', 'steps', 'branch', 'retry', 'with', 'constructor');
    const damage = fc.property(
      fc.constantFrom(...examples),
      fc.nat(),
      fc.nat(),
      added,
      odd,
      (text, i, j, key, value) => {
        const json = parse(text);
        const holder = holders(json).at(i % holders(json).length);
        holder[key ?? Object.keys(holder).at(j % Object.keys(holder).length)] = value;
        expectAnswer(compileDefinition({ json }));
      },
    );
    await fc.assert(damage, { seed: 2, numRuns: 500 });
  });
});

describe('a comparison', () => {
  const diagnosticsOf = (test) =>
    compile(
      `params: { to: { type: string, enum: [eu, us], default: eu }, dry: { type: boolean, default: false } }\n${listOf(
        '{ id: text, shell: echo 0 }',
        '{ id: data, shell: echo 0, parse: json }',
        '{ id: both, parallel: [{ id: done, wait: { outcomes: [ok, failed] } }, { id: get, http: { url: "http://h" } }] }',
      )}finally: [{ if: ${JSON.stringify(test)}, set: 1 }]`,
    ).diagnostics;

  test.each([
    ['steps.done.outcome == "fail"', 'never "fail". It is one of "ok", "failed"'],
    ['"fail" != steps.both.done.outcome', 'never "fail"'],
    ['steps.done.outcome in ["ok", "error"]', 'never "error"'],
    ['steps.done == "ok"', 'of type object'],
    ['steps.text == 0', 'compare it with "0"'],
    ['steps.get.status == "200"', 'quotes make text'],
    ['meta.text.status == "failure"', '"completed", "failed"'],
    ['meta.text.exit_code != "0"', 'of type number'],
    ['run.status == "complete"', '"completed"'],
    ['params.to == "EU"', '"eu", "us"'],
    ['params.dry == "true"', 'of type boolean'],
  ])('that cannot hold is refused: %s', (test, message) => {
    expect(diagnosticsOf(test)).toMatchObject([
      { severity: 'error', code: 'never_matches', message: expect.stringContaining(message) },
    ]);
  });

  test.each([
    'steps.done.outcome in ["ok", "failed"] && steps.done.payload.state == 1',
    'steps.text == "0" || steps.text == null || int(steps.text) == 0 || steps.data == 0',
    'steps.get.status == 200.0 && steps.text == steps.get.body && "x" in steps.get.headers',
    '[{"to": 1}].exists(params, params.to == 1)',
  ])('that can hold is taken: %s', (test) => expect(diagnosticsOf(test)).toEqual([]));
});
