import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { commandEffect } from '../../dist/activities/effects/command.js';
import { Redactor } from '../../dist/activities/redaction.js';
import { failure, until, workbench } from './workbench.js';

const bench = workbench();
const effect = commandEffect(bench.supervisor, bench.settings, async (ulid) => join(bench.home, ulid));
const run = (command, args = {}, context = {}) => bench.run(effect, { command, gives: 'text', ...args }, context);
const MiB = 1024 * 1024;

test.each([
  ['text', 'printf "a\\n\\n"', 'a\n'],
  ['lines', 'printf "a\\r\\n\\nb\\n"', ['a', '', 'b']],
  ['lines', 'true', []],
  ['json', `printf '\\357\\273\\277{"a":0}\\r\\n'`, { a: 0 }],
  ['json', 'echo null', null],
])('gives %s from %s', async (gives, command, value) => {
  expect(await run(command, { gives })).toEqual({ status: 'succeeded', value, meta: { exit_code: 0, stderr: '' } });
});

test('a failure keeps the output so far, and okCodes lifts it', async () => {
  const command = 'echo out; echo why >&2; exit 3';
  expect(await run(command, { gives: 'envelope' })).toMatchObject({
    ...failure('command_failed', /code 3: why$/),
    value: { ok: false, exitCode: 3, stdout: 'out\n', stderrBytes: 4, cwd: bench.home },
  });
  expect(await run(command, { okCodes: [3] })).toMatchObject({ value: 'out', meta: { exit_code: 3, stderr: 'why\n' } });
  expect(await run('kill -9 $$')).toMatchObject(failure('command_failed', /SIGKILL/));
});

test('the environment is filtered, and values become text', async () => {
  vi.stubEnv('PRIVATE', 'no');
  vi.stubEnv('SHARED', 'yes');
  bench.config.inheritEnv = ['SHARED'];
  const command = 'echo "$PRIVATE|$SHARED|$N|$O|$HOLDFAST_RUN_ID|$HOLDFAST_STEP|$HOLDFAST_IDEMPOTENCY_KEY"';
  expect((await run(command, { env: { N: 0, O: { a: false } } })).value).toBe(
    '|yes|0|{"a":false}|run-1|deploy[3].done|key-1',
  );
});

test.each([1, 60_000])('a value repeated %i times stays data and off the command line', async (times) => {
  const value = `'"\n\`touch marker\`$(touch marker) \\ é ā ぁ 😀 '\\'' %s\n`.repeat(times);
  const values = { HOLDFAST_VALUE_1: value };
  const echoed = await run('set -u; printf "%s$HOLDFAST_VALUE_2" "$HOLDFAST_VALUE_1"; cat', { values, stdin: '.' });
  expect(echoed.value === `${value}.`).toBe(true);
  expect(existsSync(join(bench.home, 'marker'))).toBe(false);
  const shown = await run(': "$HOLDFAST_VALUE_1"; ps -ww -o args= -p $$; true', { values });
  expect(shown.value).toMatch(/^\/bin\/sh -c (?!.*marker)/s);
});

test('a huge script runs, with its exit code and whatever its PATH', async () => {
  const result = await run(`${'# filler\n'.repeat(100_000)}echo done; exit 4`, {
    env: { PATH: '/nowhere' },
    okCodes: [4],
  });
  expect(result).toMatchObject({ value: 'done', meta: { exit_code: 4 } });
});

test('a command need not read its input, and has none by default', async () => {
  expect((await run('echo ok', { stdin: 'x'.repeat(3 * MiB) })).value).toBe('ok');
  expect((await run('cat')).value).toBe('');
});

test('cwd is relative to the run, or to the session', async () => {
  mkdirSync(join(bench.home, 'session/sub'), { recursive: true });
  expect((await run('pwd', { cwd: 'session' })).value).toBe(join(bench.home, 'session'));
  expect((await run('pwd', { cwd: 'sub', sourceSessionUlid: 'session' })).value).toBe(join(bench.home, 'session/sub'));
});

test.each([
  [{ cwd: 'missing' }, 'cwd_not_found', /missing does not exist/],
  [{ okCodes: 'one' }, 'invalid_arguments', /"okCodes"/],
  [{ command: ' ' }, 'invalid_arguments', /"command".*empty/],
  [{ env: { 'A=B': 1 } }, 'invalid_arguments', /"env" has the name "A=B"/],
  [{ env: { A: 'a\0' } }, 'invalid_arguments', /"env.A".*NUL/],
  [{ values: { HOLDFAST_VALUE_1: '\0' } }, 'invalid_arguments', /NUL/],
  [{ env: { BIG: 'x'.repeat(3 * MiB) } }, 'invalid_arguments', /BIG is 3145728 bytes/],
  [{ gives: 'json' }, 'invalid_output', /not JSON: prose/],
])('names the cause of failure %#', async (args, category, message) => {
  expect(await run('echo prose "$HOLDFAST_VALUE_1"', args)).toMatchObject(failure(category, message));
});

test('a character across a chunk boundary stays whole on both streams', async () => {
  const text = `${'a'.repeat(65_535)}é`;
  const command = 'printf %s "$HOLDFAST_VALUE_1"; printf %s "$HOLDFAST_VALUE_1" >&2';
  const { value } = await run(command, { gives: 'envelope', values: { HOLDFAST_VALUE_1: text } });
  expect(value).toMatchObject({ stdout: text, stderr: text, stdoutBytes: 65_537, stdoutTruncated: false });
});

test('endless output fails a step that reads it, and is cut for one that does not', async () => {
  expect(await run('yes')).toMatchObject(failure('output_too_large', /8 MiB/));
  expect((await run(`yes | head -c ${8 * MiB}`)).value).toHaveLength(8 * MiB - 1);
  const { value } = await run(`yes | head -c ${20 * MiB}; yes | head -c ${3 * MiB} >&2; echo last >&2`, {
    gives: 'status',
  });
  expect(value).toMatchObject({ ok: true, stdoutBytes: 20 * MiB, stdoutTruncated: true, stderrTruncated: true });
  expect(value.stdout.length).toBeLessThan(2 * MiB);
  expect(value.stderr.slice(-7)).toBe('y\nlast\n');
});

test('no cut leaves part of a secret', async () => {
  const secret = 'QQQQQQQQQQ-ZZZZZZZZZZ';
  const redactor = new Redactor();
  redactor.add(secret);
  const dots = (count) => `head -c ${count} /dev/zero | tr '\\0' .`;
  const commands = [
    ['status', `${dots(MiB - 10)}; printf $S`],
    ['status', `{ printf $S; ${dots(MiB - 10)}; } >&2`],
    ['text', `{ printf $S; ${dots(990)}; } >&2; exit 1`],
    ['json', `${dots(190)}; printf $S`],
  ];
  for (const [gives, command] of commands) {
    const result = await run(command, { gives, env: { S: secret } });
    expect(JSON.stringify(redactor.json(result)).match(/QQ|ZZ/)).toBeNull();
  }
});

test('output is logged while the command runs, in pieces that keep a secret whole', async () => {
  const logged = [];
  const command = 'printf "first\\nsec"; echo other >&2; until [ -e go ]; do sleep 0.02; done; printf ret';
  const running = run(command, {}, { log: (text) => logged.push(text) });
  await until(() => logged.length === 2);
  mkdirSync(join(bench.home, 'go'));
  await running;
  expect(logged.sort()).toEqual(['first\n', 'other\n', 'secret\n']);
});
