import { describe, expect, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { decodeText, parseSource } from '../../src/definitions/source.js';
import { compiled, graph } from './graph-builder.js';

const clean = graph(`  steps:
    - key: script
      name: Grüße, 世界
      kind: tool
      tool: { id: command, action: run }
      inputs:
        command: |
          echo one

          echo two`);
const dataOf = (text) => parseSource({ text }).source.data;

describe('a file as people save it', () => {
  test.each([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['a byte-order mark', `\uFEFF${clean}`],
    ['document markers', `---\n${clean}---\n`],
    ['comments', `${clean}# done\n`],
    ['all of them', `\uFEFF---\n${clean}`.replaceAll('\n', '\r\n')],
    ['JSON indented with tabs', JSON.stringify(dataOf(clean), null, '\t')],
    ['another key order', `${clean.replace('schemaVersion: 1\n', '')}schemaVersion: 1.0\n`],
  ])('with %s it behaves and hashes as the clean file does', (_, text) => {
    const result = compiled(text);
    expect(result.contentHash).toBe(compiled(clean).contentHash);
    expect(result.steps.script.action.args.fields.command.value).toBe('echo one\n\necho two\n');
  });

  test('an object hashes as its text does, and a changed value changes the hash', () => {
    const { contentHash } = compiled(clean);
    expect(contentHash).toMatch(/^sha256:[0-9a-f]{64}$/);
    expect(compileDefinition({ json: dataOf(clean) }).contentHash).toBe(contentHash);
    expect(compiled(clean.replace('two', '2')).contentHash).not.toBe(contentHash);
  });

  test.each(['', '%YAML 1.1\n---\n'])('words and dates stay text, as keys and values (%j)', (head) => {
    const words = ['Yes', 'no', 'on', 'off', '2026-01-02', '12:30'];
    const data = dataOf(head + words.map((word) => `${word}: ${word}`).join('\n'));
    expect(data).toEqual(Object.fromEntries(words.map((word) => [word, word])));
  });

  test('keys keep their text', () => {
    expect(Object.keys(dataOf('1.10: a\n007: b\nnull: c'))).toEqual(['1.10', '007', 'null']);
  });

  test('aliases and merges resolve, with own keys and earlier merges winning', () => {
    const data = dataOf('a: &a { x: 1, y: 1 }\nb: &b { y: 2, z: 2 }\nc: { x: 0, <<: [*a, *b] }\nd: *b');
    expect(data.c).toEqual({ x: 0, y: 1, z: 2 });
    expect(data.d).toEqual({ y: 2, z: 2 });
  });

  test('bytes that are not UTF-8 are refused by name', () => {
    expect(decodeText(Buffer.from('\uFEFFé'), 'a.yaml')).toBe('é');
    expect(() => decodeText(Buffer.from('\uFEFFa: 1', 'utf16le'), 'a.yaml')).toThrow(/a\.yaml is not UTF-8/);
  });
});

const bomb = Array.from({ length: 25 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}, *k${n}, *k${n}]`).join(', ');

test.each([
  ['a tab', 'a:\n\tb: 1', 'yaml_tab', 2, /spaces/],
  ['a duplicate key', 'a: 1\nb: 2\na: 3', 'duplicate_key', 3, /"a" appears twice/],
  ['a duplicate key in JSON', '{"a": 1,\n"a": 2}', 'duplicate_key', 2, /twice/],
  ['an alias inside its anchor', 'a: &x\n  b: *x', 'alias_cycle', 2, /Move it out/],
  ['an alias with no anchor', 'a: *.txt', 'unknown_alias', 1, /quote/],
  ['an alias bomb', `{ k0: &k0 text, ${bomb} }`, 'too_large', 1, /aliases/],
  ['a merge of text', 'a: { <<: text }', 'yaml_syntax', 1, /maps only/],
  ['infinity', 'a: .inf', 'invalid_number', 1, /Quote/],
  ['an overflow', 'a: 1e999', 'invalid_number', 1, /Quote/],
  ['an id too long for a number', 'a: 12345678901234567890', 'invalid_number', 1, /Quote/],
  ['__proto__', 'a:\n  __proto__: { b: 1 }', 'invalid_name', 2, /reserved/],
  ['a bare reference in braces', 'a: 1\nb: { c: ${steps.a} }', 'yaml_syntax', 2, /quote the whole value/],
  ['a bare conditional', 'a: x ? 1 : 2', 'yaml_syntax', 1, /quote the whole value/],
  ['a leading "!"', 'a: !done', 'yaml_syntax', 1, /[Qq]uote the whole value/],
  ['a lone "!"', 'a: ! grep x', 'yaml_syntax', 1, /[Qq]uote the whole value/],
  ['two documents', 'a: 1\n---\nb: 2', 'yaml_syntax', 3, /own file/],
  ['nothing', '# only a comment', 'wrong_type', 1, /empty/],
  ['a list', '- a', 'wrong_type', 1, /not a map/],
  ['33 levels', `a: ${'['.repeat(32)}${']'.repeat(32)}`, 'too_deep', 1, /32/],
  ['half a million levels', `a: ${'['.repeat(500_000)}`, 'too_deep', 1, /32/],
  ['over 1 MiB', `a: ${'é'.repeat(600_000)}`, 'too_large', 1, /1200003 bytes.*1 MiB/],
])('%s is refused', (_, text, code, line, fix) => {
  expect(compileDefinition({ text })).toMatchObject({
    valid: false,
    diagnostics: [{ code, line, message: expect.stringMatching(fix) }],
  });
});

test('many keys and aliases are read', () => {
  const data = dataOf(`first: &a x\n${Array.from({ length: 30_000 }, (_, n) => `k${n}: *a`).join('\n')}`);
  expect(data.k29999).toBe('x');
});

test.each([
  ['name:\u00a0pasted\nsteps: []\n', 'no-break space'],
  ['// A note.\n{\n  "steps": []\n}\n', 'comment starts with "#"'],
  ['```yaml\nname: pasted\nsteps: []\n```\n', 'code fence'],
])('names the cause in pasted text: %j', (text, cause) => {
  expect(compileDefinition({ text }).diagnostics).toMatchObject([{ line: 1, message: expect.stringContaining(cause) }]);
});
