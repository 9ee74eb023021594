import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { patchedBuild } from '../guarantees/patched-build.js';
import type { Json } from '../support/mcp-client.js';
import { sendJson } from '../support/mock-http.js';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { cel, linesOf, pipelinesOf, post, uniqueName, useMockHttp } from './pipelines.js';

/* The faults that workflow engines are known for. */

const secret = `s3cr"et/wi'th\\ a+b&c`;
const historyLimits = { 'limit.historyCount.suggestContinueAsNew': 100, 'limit.historyCount.error': 600 };
const mock = useMockHttp();
const service = useService({
  secrets: { X: 'never-asked-for' },
  env: {
    HOLDFAST_SECRET_ODD: secret,
    HOLDFAST_TEMPORAL_ARGS: Object.entries(historyLimits)
      .map(([name, count]) => `--dynamic-config-value ${name}=${count}`)
      .join(' '),
  },
});
const { gc, pm } = service;
const { write, run, start, newFile, openWait } = pipelinesOf(service);

const hook = { id: 'hook', wait: {} };
const takesValue = { value: { type: 'string', required: true } };
const untilFile = (file: string) => ({ shell: `until test -e ${file}; do sleep 0.05; done` });

/** A command whose grandchild ignores SIGTERM, and would write a marker once it is told to. */
function stubborn() {
  const [pid, go, marker] = [newFile(), newFile(), newFile()];
  const isDead = () => !linesOf(pid).map(Number).some(isAlive);
  const script = `trap "" TERM; echo $$ > ${pid}; ${untilFile(go).shell}; touch ${marker}`;
  return {
    step: { id: 'stubborn', shell: `(sh -c '${script}' &) ; sleep 600` },
    hasStarted: () => linesOf(pid).length > 0,
    isDead,
    async expectDead() {
      writeFileSync(go, '');
      await until(isDead);
      expect(existsSync(marker)).toBe(false);
    },
  };
}

describe.concurrent('files as people write them', () => {
  test.each([
    ['version: 1.10\nsteps: [{ set: 1 }]', 1],
    ['steps:\n  - { each: [3.9, 3.10], steps: [{ set: 1 }] }', 2],
    ['steps: [{ set: 1 }]\nparams: { v: { type: string, default: 1.10 } }', 2],
  ])('a number that would lose its text is refused: %j', async (text, line) => {
    const { error } = await run(text);
    expect(error.message).toMatch(new RegExp(`Line ${line},.*quote`, 'i'));
  });

  test('words and dates stay text', async () => {
    const { result } = await run('steps:\n  - set: { Yes: no, on: off, 2026-01-02: 2026-01-02 }');
    expect(result).toEqual({ Yes: 'no', on: 'off', '2026-01-02': '2026-01-02' });
  });

  test('CRLF, a byte-order mark and a document marker change neither result nor hash', async () => {
    const clean = `name: same\nsteps:\n  - shell: |\n      a=one\n      echo "$a" \\\n        two\n`;
    const seen = [];
    for (const text of [clean, clean.replaceAll('\n', '\r\n'), `\uFEFF${clean}`, `---\n${clean}`]) {
      const { result, execution_id: runUlid } = await run(text);
      seen.push([result, (await pm('get_run', { runUlid })).run.workflowContentHash]);
    }
    expect(seen).toEqual(Array(4).fill(['one two', seen[0][1]]));
  });

  test('anchors and merges resolve', async () => {
    const { result } = await run('steps:\n  - set: &base { a: 1 }\n  - set: { <<: *base, b: *base }');
    expect(result).toEqual({ a: 1, b: { a: 1 } });
  });

  test.each([
    ['steps:\n\t- set: 1', /Line 2,.*tab/i],
    ['steps:\n  - set: &self [*self]', /Line 2,.*alias/i],
    ['steps:\n  - set: 1\n    set: 2', /Line 3,.*(twice|unique|duplicate)/i],
    ['steps:\n  - shell: ls\n    timeuot: 5', /Line 3,.*Did you mean "timeout"/],
    ['steps:\n  - shell: ls\n    outcomes: [ok]', /Line 3,.*outcomes/],
    [`steps:\n  - set: ${cel('steps.later')}\n  - { id: later, set: 1 }`, /Line 2,.*later/],
  ])('%j is refused with its place, and nothing starts', async (text, cause) => {
    const workflow = write(text);
    const { error, diagnostics } = await gc('run', { workflow });
    expect(error).toEqual({ code: 'invalid_definition', message: expect.stringMatching(cause) });
    expect(diagnostics[0]).toHaveProperty('path');
    expect((await gc('list', { workflow })).executions).toEqual([]);
  });
});

describe.concurrent('data stays data', () => {
  test('a param and a payload that look like templates arrive unchanged', async () => {
    const value = `\${workflow.inputs.x} ${cel('secrets.X')}`;
    const steps = [
      hook,
      { id: 'one', shell: `printf %s ${cel('params.value')}${cel('steps.hook.payload.value')}` },
      { id: 'two', http: { method: 'POST', url: `${mock.url}/echo`, body: `<${cel('steps.one')}>` } },
      { set: cel('steps.two.body.body') },
    ];
    const { execution_id: id, waiting_on } = await run({ params: takesValue, steps }, { params: { value } });
    await post(waiting_on[0].callback_url, { value });
    expect((await gc('wait', { id })).result).toBe(`<${value}${value}>`);
  });

  test('a whole reference keeps its type, and inside text collections are JSON', async () => {
    const values = [[1, 'a'], { a: null }, 0, false, '', null];
    const { result } = await run([{ each: values, steps: [{ set: [cel('item'), `<${cel('item')}>`] }] }]);
    const texts = ['<[1,"a"]>', '<{"a":null}>', '<0>', '<false>', '<>', '<>'];
    expect(result).toEqual(values.map((value, index) => [value, texts[index]]));
  });

  test('a value in shell text comes back byte for byte, however it is quoted', async () => {
    const marker = newFile();
    const value = `it's "so"\n\`touch ${marker}\` $(touch ${marker}) \\ * ;`;
    const placed = cel('params.value');
    const steps = [{ shell: `printf '%s|' ${placed} "${placed}" '${placed}'` }];
    expect((await run({ params: takesValue, steps }, { params: { value } })).result).toBe(`${value}|`.repeat(3));
    expect(existsSync(marker)).toBe(false);
  });

  test('a secret that is echoed back in an error is kept nowhere', async () => {
    const sealed = cel('secrets.ODD');
    mock.routes['/leak'] = (request, response) => sendJson(response, request, 500);
    const http = { url: `${mock.url}/leak?key=${sealed}`, headers: { 'x-key': sealed } };
    const reply = await run(
      [
        { http, on_error: 'continue' },
        { shell: 'printf %s "$KEY"; printf %s "$KEY" >&2; exit 1', env: { KEY: sealed } },
      ],
      { return: 'full' },
    );
    const id = reply.execution_id;
    const sent = mock.requests.find(({ path }) => path.startsWith('/leak'));
    expect([sent?.headers['x-key'], new URL(mock.url + sent?.path).searchParams.get('key')]).toEqual([secret, secret]);
    expect(reply.error.category).toBe('command_failed');
    const databases = readdirSync(service.home).filter((name) => /\.db(-wal)?$/.test(name));
    expect(databases).toContain('temporal.db');
    const everything = [
      JSON.stringify([reply, await gc('detail', { id }), await pm('events', { runUlid: id, includePayload: true })]),
      service.log,
      ...databases.map((name) => readFileSync(join(service.home, name), 'latin1')),
    ];
    // Every raw, escaped or encoded form of the secret starts with these letters.
    expect(everything.filter((text) => text.includes('s3cr')).length).toBe(0);
  });
});

describe('large values', () => {
  test('a character across the pipe buffer’s boundary survives on both streams', async () => {
    const { result } = await run([
      { id: 'big', shell: `text=$(head -c 65535 /dev/zero | tr '\\0' a)é; printf %s "$text"; printf %s "$text" >&2` },
      { set: cel('[size(steps.big), steps.big.endsWith("aé"), meta.big.stderr == steps.big]') },
    ]);
    expect(result).toEqual([65_536, true, true]);
  });

  const megabytes = { id: 'big', shell: `head -c 3000000 /dev/zero | tr '\\0' a` };

  test('a 3 MB result reaches the next step', async () => {
    expect((await run([megabytes, { shell: 'wc -c', stdin: cel('steps.big'), parse: 'json' }])).result).toBe(3e6);
  });

  test('64 steps at once take 200 KB each', async () => {
    const steps = [{ shell: 'wc -c', stdin: cel('params.value'), parse: 'json' }];
    const pipeline = { params: takesValue, steps: [{ each: 'range(64)', concurrency: 64, steps }] };
    const reply = await run(pipeline, { params: { value: 'x'.repeat(200_000) } });
    expect(reply.result).toEqual(Array(64).fill(200_000));
  });

  test('a 3 MB error message is cut', async () => {
    const { error } = await run([megabytes, { id: 'stop', fail: cel('steps.big') }]);
    expect(error).toMatchObject({ step: 'stop', message: expect.stringMatching(/^a{100,2000}… \(cut/) });
  });
});

test('a long loop outlives the history limit, and the wait beside it keeps its URL', async () => {
  const ready = newFile();
  const effect = { tool: 'gc.recall', with: { key: 'absent' } };
  const passes = { id: 'loop', repeat: 300, steps: [effect, effect, { set: cel('index') }] };
  const id = await start([{ parallel: [hook, { id: 'arm', branch: [{ steps: [untilFile(ready), passes] }] }] }]);
  const { callback_url: url } = await openWait(id, 'hook');
  const linkOf = async () => (await gc('show', { id, return: 'summary' })).execution.temporal_url;
  const firstExecution = await linkOf();
  writeFileSync(ready, '');
  await until(async () => (await gc('wait', { id, timeout: 1, select: 'loop' })).result === 299, 200_000);
  expect(await linkOf()).not.toBe(firstExecution);
  expect((await post(url, 'late')).status).toBe(200);
  expect((await gc('wait', { id })).result).toEqual({ hook: { outcome: 'ok', payload: 'late' }, arm: 299 });
}, 240_000);

describe.concurrent('loops and branches', () => {
  test('a poll stops at the call that is ready, with no further delay', async () => {
    let calls = 0;
    mock.routes['/poll'] = (_request, response) => sendJson(response, { ready: ++calls === 3 });
    const [probe, every] = [{ id: 'probe', http: { url: `${mock.url}/poll` } }, '10ms'];
    expect((await run([{ repeat: 10, every, until: 'steps.probe.body.ready', steps: [probe] }])).status).toBe(
      'complete',
    );
    expect(calls).toBe(3);
    expect((await run([{ repeat: 10, every: '1h', until: true, steps: [{ set: 1 }] }])).status).toBe('complete');
  });

  test('a fan-out gives [] for no items, keeps item order, and refuses text', async () => {
    const steps = [{ shell: `sleep ${cel('item')}; echo ${cel('item')}` }];
    const over = (items: unknown) =>
      run([
        { id: 'items', set: items },
        { each: 'steps.items', concurrency: 3, steps },
      ]);
    expect((await over([])).result).toEqual([]);
    expect((await over(['0.3', '0.01', '0.1'])).result).toEqual(['0.3', '0.01', '0.1']);
    expect((await over('abc')).error.category).toBe('type_error');
  });

  test('only the first arm that matches runs', async () => {
    const arms = ['one', 'two'].map((id) => ({ if: true, steps: [{ id, set: id }] }));
    expect((await run([{ id: 'pick', branch: arms }], { return: 'steps' })).steps).toEqual({ pick: 'one', one: 'one' });
  });

  test('a million transitions hold up neither other runs nor a cancel', async () => {
    const id = await start([{ repeat: 1000, steps: [{ repeat: 1000, steps: [{ set: 1 }] }] }]);
    await until(async () => (await gc('detail', { id, limit: 1 })).steps.length > 0);
    expect((await run([{ set: 'moving' }])).result).toBe('moving');
    expect((await gc('cancel', { id, timeout: 45 })).status).toBe('cancelled');
  });

  test('a huge comprehension fails clearly, and a pathological pattern is harmless', async () => {
    const { error } = await run([{ set: cel('range(10000).map(a, range(10000).map(b, a * b))') }]);
    expect(error.message).toMatch(/cost|limit/);
    expect((await run([{ set: cel(`"${'a'.repeat(60)}!".matches("^(a+)+$")`) }])).result).toBe(false);
  });
});

describe.concurrent('callbacks', () => {
  test('one that comes before the request is answered is kept, and used once', async () => {
    const statuses: number[] = [];
    mock.routes['/eager'] = async ({ body }, response) => {
      statuses.push((await post(body, 'early')).status);
      response.end();
    };
    const request = { http: { method: 'POST', url: `${mock.url}/eager`, body: cel('callbacks.hook.url') } };
    expect((await run([request, hook])).result).toEqual({ outcome: 'ok', payload: 'early' });
    expect(statuses).toEqual([202]);
  });

  test('repeats are acknowledged, rivals conflict, and one pass’s never completes the next', async () => {
    const file = newFile();
    const steps = [hook, { shell: `echo ${cel('steps.hook.payload')} >> ${file}` }];
    const id = await start([{ id: 'loop', repeat: 2, steps }]);
    const { callback_url: first } = await openWait(id, 'loop[0].hook');
    const equal = await Promise.all([post(first, 'a'), post(first, 'a')]);
    expect(equal.map(({ status }) => status)).toEqual([200, 200]);
    expect(equal.filter(({ body }) => body.duplicate)).toHaveLength(1);

    const { callback_url: second } = await openWait(id, 'loop[1].hook');
    expect((await post(first, 'a')).body.duplicate).toBe(true);
    const rivals = await Promise.all([post(second, 'b'), post(second, 'c')]);
    expect(rivals.map(({ status }) => status).sort()).toEqual([200, 409]);
    expect((await gc('wait', { id })).status).toBe('complete');
    expect(linesOf(file)).toEqual(['a', rivals[0].status === 200 ? 'b' : 'c']);
  });

  test.each([
    ['a timeout', [{ ...hook, timeout: '50ms', on_error: 'continue' }, { approve: 'Stay open.' }]],
    ['a cancel', [hook]],
    ['the end', [{ fail: 'No.' }, hook]],
  ])('one that comes after %s is told that the wait is closed', async (cause, steps) => {
    const path = `/${uniqueName()}`;
    const id = await start([
      { http: { method: 'POST', url: mock.url + path, body: cel('callbacks.hook.url') } },
      ...steps,
    ]);
    if (cause === 'a cancel') await openWait(id, 'hook').then(() => gc('cancel', { id }));
    await gc('wait', { id });
    const late = await post(mock.requests.find((request) => request.path === path)?.body ?? '');
    expect(late).toMatchObject({ status: 410, body: { error: { code: 'wait_closed' } } });
  });
});

describe.concurrent('callers', () => {
  test('one request id gives one run and one effect', async () => {
    const file = newFile();
    const workflow = write({ params: takesValue, steps: [{ shell: `echo x >> ${file}` }] });
    const call = { workflow, params: { value: 'a' }, request_id: randomUUID() };
    const replies = await Promise.all(Array.from({ length: 20 }, () => gc('run', call)));
    replies.push(await gc('run', { ...call, params: '{"value": "a"}', async: true }));
    expect(new Set(replies.map((reply: Json) => reply.execution_id)).size).toBe(1);
    expect(replies[0].status).toBe('complete');
    expect((await gc('run', { ...call, params: { value: 'b' } })).error.code).toBe('idempotency_conflict');
    expect(linesOf(file)).toEqual(['x']);
  });

  test('a run outlasts the timeout of its call, and a client that disconnects', async () => {
    const ready = newFile();
    const workflow = write([untilFile(ready), { set: 'done' }]);
    const late = await gc('run', { workflow, timeout: 0.2 });
    expect(late).toMatchObject({ ok: true, status: 'running', timed_out: true });
    const leaving = await service.connect();
    const abandoned = leaving.gc('run', { workflow }).catch(() => 'gone');
    const { id } = await until(async () => (await gc('list', { workflow })).executions.at(-2));
    await leaving.close();
    expect(await abandoned).toBe('gone');
    writeFileSync(ready, '');
    for (const each of [id, late.execution_id]) expect((await gc('wait', { id: each })).result).toBe('done');
  });
});

describe('stopping', () => {
  test.concurrent('a timeout ends a grandchild that ignores SIGTERM', async () => {
    const { step, hasStarted, expectDead } = stubborn();
    // On a busy machine the time may be up before the grandchild exists.
    while (!hasStarted()) expect((await run([{ ...step, timeout: '1s' }])).error.category).toBe('timeout');
    await expectDead();
  });

  test.concurrent('a cancel ends a grandchild that ignores SIGTERM', async () => {
    const { step, hasStarted, expectDead } = stubborn();
    const id = await start([step]);
    await until(hasStarted);
    expect((await gc('cancel', { id, timeout: 45 })).status).toBe('cancelled');
    await expectDead();
  });

  test('after a crash only an unsafe step in flight fails, and a parked run keeps its definition', async () => {
    const { step, hasStarted, isDead } = stubborn();
    const tries = newFile();
    const workflow = write([hook, { set: 'as it was' }]);
    const parked = await gc('run', { workflow });
    const halted = (await run([{ halt: 'Look.' }, { set: 'went on' }])).execution_id;
    const unsafe = await start([step]);
    const safe = await start([
      { shell: `echo x >> ${tries}; test $(wc -l < ${tries}) -gt 1 || sleep 600`, idempotent: true },
    ]);
    await until(() => hasStarted() && linesOf(tries).length > 0);
    write([hook, { set: 'edited' }], workflow);

    await service.kill9();
    await until(isDead);
    // A newer build, whose compiler no longer takes the definition.
    const newer = patchedBuild(
      'definitions/compile.js',
      'const parsed =',
      "throw new Error('Refused.'); const parsed =",
    );
    Object.assign(service.env, newer);
    await service.start();

    await post(parked.waiting_on[0].callback_url);
    const { gc: again } = await service.connect();
    expect((await again('wait', { id: parked.execution_id })).result).toBe('as it was');
    expect(await again('wait', { id: unsafe })).toMatchObject({
      status: 'failed',
      reason: 'crashed-resume',
      error: { step: 'stubborn', category: 'interrupted' },
    });
    expect(await again('resume', { id: halted })).toMatchObject({ status: 'complete', result: 'went on' });
    expect((await again('wait', { id: safe })).status).toBe('complete');
    expect(linesOf(tries)).toHaveLength(2);
  }, 150_000);
});
