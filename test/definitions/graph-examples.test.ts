import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { graphGuide } from '../../src/definitions/graph/guide.js';
import { compiled } from './graph-builder.js';

const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');
const documented = [...read('../../docs/graph-format.md').matchAll(/```yaml\n(schemaVersion:.*?)```/gs)].map(
  ([, text]) => text,
);
const examples = [...documented, ...graphGuide.examples, read('every-field.workflow.yaml')];

test('every example compiles with no diagnostics', () => {
  expect(documented.length).toBeGreaterThan(2);
  for (const text of examples) expect(compileDefinition({ text })).toMatchObject({ valid: true, diagnostics: [] });
});

test('the guide fits in a help reply', () => {
  expect(Buffer.byteLength(JSON.stringify(graphGuide))).toBeLessThan(6000);
});

function expectVerdict(source) {
  const { valid, diagnostics } = compileDefinition(source);
  expect(valid).toBe(diagnostics.every(({ severity }) => severity !== 'error'));
  for (const { code, message, line, column } of diagnostics) {
    expect(code, message).not.toBe('internal_error');
    expect(Math.min(line, column)).toBeGreaterThan(0);
  }
}

test('damaged text gets a verdict, never a crash', async () => {
  const insertion = fc.constantFrom(
    '',
    ...'\n\t:-{}[]"\'&*!|>#?$.\0',
    '${',
    '<<: ',
    '&a ',
    '*a',
    '? ',
    '---\n',
    '\uD800',
  );
  const property = fc.property(
    fc.constantFrom(...examples),
    fc.nat(),
    fc.nat(12),
    insertion,
    (text, seed, cut, added) => {
      const at = seed % text.length;
      expectVerdict({ text: text.slice(0, at) + added + text.slice(at + cut) });
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

test('any value in any place gets a verdict, never a crash', async () => {
  const slotsOf = (value) =>
    typeof value === 'object' && value
      ? Object.keys(value).flatMap((key) => [[value, key], ...slotsOf(value[key])])
      : [];
  const { definition } = compiled(examples.at(-1));
  const slots = slotsOf(definition);
  const odd = fc.constantFrom(
    undefined,
    null,
    '',
    -1,
    [],
    {},
    'constructor',
    '${steps}',
    '${runtime.constructor}',
    '$.',
    '$.outputs',
  );
  const borrowed = fc.constantFrom(...slots.map(([holder, key]) => JSON.stringify(holder[key]))).map(JSON.parse);
  const property = fc.property(
    fc.nat(slots.length - 1),
    fc.oneof(odd, borrowed, fc.jsonValue({ maxDepth: 2 })),
    (slot, value) => {
      const json = structuredClone(definition);
      const [holder, key] = slotsOf(json)[slot];
      holder[key] = value;
      expectVerdict({ json });
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 400 });
});
