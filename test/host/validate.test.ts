import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesOf, inCheckout } from '../support/docs.js';
import { holdfast } from '../support/processes.js';
import { emptyHome } from './fixtures.js';

const graph = (key, step) => `schemaVersion: 1
workflow:
  key: ${key}
  name: Example
  version: 1.0.0
  steps:
    - { key: one, name: One, ${step} }
`;
const child = graph('example.child', 'kind: sleep, seconds: 1');
const parent = graph('example.parent', 'kind: subworkflow, workflow: { key: example.child, version: 1.0.0 }');

async function validate(files, ...args) {
  const service = await emptyHome({ env: { HOLDFAST_DATABASE_URL: undefined } });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(service.work, name), content);
  const result = await service.cli(['validate', ...Object.keys(files), ...args]);
  expect(existsSync(join(service.home, 'service.lock'))).toBe(false);
  return result;
}

test('files given together resolve each other, however they were saved', async () => {
  expect((await validate({ 'parent.yaml': parent })).stdout).toMatch(/^parent\.yaml:7:\d+: warning: .*example\.child/);
  const saved = `\uFEFF${child.replaceAll('\n', '\r\n')}`;
  expect(await validate({ 'parent.yaml': parent, 'child.yaml': saved })).toMatchObject({
    code: 0,
    stdout: '2 files valid.\n',
  });
});

test('an error has its place and its fix, and the other files are still checked', async () => {
  const { code, stdout } = await validate(
    { 'typo.yaml': child.replace('name: Example', 'nmae: Example'), 'child.yaml': child },
    'missing.yaml',
  );
  expect(code).toBe(1);
  expect(stdout).toMatch(/^typo\.yaml:4:3: error: .*Did you mean "name"/m);
  expect(stdout).toMatch(/^missing\.yaml:1:1: error: There is no file missing\.yaml/m);
  expect(stdout).toContain('1 file valid, 2 with errors.');
});

test("a user tool's manifest is checked as one, with the files that it lists", async () => {
  const manifest = filesOf('docs/tools.md')['words.tool.yaml'];
  const { stdout } = await validate({
    'words.tool.yaml': manifest.replace(/path: \S+\.m?js/, 'path: child.yaml'),
    'child.yaml': child,
    'bare.tool.yaml': manifest,
    'typo.tool.yaml': manifest.replace('revision:', 'revison:'),
  });
  expect(stdout).toMatch(/^bare\.tool.*not beside it.*^typo\.tool.*Did you mean "revision".*2 files valid, 2 with/ms);
});

test('the examples have no warning', async () => {
  const folder = inCheckout('examples');
  const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith('.yaml'));
  expect((await holdfast(['validate', ...files], { cwd: folder }).done).stdout).toBe(`${files.length} files valid.\n`);
});

test('an Agent is checked as one', async () => {
  const agent = 'handle: coder\ninstructions: Fix it.\n';
  const { stdout } = await validate({ 'coder.agent.yaml': agent, 'typo.agent.yaml': `${agent}modle: strong\n` });
  expect(stdout).toMatch(/^typo\.agent\.yaml:3:1: .*Did you mean "model".*\n1 file valid, 1 with/);
});

test('--json gives the diagnostics of each file', async () => {
  const { code, stdout } = await validate({ 'wide.yaml': Buffer.from(`\uFEFF${child}`, 'utf16le') }, '--json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    valid: false,
    files: [{ file: 'wide.yaml', diagnostics: [{ message: expect.stringContaining('not UTF-8') }] }],
  });
});
