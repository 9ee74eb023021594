import { describe, expect, test } from 'vitest';
import { parseUserToolManifest } from '../../src/definitions/user-tool-manifest.js';
import { schemaProblem, valueProblem } from '../../src/interpreter/json-schema.js';
import { answersProblem, questionsProblem } from '../../src/interpreter/questions.js';

describe('JSON Schemas', () => {
  test('name the places that do not fit', () => {
    const schema = { properties: { at: { format: 'date' }, n: { type: 'integer' } }, additionalProperties: false };
    expect(valueProblem(schema, { at: '2030-01-01', n: 1 })).toBeUndefined();
    expect(valueProblem(schema, { at: 'soon', n: '1', x: 1 })).toMatch(/"x".*\/at must match.*\/n must be integer/);
  });

  test('find a duplicate in a long list, whatever the order of its keys', () => {
    const items = Array.from({ length: 50_000 }, (_, n) => ({ a: n, b: 0 }));
    expect(valueProblem({ uniqueItems: true }, items)).toBeUndefined();
    expect(valueProblem({ uniqueItems: true }, [{ b: 0, a: 7 }, ...items])).toContain('duplicate');
  });

  test('follow their dialect', () => {
    const draft07 = { $schema: 'http://json-schema.org/draft-07/schema#', items: [{ type: 'string' }] };
    expect(valueProblem(draft07, [1])).toBe('/0 must be string');
    expect(valueProblem({ prefixItems: [{ type: 'string' }] }, [1])).toBe('/0 must be string');
  });

  test('that share an $id do not meet', () => {
    expect(['string', 'number'].map((type) => valueProblem({ $id: 'urn:x:a', type }, 1))).toEqual([
      'the value must be string',
      undefined,
    ]);
  });

  test('match each pattern on its own, without backtracking', () => {
    const schema = { properties: { a: { pattern: '^(a+)+$' }, b: { pattern: 'b' } } };
    expect(valueProblem(schema, { a: `${'a'.repeat(200)}!`, b: 'abc' })).toMatch(/^\/a must match[^;]*$/);
  });

  test.each([[{ type: 'text' }], [{ $ref: '#/nowhere' }], [{ pattern: '(' }], [{ $async: true }], ['object']])(
    '%j is refused',
    (schema) => {
      expect(schemaProblem(schema)).toEqual(expect.any(String));
    },
  );
});

describe('questions', () => {
  const options = ['a', 'b'].map((id) => ({ id, label: id }));
  const questions = [
    { id: 'pick', type: 'multiple_choice', label: 'Which?', options },
    { id: 'sure', type: 'yes_no', label: 'Sure?', required: false },
  ];
  const pick = (type, value) => ({ pick: { type, value } });

  test('need their own ids', () => {
    expect(questionsProblem(questions)).toBeUndefined();
    expect(questionsProblem([questions[0], questions[0]])).toContain('its own id');
  });

  test('take a choice or text', () => {
    expect(answersProblem(questions, pick('multiple_choice', ['b']))).toBeUndefined();
    expect(answersProblem(questions, pick('text', 'neither'))).toBeUndefined();
  });

  test.each([
    [{}, '"pick" is required'],
    [pick('multiple_choice', ['c']), 'from: a, b'],
    [pick('yes_no', true), 'multiple_choice or text'],
    [{ ...pick('text', 'x'), sure: { type: 'yes_no', value: 'yes' } }, 'true or false'],
    [{ other: 1 }, 'no question "other"'],
  ])('refuse %j', (answers, problem) => {
    expect(answersProblem(questions, answers)).toContain(problem);
  });
});

describe('a user tool manifest', () => {
  const manifest = `schemaVersion: 1
id: garden.user.probe
revision: 1.0.0
name: Probe
description: Measures soil.
files: [{ path: probe.sh, executable: true }]
process: { executable: ./probe.sh, args: [], cwd: ignored }
limits: { timeoutSeconds: 30, maxInputBytes: 1000, maxResultBytes: 1000, maxLogBytes: 1000 }
actions:
  - { id: measure, path: [measure], name: Measure, description: Reads., sideEffects: read, retry: idempotent,
      execution: supported,
      inputSchema: { type: object, properties: { nullable: { type: string } } }, outputSchema: true }`;

  test('is read', () => {
    expect(parseUserToolManifest(manifest).manifest.process).toEqual({ executable: './probe.sh', args: [] });
  });

  test('is the same with its schemaVersion in quotes', () => {
    const quoted = parseUserToolManifest(manifest.replace('schemaVersion: 1', 'schemaVersion: "1"'));
    expect(quoted.manifest).toEqual(parseUserToolManifest(manifest).manifest);
  });

  test.each([
    ['revision: 1.0.0', 'revision: 1.10', 3, 'Quote it'],
    ['path: probe.sh', 'path: ../probe.sh', 6, '".."'],
    ['path: probe.sh', 'path: /probe.sh', 6, 'below the folder'],
    ['executable: true', 'executable: false', 7, 'executable: true'],
    ['timeoutSeconds: 30', 'timeoutSeconds: 301', 8, '300'],
    ['execution: supported', 'execution: unsupported', 11, 'unsupportedReason'],
    ['{ type: string }', '{ nullable: true }', 12, 'nullable'],
    ['{ type: string }', '{ $ref: other.json }', 12, '#/$defs'],
  ])('refuses %s as %s', (from, to, line, fix) => {
    const { diagnostics } = parseUserToolManifest(manifest.replace(from, to));
    expect(diagnostics).toMatchObject([{ line, message: expect.stringContaining(fix) }]);
  });
});
