import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { inCheckout } from '../support/docs.js';
import { sendJson } from '../support/mock-http.js';
import { useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';
import { pipelinesOf, post, uniqueName, useMockHttp } from './pipelines.js';

const mock = useMockHttp();
const model = useMockModel();
const service = useService(() => ({
  config: {
    workflowFolders: [inCheckout('examples')],
    notify: { url: `${mock.url}/chat`, on: [] },
    models: model.models,
    connections: { files: { command: inCheckout('node_modules/.bin/mcp-server-filesystem'), args: [service.work] } },
  },
  secrets: { DEPLOY_TOKEN: 'deploy-secret', EXPORT_TOKEN: 'export-secret' },
}));
const { gc } = service;
const { newFile, decide, openWait, write } = pipelinesOf(service);

const sentTo = (path: string) => mock.requests.filter((request) => request.path === path);
const chat = (id: string) =>
  sentTo('/chat')
    .map(({ body }) => JSON.parse(body))
    .flatMap(({ runId, text }) => (runId === id ? text : []));

describe.concurrent('release', () => {
  /** A checkout with one commit since its last tag, and a deploy service that fails for the target `broken`. */
  async function release(targets: string[]) {
    const cwd = newFile();
    mkdirSync(cwd);
    const identity = ['user.name=Test', 'user.email=test@example.com', 'commit.gpgsign=false'];
    const git = (...args: string[]) =>
      execFileSync('git', [...identity.flatMap((setting) => ['-c', setting]), ...args], { cwd, stdio: 'pipe' })
        .toString()
        .trim();
    git('init');
    git('commit', '--allow-empty', '-m', 'Begin');
    git('tag', 'v1');
    git('commit', '--allow-empty', '-m', 'Fix the "login" page');
    const path = `/${uniqueName()}`;
    mock.routes[path] = async ({ body }, response) => {
      const { callback, target } = JSON.parse(body);
      sendJson(response, {}, 202);
      await post(callback, { outcome: target === 'broken' ? 'failed' : 'ok' });
    };
    const local = await service.connect({ transport: 'stdio', cwd });
    const params = { version: 'v2', deploy_url: mock.url + path, targets, check: 'git fsck' };
    const asked = await local.gc('run', { workflow: 'release', params });
    await local.close();
    return { asked, id: asked.execution_id, git, deploys: () => sentTo(path) };
  }

  test('tags and deploys the commit that was approved', async () => {
    const { asked, id, git, deploys } = await release(['staging', 'production']);
    expect(asked.waiting_on[0].prompt).toBe('Release v2 to staging, production?\n- Fix the "login" page\n');
    const commit = git('rev-parse', 'HEAD');
    git('commit', '--allow-empty', '-m', 'Slip in after the question');
    await decide(id, 'approved');
    expect((await gc('wait', { id })).result).toMatchObject({ version: 'v2', commit, approved_by: 'operator' });
    expect(git('rev-parse', 'v2')).toBe(commit);
    expect(deploys().map(({ body }) => JSON.parse(body).target)).toEqual(['staging', 'production']);
    expect(deploys()[0].headers.authorization).toBe('Bearer deploy-secret');
  });

  test('does nothing after a rejection', async () => {
    const { id, git, deploys } = await release(['staging']);
    await decide(id, 'rejected');
    expect((await gc('wait', { id })).error.category).toBe('gate_rejected');
    expect([git('tag'), deploys()]).toEqual(['v1', []]);
  });

  test('stops at the first target that fails', async () => {
    const { id, deploys } = await release(['broken', 'production']);
    await decide(id, 'approved');
    expect((await gc('wait', { id })).error.path).toBe('deploy[0].deployed');
    expect(deploys()).toHaveLength(1);
  });
});

describe.concurrent('data-export', () => {
  async function order(pollsUntilDone: number, pollEvery: string) {
    const base = `/${uniqueName()}`;
    const methods = () => sentTo(`${base}/exports/7`).map(({ method }) => method);
    mock.routes[`${base}/exports`] = (_request, response) => sendJson(response, { id: 7 });
    mock.routes[`${base}/exports/7`] = (_request, response) =>
      sendJson(response, { state: methods().length < pollsUntilDone ? 'working' : 'done', download_url: 'polled' });
    const params = { api: mock.url + base, dataset: 'orders', poll_every: pollEvery };
    const { execution_id: id } = await gc('run', { workflow: 'data-export', params });
    return { id, methods, webhook: JSON.parse(sentTo(`${base}/exports`)[0].body).webhook };
  }

  test('takes the webhook, passing over progress reports', async () => {
    const { id, methods, webhook } = await order(100, '1h');
    expect((await post(webhook, { state: 'working' })).body.ignored).toBe(true);
    await post(webhook, { state: 'done', download_url: 'hooked' });
    expect((await gc('wait', { id })).result).toBe('hooked');
    expect(methods()).toEqual(['GET']);
  });

  test('polls when no webhook comes', async () => {
    const { id, methods, webhook } = await order(3, '20ms');
    expect((await gc('wait', { id })).result).toBe('polled');
    expect(methods()).toEqual(['GET', 'GET', 'GET']);
    expect((await post(webhook, { state: 'done' })).status).toBe(410);
  });

  test('deletes the job on cancel', async () => {
    const { id, methods } = await order(100, '1h');
    expect((await gc('cancel', { id })).status).toBe('cancelled');
    expect(methods()).toEqual(['GET', 'DELETE']);
  });
});

test.concurrent('link-check reports a few broken links, and fails on many', async () => {
  mock.routes['/gone'] = (_request, response) => response.writeHead(404).end();
  const check = (paths: string[]) =>
    gc('run', { workflow: 'link-check', params: { urls: paths.map((path) => mock.url + path) } });
  const [few, many] = await Promise.all([check(['/a', '/gone', '/b']), check(Array(4).fill('/gone'))]);
  expect(few.result).toEqual({
    checked: 3,
    broken: [{ url: `${mock.url}/gone`, error: expect.stringMatching(/404/) }],
  });
  expect(chat(few.execution_id)).toEqual([`Broken links: ${mock.url}/gone`]);
  expect(many.status).toBe('failed');
});

test.concurrent('disk-space needs no params, and warns once', async () => {
  const figures = { percent: expect.any(Number), free_mb: expect.any(Number) };
  expect((await gc('run', { workflow: 'disk-space' })).result).toEqual({ ...figures, grown_mb: null });
  const full = { workflow: 'disk-space', params: { path: service.work, warn_percent: 0 } };
  const [first, second] = [await gc('run', full), await gc('run', full)];
  expect(second.result).toEqual({ ...figures, grown_mb: expect.any(Number) });
  expect(chat(first.execution_id)).toEqual([expect.stringMatching(/is \d+% full/)]);
  expect(chat(second.execution_id)).toEqual([]);
});

test.concurrent('backup leaves a whole archive or nothing', async () => {
  const [folder, to] = [`${newFile()} with a space`, newFile()];
  const backUp = () => gc('run', { workflow: 'backup', params: { folder, to } });
  expect((await backUp()).error.step).toBe('pack');
  expect(readdirSync(to)).toEqual([]);
  mkdirSync(folder);
  writeFileSync(join(folder, 'notes.txt'), 'Keep me.');
  const { result } = await backUp();
  expect(readdirSync(to).map((name) => join(to, name))).toEqual([result]);
  expect(execFileSync('tar', ['-xzOf', result, './notes.txt']).toString()).toBe('Keep me.');
});

test.concurrent('summarize reads each file with a tool, asks a model, and reports what needs action', async () => {
  const summaries = [true, false].map((needs_action) => ({ path: newFile(), summary: uniqueName(), needs_action }));
  for (const { path, ...answer } of summaries) {
    writeFileSync(path, `The text of ${path}`);
    model.script(`The text of ${path}`, JSON.stringify(answer));
  }
  const reply = await gc('run', { workflow: 'summarize', params: { paths: summaries.map(({ path }) => path) } });
  expect(reply).toMatchObject({ last_step: 'summaries', result: summaries });
  expect(chat(reply.execution_id)).toEqual([`Needs action: ${summaries[0].path}`]);
});

test.concurrent('the first call in the manual goes as it says', async () => {
  const manual = readFileSync(inCheckout('docs/gc-workflow.md'), 'utf8');
  const blocks = (language: string) =>
    [...manual.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, text]) => text);
  const [call, reply] = blocks('json').map((text) => JSON.parse(text));
  write(blocks('yaml')[0], call.workflow);
  expect(await service.call('gc_workflow', call)).toEqual({ ...reply, execution_id: expect.any(String) });
});

test.concurrent('the form in the manual gives its answer', async () => {
  const manual = readFileSync(inCheckout('docs/pipelines.md'), 'utf8');
  const workflow = write(/name: pick-region\n(.*?)```/s.exec(manual)?.[1] ?? '');
  const { execution_id: id } = await gc('run', { workflow, async: true });
  await openWait(id, 'ask');
  expect(await decide(id, 'answered', { answers: { region: { type: 'single_choice', value: 'eu' } } })).toMatchObject({
    ok: true,
  });
  expect((await gc('wait', { id })).result).toBe('eu');
});
