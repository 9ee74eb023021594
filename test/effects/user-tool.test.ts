import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { userToolEffect } from '../../dist/activities/effects/user-tool.js';
import { failure, lineOf, workbench } from './workbench.js';

const bench = workbench();
const ECHO = `printf '{"ok":true,"data":%s}' "$(cat)"`;

function toolOf(script, { action = {}, process = {}, limits = {} } = {}) {
  const schemas = {
    inputSchema: { type: 'object', properties: { item: { type: 'string' } } },
    outputSchema: { type: 'object' },
  };
  const stored = {
    contentHash: createHash('sha256').update(script).digest('hex'),
    files: [{ path: 'bin/run.sh', executable: true, base64: btoa(`#!/bin/sh\n${script}`) }],
    manifest: {
      id: 'demo.user.scale',
      revision: '2.0.1',
      process: { executable: './bin/run.sh', args: [], ...process },
      limits: { timeoutSeconds: 20, maxInputBytes: 1000, maxResultBytes: 1000, maxLogBytes: 100, ...limits },
      actions: [
        { id: 'weigh', ...schemas, execution: 'supported', sideEffects: 'read', retry: 'idempotent', ...action },
      ],
    },
  };
  const pin = { id: 'demo.user.scale', action: 'weigh', revision: '2.0.1', contentHash: 'foreign', ...schemas };
  const effect = userToolEffect(bench.supervisor, bench.settings, async () => stored);
  return { stored, pin, effect, run: (inputs = {}, context = {}) => bench.run(effect, { pin, inputs }, context) };
}

test('follows the protocol, with one operation id and a new attempt id each time', async () => {
  const { run } = toolOf(ECHO);
  const [first, second] = [await run({ item: 'egg' }), await run({ item: 'egg' })];
  expect(first.value.data).toEqual({
    protocolVersion: 1,
    toolId: 'demo.user.scale',
    toolRevision: '2.0.1',
    action: 'weigh',
    input: { item: 'egg' },
    operationId: 'key-1',
    attemptId: expect.any(String),
  });
  expect(second.value.data.attemptId).not.toBe(first.value.data.attemptId);
});

test('an argument that names a file gets its path, and a changed file is restored', async () => {
  const { run, stored } = toolOf(ECHO, { process: { executable: 'sh', args: ['bin/run.sh'] } });
  await run();
  writeFileSync(join(bench.home, 'tools', stored.contentHash, 'bin/run.sh'), `#!/bin/sh\n${ECHO.replace('ok', 'no')}`);
  expect((await run()).status).toBe('succeeded');
});

test('inherits only what the manifest asks for, less internal and unsafe names', async () => {
  for (const name of ['ASKED', 'UNASKED', 'HOLDFAST_SECRET_A', 'NODE_PATH']) vi.stubEnv(name, name);
  const script = `echo "{\\"ok\\":true,\\"data\\":{\\"seen\\":\\"$ASKED$UNASKED$HOLDFAST_SECRET_A$NODE_PATH\\"}}"`;
  const { run } = toolOf(script, { process: { inheritEnv: ['ASKED', 'HOLDFAST_SECRET_A', 'NODE_PATH'] } });
  expect((await run()).value).toEqual({ data: { seen: 'ASKED' } });
});

test.each([
  [`echo '{"ok":false,"error":{"code":"empty","message":"No egg."}}'`, 'tool_failed', /\(empty\): No egg/],
  [`${ECHO}; echo why >&2; exit 2`, 'tool_failed', /code 2: why/],
  ['yes | head -c 200 >&2; exit 2', 'tool_failed', /code 2: its log passed maxLogBytes/],
  [`${ECHO}; echo '{}'`, 'invalid_output', /one JSON object/],
  [`echo '{"ok":true,"data":{},"more":1}'`, 'invalid_output', /one JSON object/],
  [`echo '{"ok":true}'`, 'invalid_output', /one JSON object/],
  [`echo '{"ok":true,"data":1}'`, 'invalid_output', /output schema/],
  ['yes', 'output_too_large', /maxResultBytes is 1000/],
])('%s fails, for good when the action is manual', async (script, category, message) => {
  const result = await toolOf(script).run();
  expect(result).toMatchObject(failure(category, message));
  expect(result.error.retry).toBeUndefined();
  expect(await toolOf(script, { action: { retry: 'manual' } }).run()).toMatchObject(
    failure('needs_attention', message, { retry: 'never' }),
  );
});

test("the manifest's timeout and an abort both end the process", async () => {
  expect(await toolOf('sleep 60', { limits: { timeoutSeconds: 1 } }).run()).toMatchObject(failure('timeout', /1 s/));
  const stop = new AbortController();
  const { run } = toolOf('echo yes > started; sleep 60', { action: { sideEffects: 'unknown' } });
  const running = run({}, { signal: stop.signal });
  await lineOf(join(bench.home, 'started'));
  stop.abort();
  expect(await running).toMatchObject(failure('needs_attention', /stopped/, { retry: 'never' }));
});

test.each([
  [{ item: 1 }, {}, 'invalid_arguments', /item must be string/],
  [{ item: 'x'.repeat(1000) }, {}, 'invalid_arguments', /maxInputBytes/],
  [{}, { process: { executable: 'no-such-program' } }, 'launch_failed', /not found/],
  [{}, { action: { outputSchema: true } }, 'tool_not_found', /differ from the step's pin/],
  [{}, { action: { execution: 'unsupported', unsupportedReason: 'needs a screen' } }, 'tool_not_found', /a screen/],
])('failure %# before launch can be retried even when manual', async (inputs, changes, category, message) => {
  const result = await toolOf(ECHO, { ...changes, action: { ...changes.action, retry: 'manual' } }).run(inputs);
  expect(result).toMatchObject(failure(category, message));
  expect(result.error.retry).not.toBe('never');
});

test.each([
  ['read', 'idempotent', true, false],
  ['write', 'idempotent', false, false],
  ['unknown', 'idempotent', false, true],
  ['read', 'manual', false, true],
])('%s and %s: repeat-safe %s, forbids retry %s', async (sideEffects, retry, isSafe, forbids) => {
  const { effect, pin } = toolOf(ECHO, { action: { sideEffects, retry } });
  expect([await effect.isRepeatSafe({ pin }), await effect.forbidsRetry({ pin })]).toEqual([isSafe, forbids]);
});
