import { writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { crewOf } from '../agents/crew.js';
import type { Json } from '../support/mcp-client.js';
import { sendJson } from '../support/mock-http.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { useMockModel } from '../support/mock-model.js';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { cel, linesOf, pipelinesOf, post, uniqueName, useMockHttp } from './pipelines.js';

const mock = useMockHttp();
const model = useMockModel();
const service = useService(() => ({ config: { connections: { mock: mockMcpStdio() }, models: model.models } }));
const { gc } = service;
const { write, run, start, newFile, openWait, decide } = pipelinesOf(service);

let agent: string;
beforeAll(async () => {
  agent = (await crewOf(service).agent()).handle;
});

/** A step that asks a model, which gives these answers. */
function asking(type: string, ...answers: Json[]) {
  const text = uniqueName();
  const calls = model.script(text, ...answers);
  return { step: type === 'prompt' ? { prompt: text } : { dispatch: agent, task: text }, calls };
}

/** The types that run a command, alone or inside. `gives` is their result when the command's is `value`. */
const around: Record<string, { step(command: object): object; gives(value: string): unknown }> = {
  shell: { step: (command) => command, gives: (value) => value },
  each: { step: (command) => ({ each: [1], steps: [command] }), gives: (value) => [value] },
  repeat: { step: (command) => ({ repeat: 1, steps: [command] }), gives: (value) => value },
  branch: { step: (command) => ({ branch: [{ if: true, steps: [command] }] }), gives: (value) => value },
  parallel: { step: (command) => ({ parallel: [{ id: 'arm', ...command }] }), gives: (arm) => ({ arm }) },
  call: { step: (command) => ({ call: write([command]) }), gives: (value) => value },
};
const commandTypes = Object.keys(around);
const modelTypes = ['prompt', 'dispatch'];
const slowTypes = [...commandTypes, ...modelTypes, 'http', 'tool', 'wait', 'approve', 'sleep'];
const allTypes = [...slowTypes, 'set', 'halt', 'fail'];

function route(handler: (typeof mock.routes)[string]): string {
  const path = `/${uniqueName()}`;
  mock.routes[path] = handler;
  return mock.url + path;
}

/** A step that never ends by itself, with a view from outside of how often its work began and whether any goes on. */
function endless(type: string): { step: object; starts?(): number; isWorking(): boolean } {
  const file = newFile();
  if (type in around) {
    const step = around[type].step({ shell: `echo $$ >> ${file}; exec sleep 600` });
    return { step, starts: () => linesOf(file).length, isWorking: () => linesOf(file).map(Number).some(isAlive) };
  }
  if (modelTypes.includes(type)) {
    const { step, calls } = asking(type, () => new Promise(() => {}));
    return { step, starts: () => calls.length, isWorking: () => false };
  }
  if (type === 'tool') {
    const count = (word: string) => linesOf(file).filter((line) => line === word).length;
    const step = { tool: 'mock.work', with: { file, ms: 600_000 } };
    return { step, starts: () => count('started'), isWorking: () => count('started') > count('cancelled') };
  }
  if (type === 'http') {
    const responses: { closed: boolean }[] = [];
    const url = route((_request, response) => responses.push(response));
    return {
      step: { http: { url } },
      starts: () => responses.length,
      isWorking: () => responses.some((r) => !r.closed),
    };
  }
  const step = { wait: { wait: {} }, approve: { approve: 'Go?' }, sleep: { sleep: '1h' } }[type] as object;
  return { step, isWorking: () => false };
}

function failing(type: string): { step: object; category: string } {
  if (type in around) {
    const category = type === 'call' ? 'child_workflow_blocked' : 'command_failed';
    return { step: around[type].step({ shell: 'exit 3' }), category };
  }
  if (type === 'http') {
    return { step: { http: { url: route((_, response) => sendJson(response, {}, 503)) } }, category: 'http_error' };
  }
  if (modelTypes.includes(type)) return { step: asking(type, { content: ' ' }).step, category: 'output_empty' };
  if (type === 'tool') return { step: { tool: 'mock.fail', with: { text: 'No.' } }, category: 'tool_failed' };
  if (type === 'set') return { step: { set: cel('fromJson("{}").absent') }, category: 'expression_error' };
  return { step: { ...endless(type).step, timeout: '100ms' }, category: 'timeout' };
}

const anyStep = (type: string) => (slowTypes.includes(type) ? endless(type).step : { [type]: 'text' });
const statusesOf = (reply: Json, step = 'it') =>
  reply.trace.filter((entry: Json) => entry.step === step).map((entry: Json) => entry.status);

describe.concurrent('if', () => {
  test.each(allTypes)('skips %s when false', async (type) => {
    const steps = [{ id: 'it', if: '1 > 2', ...anyStep(type) }, { set: cel('[steps.it, meta.it.status]') }];
    const reply = await run(steps, { return: 'full' });
    expect(reply).toMatchObject({ status: 'complete', result: [null, 'skipped'] });
    expect(reply.trace).toHaveLength(2);
  });

  test.each(allTypes)('lets %s start when true', async (type) => {
    const id = await start([{ id: 'it', if: '2 > 1', ...anyStep(type) }]);
    const row = await until(async () => (await gc('detail', { id })).steps[0]);
    expect(row).toMatchObject({ step: 'it', type });
    expect(row.status).not.toBe('skipped');
    await gc('cancel', { id });
  });

  test('fails the step when it is not a boolean', async () => {
    const reply = await run([
      { id: 'word', shell: 'echo false' },
      { id: 'it', if: 'steps.word', set: 1 },
    ]);
    expect(reply).toMatchObject({
      status: 'failed',
      error: { step: 'it', message: expect.stringMatching(/true or false/) },
    });
  });
});

describe.concurrent('timeout', () => {
  test.each(slowTypes)('fails %s and stops its work', async (type) => {
    const { step, isWorking } = endless(type);
    const id = await start([
      { id: 'it', timeout: '1s', ...step },
      { id: 'after', set: 1 },
    ]);
    const { terminal } = await gc('watch', { id });
    expect(terminal).toMatchObject({ status: 'failed', error: { step: 'it', category: 'timeout' } });
    expect((await gc('context', { id })).keys).not.toContain('after');
    await until(() => !isWorking());
  });
});

describe.concurrent('retry', () => {
  const retry = { attempts: 3, delay: '10ms' };

  test.each(commandTypes)('repeats %s until it succeeds', async (type) => {
    const file = newFile();
    const step = around[type].step({ shell: `echo try >> ${file}; test $(wc -l < ${file}) -ge 2 && echo fine` });
    const reply = await run([{ id: 'it', retry, ...step }], { return: 'full' });
    expect(reply).toMatchObject({ status: 'complete', result: around[type].gives('fine') });
    expect(statusesOf(reply)).toEqual(['failed', 'completed']);
    expect(linesOf(file)).toHaveLength(2);
  });

  test.each(slowTypes.filter((type) => type !== 'sleep'))('gives up on %s after the last attempt', async (type) => {
    const { step, category } = failing(type);
    const id = await start([{ id: 'it', retry, ...step }]);
    expect((await gc('watch', { id })).terminal).toMatchObject({ status: 'failed', error: { category } });
    expect(statusesOf(await gc('wait', { id, return: 'trace' }))).toEqual(['failed', 'failed', 'failed']);
  });

  test.each([...commandTypes, ...modelTypes, 'http', 'tool'])('starts %s again after a timeout', async (type) => {
    const { step, isWorking } = endless(type);
    const reply = await run([{ id: 'it', timeout: '500ms', retry: { attempts: 2, delay: 0 }, ...step }], {
      return: 'trace',
    });
    expect(reply.error).toMatchObject({ step: 'it', category: 'timeout' });
    expect(statusesOf(reply)).toEqual(['failed', 'failed']);
    await until(() => !isWorking());
  });

  test('a retried wait keeps its URL and takes a new delivery', async () => {
    const id = await start([{ id: 'it', wait: { outcomes: ['ok', 'failed'] }, retry }]);
    const { callback_url: url } = await openWait(id, 'it');
    await post(url, { outcome: 'failed' });
    await until(async () => (await gc('detail', { id })).steps[0].attempt === 2);
    expect((await post(url, { outcome: 'ok' })).status).toBe(200);
    expect((await gc('wait', { id })).result.outcome).toBe('ok');
  });

  test('a container keeps the items that completed, and starts an unfinished one over', async () => {
    const [first, second] = [newFile(), newFile()];
    const steps = [
      { shell: `echo ${cel('item')} >> ${first}` },
      { shell: `echo ${cel('item')} >> ${second}; test $(wc -l < ${second}) -ne 2` },
    ];
    expect((await run([{ each: ['a', 'b', 'c'], retry, steps }])).status).toBe('complete');
    expect(linesOf(first)).toEqual(['a', 'b', 'b', 'c']);
  });

  test('resume repeats only the step that did not complete', async () => {
    const [first, second] = [newFile(), newFile()];
    const steps = [
      { shell: `echo ${cel('item')} >> ${first}` },
      { shell: `echo ${cel('item')} >> ${second}; test $(wc -l < ${second}) -ne 2` },
    ];
    const { execution_id: id, error } = await run([{ id: 'all', each: ['a', 'b', 'c'], steps }]);
    expect(error.path).toBe('all[1].step_3');
    expect((await gc('resume', { id })).status).toBe('complete');
    expect(linesOf(first)).toEqual(['a', 'b', 'c']);
    expect(linesOf(second)).toEqual(['a', 'b', 'b', 'c']);
  });
});

describe.concurrent('on_error', () => {
  test.each([...slowTypes, 'set'])('continue goes on after %s with null', async (type) => {
    const { step, category } = failing(type);
    const after = { set: cel('[steps.it, meta.it.status, meta.it.error.category]') };
    const id = await start([{ id: 'it', on_error: 'continue', ...step }, after]);
    expect((await gc('watch', { id })).terminal).toMatchObject({
      status: 'completed',
      result: [null, 'failed', category],
    });
  });

  test.each([...slowTypes, 'set'])('halt stops at %s, and resume tries it again', async (type) => {
    const id = await start([
      { id: 'it', on_error: 'halt', ...failing(type).step },
      { id: 'after', set: 1 },
    ]);
    expect((await gc('watch', { id })).terminal).toMatchObject({ status: 'halted', message: expect.any(String) });
    await gc('resume', { id, async: true });
    await gc('watch', { id });
    const reply = await gc('wait', { id, return: 'trace' });
    expect(statusesOf(reply)).toEqual(['halted', 'halted']);
    expect(statusesOf(reply, 'after')).toEqual([]);
  });
});

test.concurrent.each([
  ...['set', 'halt', 'fail'].map((type) => [type, 'timeout', 5]),
  ...['set', 'halt', 'fail', 'sleep'].map((type) => [type, 'retry', 2]),
  ...['halt', 'fail'].map((type) => [type, 'on_error', 'continue']),
] as [string, string, unknown][])('%s refuses %s, which could have no effect', async (type, option, value) => {
  const reply = await run([{ ...anyStep(type), [option]: value }]);
  expect(reply.error).toMatchObject({ code: 'invalid_definition', message: expect.stringContaining(option) });
});

describe.concurrent('cancel', () => {
  test.each(slowTypes)('stops %s, whatever its policy, and runs finally', async (type) => {
    const { step, starts, isWorking } = endless(type);
    const file = newFile();
    const policy = { on_error: 'continue', ...(type !== 'sleep' && { retry: 3 }) };
    const id = await start({
      steps: [{ id: 'it', ...policy, ...step }, { shell: `echo after >> ${file}` }],
      finally: [{ shell: `echo ${cel('run.status')} >> ${file}` }],
    });
    await until(async () => (starts ? starts() : (await gc('detail', { id })).steps.length) > 0);
    expect(await gc('cancel', { id, timeout: 45 })).toMatchObject({ status: 'cancelled', cancelled: true });
    await until(() => !isWorking());
    expect(linesOf(file)).toEqual(['cancelled']);
    expect(statusesOf(await gc('wait', { id, return: 'trace' }))).toEqual(['cancelled']);
  });

  test('ends a halted run, which can then not be resumed', async () => {
    const file = newFile();
    const { execution_id: id } = await run({ steps: [{ halt: 'Look.' }], finally: [{ shell: `echo x >> ${file}` }] });
    expect(linesOf(file)).toEqual([]);
    expect((await gc('cancel', { id })).status).toBe('cancelled');
    expect(linesOf(file)).toEqual(['x']);
    expect((await gc('resume', { id })).error.code).toBe('not_retryable');
  });

  test.each([
    ['set', 'completed'],
    ['fail', 'failed'],
  ])('changes nothing once %s has ended the run', async (type, status) => {
    const { execution_id: id } = await run([anyStep(type)]);
    expect(await gc('cancel', { id })).toMatchObject({ status, cancelled: false });
  });

  test('with force never starts finally', async () => {
    const { execution_id: id } = await run({ steps: [{ id: 'it', wait: {} }], finally: [{ sleep: '1h' }] });
    expect((await gc('cancel', { id, force: true, timeout: 45 })).status).toBe('cancelled');
    expect((await gc('detail', { id })).steps).toHaveLength(1);
  });

  test('with force stops finally too', async () => {
    const cleanUp = endless('shell');
    const id = await start({ steps: [{ id: 'it', wait: {} }], finally: [cleanUp.step] });
    await openWait(id, 'it');
    await gc('cancel', { id, timeout: 0.1 });
    await until(() => cleanUp.starts?.());
    expect(await gc('cancel', { id, timeout: 0.1 })).toMatchObject({ status: 'running', cancel_requested: true });
    expect((await gc('cancel', { id, force: true })).status).toBe('cancelled');
    await until(() => !cleanUp.isWorking());
  });
});

describe.concurrent('finally', () => {
  test('supplies neither result nor status', async () => {
    const reply = await run(
      { steps: [{ id: 'work', set: 'mine' }], finally: [{ id: 'end', set: cel('[run.status, run.error]') }] },
      { return: 'steps' },
    );
    expect(reply).toMatchObject({ status: 'complete', last_step: 'work', result: 'mine' });
    expect(reply.steps.end).toEqual(['completed', null]);
  });

  test('fails a run that had completed, and never hides an earlier failure', async () => {
    const cleanUp = [{ id: 'end', shell: 'exit 9' }];
    expect((await run({ steps: [{ set: 1 }], finally: cleanUp })).error.step).toBe('end');
    expect((await run({ steps: [{ id: 'work', fail: 'No.' }], finally: cleanUp })).error.step).toBe('work');
  });

  test('runs when the run itself times out', async () => {
    const pipeline = { steps: [{ sleep: '1h' }], finally: [{ id: 'end', set: cel('run.error.category') }] };
    const reply = await run(pipeline, { run_timeout: 0.2, select: 'end' });
    expect(reply).toMatchObject({ status: 'failed', result: 'timeout' });
  });

  test.each([
    [{ force: true }, ['build', 'failed', 'completed']],
    [{ from_step: 'build' }, ['build', 'failed', 'build', 'completed']],
  ])('once it has run, resume needs %o, and it runs again', async (consent, expected) => {
    const [file, ready] = [newFile(), newFile()];
    const { execution_id: id } = await run({
      steps: [{ id: 'build', shell: `echo build >> ${file}` }, { shell: `test -e ${ready}` }],
      finally: [{ shell: `echo ${cel('run.status')} >> ${file}` }],
    });
    writeFileSync(ready, '');
    expect((await gc('resume', { id })).error).toMatchObject({
      code: 'not_retryable',
      message: expect.stringContaining('from_step'),
    });
    expect((await gc('resume', { id, ...consent })).status).toBe('complete');
    expect(linesOf(file)).toEqual(expected);
  });
});

describe.concurrent('results', () => {
  test('shell: env, stdin, cwd, parse and ok_codes', async () => {
    const reply = await run([
      { id: 'json', shell: 'cat', stdin: { a: [1] }, parse: 'json' },
      { id: 'lines', shell: 'echo "$N"; pwd', env: { N: 7 }, cwd: '/', parse: 'lines' },
      { id: 'code', shell: 'echo oops >&2; exit 4', ok_codes: [4] },
      { set: cel('[steps.json, steps.lines, meta.code.exit_code, meta.code.stderr.trim()]') },
    ]);
    expect(reply.result).toEqual([{ a: [1] }, ['7', '/'], 4, 'oops']);
  });

  test('each tolerates max_failures items, and no more', async () => {
    const steps = [{ shell: `test ${cel('item')} -gt 0 && echo ${cel('index')}` }];
    const fanOut = (each: number[]) => [
      { id: 'all', each, max_failures: 1, steps },
      { set: cel('[steps.all, meta.all.failures.map(f, f.index)]') },
    ];
    expect((await run(fanOut([1, 0, 1]))).result).toEqual([['0', null, '2'], [1]]);
    expect((await run(fanOut([0, 0, 1]))).error.path).toBe('all[1].step_2');
  });

  test.each(['each', 'parallel'])('when one part of %s fails, the others finish and are not repeated', async (type) => {
    const [file, go] = [newFile(), newFile()];
    const slow = { id: 'slow', shell: `until test -e ${go}; do sleep 0.05; done; echo slow >> ${file}` };
    const bad = { id: 'bad', shell: `test -e ${go}` };
    const late = { shell: `echo late >> ${file}` };
    const arms = [slow, bad, late].map((step, index) => ({ if: `item == ${index}`, steps: [step] }));
    const fanOut = { each: 'range(3)', concurrency: 2, steps: [{ branch: arms }] };
    const id = await start(type === 'each' ? [fanOut] : [{ parallel: [slow, bad] }, late]);
    await until(async () => (await gc('context', { id, key: 'bad' })).meta?.status === 'failed');
    expect((await gc('show', { id })).execution.status).toBe('running');
    writeFileSync(go, '');
    expect((await gc('wait', { id })).error.step).toBe('bad');
    expect(linesOf(file)).toEqual(['slow']);
    expect((await gc('resume', { id })).status).toBe('complete');
    expect(linesOf(file)).toEqual(['slow', 'late']);
  });

  test('a list gives its last result that is not null, and a branch with no match gives null', async () => {
    const none = { id: 'none', branch: [{ if: false, steps: [{ set: 0 }] }] };
    const steps = [{ set: cel('[previous, index]') }, none];
    const reply = await run([{ id: 'all', each: ['a', 'b'], steps }], { select: 'all,none' });
    expect(reply.selected).toEqual({
      all: [
        [null, 0],
        [[null, 0], 1],
      ],
      none: null,
    });
  });

  test('a halt inside each stops at every item, and resume goes on after it', async () => {
    const halted = await run([{ each: ['a', 'b'], steps: [{ halt: cel('item') }, { set: cel('item') }] }]);
    const id = halted.execution_id;
    expect([halted.message, (await gc('resume', { id })).message]).toEqual(['a', 'b']);
    expect((await gc('resume', { id })).result).toEqual(['a', 'b']);
  });

  test.each([
    [[], { status: 'failed', error: { category: 'unexpected_outcome' } }],
    [[{ if: 'steps.hook.outcome == "no"', set: 'handled' }], { status: 'complete', result: 'handled' }],
  ])('a wait checks its schema, and its second outcome before %j gives %j', async (later, outcome) => {
    const wait = { outcomes: ['ok', 'no'], schema: { type: 'object', required: ['why'] } };
    const { execution_id: id, waiting_on } = await run([{ id: 'hook', wait }, ...later]);
    expect((await post(waiting_on[0].callback_url, { outcome: 'no' })).status).toBe(422);
    await post(waiting_on[0].callback_url, { outcome: 'no', why: 'Full.' });
    expect(await gc('wait', { id })).toMatchObject(outcome);
  });

  test('a wait that times out says why it passed a callback over', async () => {
    const handOut = { http: { method: 'POST', url: cel('callbacks.hook.url'), json: { state: 'done' } } };
    const id = await start([handOut, { id: 'hook', wait: { when: 'payload.staet == "done"' }, timeout: '50ms' }]);
    expect((await gc('wait', { id })).error).toMatchObject({
      category: 'timeout',
      message: expect.stringContaining('staet'),
    });
  });

  test('a wait that lists no outcomes takes any body as data', async () => {
    const { execution_id: id, waiting_on } = await run([{ wait: {} }]);
    await post(waiting_on[0].callback_url, { outcome: 'theirs' });
    expect((await gc('wait', { id })).result).toEqual({ outcome: 'ok', payload: { outcome: 'theirs' } });
  });

  test('run gives the id, the start and a scratch folder; http and tool give what they got', async () => {
    const reply = await run([
      { id: 'dir', shell: `echo kept > ${cel('run.dir')}/note; cat ${cel('run.dir')}/note` },
      { id: 'page', http: { url: route((_, response) => sendJson(response, [1], 201, { etag: 'v1' })) } },
      { id: 'echo', tool: 'mock.echo', with: { n: 1 } },
      { set: cel('[run.id, run.started_at, steps.dir, steps.page, steps.echo]') },
    ]);
    const { id, started_at } = (await gc('show', { id: reply.execution_id })).execution;
    const page = { status: 201, headers: { etag: 'v1' }, body: [1] };
    expect(reply.result).toMatchObject([id, expect.any(String), 'kept', page, { n: 1 }]);
    expect(Date.parse(reply.result[1])).toBe(Date.parse(started_at));
  });

  test('repeat hands on previous, and fails when until is never met', async () => {
    const steps = [{ id: 'sum', set: cel('(previous == null ? 0 : previous) + index') }];
    expect((await run([{ repeat: 4, steps }])).result).toBe(6);
    expect((await run([{ repeat: 4, until: 'steps.sum > 6', steps }])).error.category).toBe('loop_exhausted');
  });

  test('parallel with first stops the arms that lose', async () => {
    const loser = endless('shell');
    const id = await start([
      {
        first: true,
        parallel: [
          { id: 'slow', ...loser.step },
          { id: 'hook', wait: {} },
        ],
      },
    ]);
    await until(() => loser.starts?.());
    await post((await openWait(id, 'hook')).callback_url, 'done');
    expect((await gc('wait', { id })).result).toEqual({ slow: null, hook: { outcome: 'ok', payload: 'done' } });
    expect(loser.isWorking()).toBe(false);
  });

  test('call passes params, and a halt in the child is resumed through the parent', async () => {
    const child = write({
      params: { n: { type: 'integer', required: true } },
      steps: [{ halt: 'Check the number.' }, { set: cel('params.n * 2') }],
    });
    const halted = await run([{ call: child, with: { n: 21 } }]);
    expect(halted).toMatchObject({ status: 'halted', message: expect.stringContaining('Check the number.') });
    expect((await gc('resume', { id: halted.execution_id })).result).toBe(42);
  });

  test('approve gives the decision, and a rejection fails', async () => {
    const workflow = write([{ id: 'ask', approve: 'Go?' }]);
    const [yes, no] = [await gc('run', { workflow }), await gc('run', { workflow })];
    await decide(yes.execution_id, 'approved', { comment: 'Fine.' });
    await decide(no.execution_id, 'rejected');
    expect((await gc('wait', { id: yes.execution_id })).result).toMatchObject({ by: 'operator', comment: 'Fine.' });
    expect((await gc('wait', { id: no.execution_id })).error.category).toBe('gate_rejected');
  });

  test('gc.retain keeps a value for a later run', async () => {
    const key = uniqueName();
    await run([{ tool: 'gc.retain', with: { key, value: { n: 1 } } }]);
    expect((await run([{ tool: 'gc.recall', with: { key } }])).result).toEqual({ n: 1 });
  });
});
