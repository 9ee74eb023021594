import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { graphGuide } from '../../src/definitions/graph/guide.js';
import { jsonSchemas } from '../../src/definitions/json-schemas.js';
import { pipelineGuide } from '../../src/definitions/pipeline/guide.js';

const schemas = jsonSchemas();
const ajv = new Ajv({ strictTypes: false });
const accepts = { pipeline: ajv.compile(schemas.pipeline), graph: ajv.compile(schemas.graph) };

test.each(Object.keys(schemas))('the shipped %s schema is current (vitest --update rewrites it)', async (format) => {
  await expect(`${JSON.stringify(schemas[format], null, 2)}\n`).toMatchFileSnapshot(
    `../../schemas/${format}.schema.json`,
  );
});

const graphWith = (step) => `{ schemaVersion: 1, workflow: { key: a, name: A, version: 1.0.0, steps: [${step}] } }`;

test.each([
  ...pipelineGuide.examples.map((text) => ['pipeline', text]),
  ...graphGuide.examples.map((text) => ['graph', text]),
  ['graph', graphWith('{ key: s, name: S, kind: sleep, seconds: 1 }')],
])('the %s schema accepts good sample %#', (format, text) => {
  accepts[format](parse(text));
  expect(accepts[format].errors).toBeNull();
});

test.each([
  ['pipeline', 'name: a'],
  ['pipeline', 'steps: [{ id: a }]'],
  ['pipeline', 'steps: [{ shell: ls, sleep: 1 }]'],
  ['pipeline', 'steps: [{ set: 1, retry: 2 }]'],
  ['pipeline', 'steps: [{ each: [1], steps: [{ shell: ls, timeuot: 1 }] }]'],
  ['pipeline', '{ params: { a: { type: text } }, steps: [{ set: 1 }] }'],
  ['graph', graphWith('{ key: s, name: S, kind: nap }')],
  ['graph', graphWith('{ key: s, name: S, kind: sleep, second: 1 }')],
])('the %s schema refuses %s', (format, text) => {
  expect(accepts[format](parse(text))).toBe(false);
});
