import { describe, expect, test } from 'vitest';
import { sendJson } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { cel, linesOf, pipelinesOf, post, uniqueName, useMockHttp } from './pipelines.js';

const mock = useMockHttp();
const service = useService();
const { gc, pm } = service;
const { write, run, start, newFile, openWait } = pipelinesOf(service);

const log = (file, word) => ({ shell: `echo ${word} >> ${file}` });
const failsOnce = (file = newFile()) => ({ shell: `test -e ${file} || { touch ${file}; exit 1; }` });
const childrenOf = async (runUlid) => (await pm('get_run', { runUlid, includeChildren: true })).children.runs;
const stoppedChildOf = async (id) => (await childrenOf(id)).find(({ status }) => status !== 'completed').runUlid;
const settled = (id) => gc('wait', { id, timeout: 50 });

describe.concurrent("a child's retry", () => {
  test('leaves a parent alone that the child did not stop', async () => {
    const ledger = newFile();
    const tolerant = { each: [1], max_failures: 1, steps: [{ call: write([failsOnce()]) }] };
    const { execution_id: id } = await run([tolerant, { halt: 'Check first.' }, log(ledger, 'deployed')]);
    expect(await gc('resume', { id: await stoppedChildOf(id) })).toMatchObject({ status: 'complete' });
    expect(await settled(id)).toMatchObject({ status: 'halted' });
    expect((await pm('events', { runUlid: id, eventTypes: ['step_retried'] })).events).toEqual([]);
    expect(linesOf(ledger)).toEqual([]);
  });

  test('repeats no step of the parent that failed beside it', async () => {
    const ledger = newFile();
    const own = { id: 'own', shell: `echo tried >> ${ledger}; test $(wc -l < ${ledger}) -gt 1` };
    const { execution_id: id } = await run([{ parallel: [{ call: write([failsOnce()]) }, own] }]);
    await gc('resume', { id: await stoppedChildOf(id) });
    expect(await settled(id)).toMatchObject({ status: 'failed', error: { step: 'own' } });
    expect(linesOf(ledger)).toEqual(['tried']);
    expect(await gc('resume', { id })).toMatchObject({ status: 'complete' });
  });
});

describe.concurrent("a parent's retry", () => {
  function tidyChild() {
    const built = newFile();
    const steps = [{ shell: `touch ${built}` }, failsOnce(), { shell: `test -e ${built} && echo whole || echo gone` }];
    return write({ steps, finally: [{ shell: `rm -f ${built}` }] });
  }

  test.each([
    ['child', tidyChild],
    ['grandchild', () => write([{ call: tidyChild() }])],
  ])('does not go on unasked in a %s that has cleaned up', async (_, callee) => {
    const [forced, rewound] = await Promise.all([1, 2].map(() => run([{ id: 'ship', call: callee() }])));
    const id = forced.execution_id;
    expect((await gc('resume', { id })).error).toMatchObject({
      code: 'not_retryable',
      message: expect.stringContaining('finally'),
    });
    expect((await gc('resume', { id, force: true })).result).toBe('gone');
    expect((await gc('resume', { id: rewound.execution_id, from_step: 'ship' })).result).toBe('whole');
    expect((await run([{ call: callee(), retry: { attempts: 2, delay: 0 } }])).result).toBe('whole');
  });

  test("for a failure is no answer to a child's halt beside it", async () => {
    const halting = write([{ halt: 'Look first.' }]);
    const { execution_id: id, status } = await run([{ parallel: [{ call: halting }, { call: write([failsOnce()]) }] }]);
    expect(status).toBe('failed');
    expect(await gc('resume', { id })).toMatchObject({
      status: 'halted',
      message: expect.stringContaining('Look first'),
    });
    expect(await gc('resume', { id })).toMatchObject({ status: 'complete' });
  });

  test('may not repeat a step of a child that says it is unsafe', async () => {
    const call = write([{ call: write([{ id: 'pay', shell: 'true', idempotent: false }]) }]);
    for (const step of [{ call }, { each: [1], steps: [{ call }] }]) {
      expect((await run([step])).status).toBe('complete');
      expect((await run([{ ...step, retry: 2 }])).error).toMatchObject({
        code: 'invalid_definition',
        message: expect.stringMatching(/"pay".*idempotent: false/),
      });
    }
  });

  test.each([
    ['the same keys', {}, 1],
    ['new keys, if it cleans up', { finally: [{ set: 1 }] }, 2],
  ])('gives a child that it starts over %s', async (_, more, distinct) => {
    const keys = newFile();
    const call = write({ steps: [log(keys, '$HOLDFAST_IDEMPOTENCY_KEY')], ...more });
    const flaky = () => run([{ each: [1], retry: { attempts: 2, delay: 0 }, steps: [{ call }, failsOnce()] }]);
    await flaky();
    expect([linesOf(keys).length, new Set(linesOf(keys)).size]).toEqual([2, distinct]);
    await flaky();
    expect(new Set(linesOf(keys)).size).toBe(2 * distinct);
  });
});

describe.concurrent('a forced cancel', () => {
  test.each([[false], [true]])("skips or stops a child's finally too (after an ordinary one: %s)", async (isSecond) => {
    const [began, ledger] = [newFile(), newFile()];
    const steps = [log(began, 'began'), { sleep: '1h' }];
    const id = await start([{ call: write({ steps, finally: [log(ledger, 'cleaning'), { sleep: '1h' }] }) }]);
    await until(() => linesOf(began).length > 0);
    if (isSecond) {
      await pm('cancel', { runUlid: id });
      await until(() => linesOf(ledger).length > 0);
    }
    await gc('cancel', { id, force: true });
    expect((await settled(id)).status).toBe('cancelled');
    expect(linesOf(ledger)).toEqual(isSecond ? ['cleaning'] : []);
  });
});

test('from_step does not strand a callback URL that an earlier step handed out', async () => {
  const handed = newFile();
  const kick = { id: 'kick', shell: `echo "$URL" >> ${handed}`, env: { URL: cel('callbacks.done.url') } };
  const { execution_id: id } = await run([kick, { id: 'prep', ...failsOnce() }, { id: 'done', wait: {} }]);
  expect((await gc('resume', { id, from_step: 'prep' })).error.message).toMatch(/"kick" handed out.*"done"/);
  await gc('resume', { id, from_step: 'kick' });
  await openWait(id, 'done');
  const [stale, fresh] = linesOf(handed);
  expect([(await post(stale)).status, (await post(fresh)).status]).toEqual([410, 200]);
  expect((await settled(id)).status).toBe('complete');
});

describe.concurrent('a time that is out of reach', () => {
  test.each(['1799000000', '9223372036854775807'])('in Retry-After ends the retries: %s', async (seconds) => {
    const path = `/${uniqueName()}`;
    mock.routes[path] = (_, response) => sendJson(response, {}, 429, { 'retry-after': seconds });
    const { error } = await run([{ each: [1], retry: 3, steps: [{ http: { url: mock.url + path }, retry: 3 }] }]);
    expect(error).toMatchObject({ category: 'http_error', message: expect.stringContaining('more than a day') });
    expect(mock.requests.filter((request) => request.path === path)).toHaveLength(1);
  });

  test('fails a sleep', async () => {
    const steps = [{ key: 'nap', name: 'Nap', kind: 'sleep', until: '${workflow.inputs.at}' }];
    const inputs = { at: { type: 'number', required: true } };
    const workflow = { key: 'far.off', name: 'Far off', version: '1.0.0', inputs, steps };
    const microseconds = Date.now() * 1000;
    const args = { definitionJson: { schemaVersion: 1, workflow }, inputs: { at: microseconds } };
    expect((await pm('test_definition', args)).run.errorJson.message).toContain('100 years');
  });
});
