import { afterAll, describe, expect, test } from 'vitest';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { post, runsOn } from './runs.js';

const mock = await startMockHttp();
afterAll(() => mock.close());
const service = useService(() => ({
  secrets: { REGION: 'us', MODE: 'or', STAGE: 'command' },
  config: { notify: { url: `${mock.url}/hooks/private-key`, on: [] } },
}));
const { start, read, stopped, run, openWait, scratch, temporal } = runsOn(service);

const failsOnce = () => ({ shell: `mkdir ${scratch().path} && exit 3; true` });
const again = { attempts: 3, delay: 0 };

async function resume(runUlid) {
  expect(await service.api('admin', { action: 'retry', runUlid })).toMatchObject({ ok: true });
  return stopped(runUlid);
}

describe.concurrent('a failure beside it', () => {
  const halt = { halt: 'Look first.' };

  test('does not let a retry pass a halt', async () => {
    const { runUlid, errorJson } = await run([{ parallel: [failsOnce(), halt], retry: again }]);
    expect(errorJson.category).toBe('command_failed');
    expect((await resume(runUlid)).errorJson).toMatchObject({ category: 'halted', message: 'Look first.' });
    expect((await resume(runUlid)).status).toBe('completed');
  });

  test.each([
    ['on_error', { parallel: [{ shell: 'exit 3' }, halt], on_error: 'continue' }],
    ['max_failures', { each: '[1]', max_failures: 1, steps: [{ parallel: [{ shell: 'exit 3' }, halt] }] }],
  ])('does not let %s swallow a halt', async (_, step) => {
    const { runUlid, errorJson } = await run([step]);
    expect(errorJson.category).toBe('halted');
    expect((await resume(runUlid)).status).toBe('completed');
  });

  test('does not let a retry repeat a step that needs a person', async () => {
    const ran = scratch();
    const tooLarge = { shell: `echo ran >> ${ran.path}; sleep 0.2; head -c 9000000 /dev/zero | tr '\\0' x` };
    const { errorJson } = await run([{ parallel: [failsOnce(), tooLarge], retry: again }]);
    expect(errorJson.category).toBe('output_too_large');
    expect(ran.lines()).toEqual(['ran']);
  });
});

describe.concurrent('a short secret', () => {
  const env = { A: '${{ secrets.REGION }}', B: '${{ secrets.MODE }}', C: '${{ secrets.STAGE }}' };

  test('does not turn a failure into a success', async () => {
    expect(await run([{ shell: 'exit 3', env }])).toMatchObject({
      status: 'failed',
      errorJson: { category: 'command_failed' },
    });
  });

  test('is redacted in values and as a whole key, and not within a key', async () => {
    const { outputJson } = await run([{ shell: `echo '{"status": "in us", "us": 1}'`, parse: 'json', env }]);
    expect(outputJson).toEqual({ status: 'in [redacted]', '[redacted]': 1 });
  });
});

describe.concurrent('a value that is nested too deeply', () => {
  const tooDeep = { category: 'output_too_large', message: expect.stringMatching(/nested more than/) };
  const brackets = (levels) => '['.repeat(levels) + ']'.repeat(levels);

  test('fails the step that gave it, once', async () => {
    const ran = scratch();
    const shell = `echo ran >> ${ran.path}; echo '${brackets(20_000)}'`;
    expect((await run([{ shell, parse: 'json', idempotent: true }])).errorJson).toMatchObject(tooDeep);
    expect(ran.lines()).toEqual(['ran']);
    expect((await run([{ shell: `echo '${brackets(256)}'`, parse: 'json' }])).status).toBe('completed');
  });

  test('fails the loop that builds it', async () => {
    const { errorJson } = await run([{ repeat: 10_000, steps: [{ set: ['${{ previous }}'] }] }]);
    expect(errorJson.message).toMatch(/nested more than/);
  });

  test('is refused as a signal, and the run goes on', async () => {
    const runUlid = await start([{ id: 'reply', wait: {} }]);
    await openWait(runUlid);
    const data = Buffer.from(`{"stepKey": "reply", "payload": ${brackets(20_000)}}`);
    await temporal().workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: runUlid },
      signalName: 'input',
      input: { payloads: [{ metadata: { encoding: Buffer.from('json/plain') }, data }] },
    });
    await temporal().workflow.getHandle(runUlid).signal('input', { stepKey: 'reply', payload: 7 });
    expect((await stopped(runUlid)).outputJson.payload).toBe(7);
    const { events } = await service.pm('events', { runUlid, eventTypes: ['signal_rejected'], includePayload: true });
    expect(JSON.stringify(events)).toMatch(/nested more than 256/);
  });
});

test.concurrent('a callback straight after the retry of a wait that timed out is used', async () => {
  const runUlid = await start([{ wait: {}, timeout: '1500ms' }]);
  const { callbackUrl } = await until(async () => (await read(runUlid, { includeWaits: true })).waits[0]);
  await stopped(runUlid);
  expect(await post(callbackUrl)).toBe(410);
  await service.gc('resume', { id: runUlid, async: true });
  expect([200, 202]).toContain(await post(callbackUrl, 'yes'));
  expect((await stopped(runUlid)).outputJson.payload).toBe('yes');
});

test.concurrent('a run that moves from one wait to the next is not idle since the first', async () => {
  const runUlid = await start([{ wait: {} }, { id: 'second', wait: {} }]);
  const { callbackUrl } = await openWait(runUlid);
  const movedAt = Date.now();
  await post(callbackUrl);
  await until(async () => (await read(runUlid)).run.currentStepKey === 'second');
  expect((await read(runUlid)).run.statusSince).toBeGreaterThanOrEqual(movedAt);
});

test.concurrent('the attempts in a group that starts over many times keep short names', async () => {
  const group = { repeat: 1, retry: { attempts: 200, delay: 0 }, steps: [{ id: 'work', shell: 'exit 3' }] };
  const { runUlid } = await run([group]);
  expect((await read(runUlid, { stepKey: 'work' })).result.attempt).toBe(200);
  const summary = await temporal().workflow.getHandle(runUlid).query('status');
  expect(summary.errorJson.attemptRef.length).toBeLessThan(40);
});

test.concurrent("gc.notify mentions nobody, and its failure does not quote the webhook's address", async () => {
  const texts = [];
  mock.routes['/hooks/private-key'] = ({ body }, response) => {
    texts.push(JSON.parse(body).text);
    sendJson(response, { error: 'Cannot POST /hooks/private-key' }, 404);
  };
  const { errorJson } = await run([{ tool: 'gc.notify', with: { message: '<!channel> @everyone 1 < 2' } }]);
  expect(errorJson).toMatchObject({ category: 'notify_failed', message: 'notify.url answered 404.' });
  expect(texts).toEqual(['< !channel> @ everyone 1 < 2']);
});

test('after a crash a PUT is sent again, unless its step says that it is not idempotent', async () => {
  const count = (path) => mock.requests.filter((request) => request.path === path).length;
  const put = (path, more = {}) => {
    mock.routes[path] = (_, response) => count(path) > 1 && sendJson(response, {});
    return start([{ http: { method: 'PUT', url: mock.url + path }, ...more }]);
  };
  const [usual, marked] = [await put('/usual'), await put('/marked', { idempotent: false })];
  await until(() => count('/usual') && count('/marked'));
  await service.kill9();
  await service.start();
  expect((await stopped(usual)).status).toBe('completed');
  expect((await stopped(marked)).errorJson.category).toBe('interrupted');
  expect([count('/usual'), count('/marked')]).toEqual([2, 1]);
});
