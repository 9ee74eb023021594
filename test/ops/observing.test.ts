import { cpSync, existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { openStore } from '../../src/store/open.js';
import { crewOf } from '../agents/crew.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { installPipeline, metricsOf } from './fixtures.js';

const secretPath = '/hooks/T0-very-secret';
let isChatDown = false;
const delivered: Record<string, string>[] = [];
const chat = await startMockHttp({
  [secretPath]({ body, path }, response) {
    if (!isChatDown) delivered.push(JSON.parse(body));
    sendJson(response, { path }, isChatDown ? 503 : 200);
  },
});
afterAll(() => chat.close());

chat.routes['/v1/chat/completions'] = (_request, response) =>
  sendJson(response, { error: { message: 'private' } }, 400);
const models = { default: { provider: 'openai-compatible', model: 'refusing', baseUrl: `${chat.url}/v1` } };
const config = { notify: { url: '${{ secrets.CHAT }}' }, models };
const service = useService({ config, secrets: { CHAT: chat.url + secretPath } });

async function run(workflow: string, steps: object[]): Promise<string> {
  installPipeline(service, workflow, { steps });
  return (await service.gc('run', { workflow })).execution_id;
}

const toldOf = (id: string) => delivered.filter(({ runId }) => runId === id);
const logLines = (runId: string) =>
  service.log
    .split('\n')
    .filter((line) => line.includes(runId))
    .map((line) => JSON.parse(line));

/** Whatever was owed before a new failure has been sent by the time that one has. */
async function everythingSent() {
  const id = await run('marker', [{ fail: 'No.' }]);
  await until(() => toldOf(id).length > 0);
  await until(async () => /^holdfast_notifications_retrying 0$/m.test(await metricsOf(service)));
}

describe('notify', () => {
  test('tells of failures, blocks and gates, once for a tree, and of nothing else', async () => {
    installPipeline(service, 'inner', { steps: [{ id: 'deep', fail: 'private <!channel>' }] });
    installPipeline(service, 'middle', { steps: [{ call: 'inner' }] });
    const [failed, halted, gated] = await Promise.all([
      run('outer', [{ id: 'top', call: 'middle' }]),
      run('halting', [{ id: 'pause', halt: 'private' }]),
      run('gated', [{ id: 'ship', approve: 'private' }]),
      run('tolerant', [{ call: 'inner', on_error: 'continue' }]),
      service.pm('test_definition', { definitionJson: { name: 'trial', steps: [{ fail: 'No.' }] } }),
    ]);
    await everythingSent();
    const link = `${service.url}/console/runs/${gated}`;
    expect(toldOf(gated)).toEqual([
      { text: `gated needs a decision at ship: ${link}`, runId: gated, status: 'waiting', link },
    ]);
    expect(toldOf(failed)).toMatchObject([{ status: 'failed', text: expect.stringMatching(/^outer failed at top/) }]);
    expect(toldOf(halted)).toMatchObject([{ status: 'blocked' }]);
    expect(delivered).toHaveLength(4);
    expect(JSON.stringify(delivered)).not.toContain('private');
  });

  test("tells nothing of what an Agent's Workflow is about", async () => {
    const crew = crewOf(service);
    const earlier = delivered.length;
    await crew.start(await crew.agent({ name: 'private' }), 'private');
    const { runId, ...message } = await until(() => delivered[earlier]);
    const link = `${service.url}/console/runs/${runId}`;
    expect(message).toEqual({ text: `A Workflow failed: ${link}`, status: 'failed', link });
  });

  test('outlasts a receiver that is down and a restart, and keeps the URL out of the log', async () => {
    isChatDown = true;
    const id = await run('persistent', [{ fail: 'No.' }]);
    await until(() => logLines(id).some(({ cause }) => cause === 'notify.url answered 503.'));
    await service.restart();
    isChatDown = false;
    await until(() => toldOf(id).length > 0);
    const tries = chat.requests.filter(({ body }) => body.includes(id));
    expect(new Set(tries.map(({ headers }) => headers['idempotency-key'] ?? Math.random())).size).toBe(1);
    expect(service.log).not.toContain('very-secret');
  });

  test('gives up after eight attempts', async () => {
    const { store } = await openStore({
      home: service.home,
      databaseUrl: service.env.HOLDFAST_DATABASE_URL,
      onError: () => {},
    });
    onTestFinished(() => store.close());
    isChatDown = true;
    const id = await run('hopeless', [{ fail: 'No.' }]);
    await until(() => logLines(id).some(({ attempts }) => attempts === 2));
    // The real delays add up to more than an hour.
    await store.write(({ db }) => db.updateTable('notifications').set({ attempts: 7, dueAt: 0 }).execute());
    await until(() => logLines(id).some(({ attempts, msg }) => attempts === 8 && /given up/.test(msg)));
    isChatDown = false;
    await everythingSent();
    expect(toldOf(id)).toEqual([]);
  });
});

test('the log and the metrics tell what runs did', async () => {
  const figures = async () =>
    new Map((await metricsOf(service)).split('\n').map((line) => [line.replace(/ \S+$/, ''), line.split(' ').at(-1)]));
  const before = await figures();
  const id = await run('observed', [
    { shell: 'true' },
    { id: 'reply', wait: {} },
    { each: '[1]', id: 'loop', steps: [{ id: 'broken', shell: 'echo private >&2; exit 3' }] },
  ]);
  const [{ callbackUrl }] = (await service.pm('get_run', { runUlid: id, includeWaits: true })).waits;
  await fetch(callbackUrl, { method: 'POST' });
  await service.gc('wait', { id });
  await service.pm('get_run', { runUlid: 'nothing' });
  await run('asking', [{ approve: 'Go?' }]);

  const after = await figures();
  const rises = {
    holdfast_runs_started_total: 2,
    'holdfast_runs_stopped_total{status="failed"}': 1,
    'holdfast_runs{status="waiting"}': 1,
    'holdfast_effect_duration_seconds_count{kind="command",result="succeeded"}': 1,
    'holdfast_effect_duration_seconds_count{kind="command",result="failed"}': 1,
    'holdfast_callbacks_total{status="200"}': 1,
    'holdfast_tool_call_duration_seconds_count{tool="pm_workflow",result="not_found"}': 1,
    holdfast_open_gates: 1,
    holdfast_outbox_backlog: 0,
  };
  const rise = (name: string) => [name, Number(after.get(name)) - Number(before.get(name) ?? 0)];
  expect(Object.fromEntries(Object.keys(rises).map(rise))).toEqual(rises);

  await until(() => logLines(id).some(({ event }) => event === 'workflow_failed'));
  expect(logLines(id)).toMatchObject([
    { level: 'info', event: 'workflow_started', runId: id, workflow: 'observed' },
    { level: 'warn', event: 'step_failed', step: 'loop[0].broken', attempt: 1, category: expect.any(String) },
    { event: 'step_failed', step: 'loop' },
    { level: 'warn', event: 'workflow_failed' },
  ]);
  expect(service.log).not.toContain('private');
});

test('retention deletes an ended run with its children, history and folder, and no other run', async () => {
  const older = await run('older', [{ set: 1 }]);
  service.writeConfig({ ...config, retention: '1s' });
  const waiting = await run('patient', [{ wait: {} }]);
  installPipeline(service, 'part', { steps: [{ set: 1 }] });
  const id = await run('brief', [{ shell: 'touch ${{ run.dir }}/made' }, { call: 'part' }, { id: 'end', wait: {} }]);
  service.writeConfig(config);
  const [child] = (await service.pm('list_runs', { workflowKey: 'part' })).runs;
  const folder = join(service.work, 'runs', id);
  expect(existsSync(folder)).toBe(true);
  await service.gc('cancel', { id });

  const exists = async (runUlid: string) => (await service.pm('get_run', { runUlid })).ok;
  await until(async () => !(await exists(id)) && !existsSync(folder));
  expect(await Promise.all([child.runUlid, older, waiting].map(exists))).toEqual([false, true, true]);
  await until(async () => /not found/.test((await service.temporal(['workflow', 'describe', '-w', id])).stderr));
});

test('a home that is restored from a copy has its waiting run', async () => {
  const id = await run('saved', [{ wait: {} }, { set: 'restored' }]);
  const [{ callbackUrl }] = (await service.pm('get_run', { runUlid: id, includeWaits: true })).waits;
  expect((await service.cli(['stop'])).code).toBe(0);
  const copy = `${service.home}-copy`;
  cpSync(service.home, copy, { recursive: true });
  rmSync(service.home, { recursive: true });
  renameSync(copy, service.home);
  await service.start();
  expect((await fetch(callbackUrl, { method: 'POST' })).status).toBe(200);
  expect(await service.gc('wait', { id })).toMatchObject({ status: 'complete', result: 'restored' });
});
