import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { crewOf } from '../agents/crew.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { callTool, httpError, useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';
import { commandStep, graph, runWhen, workspace } from './workspace.js';

const model = useMockModel();
const service = useService(() => ({ config: { models: model.models, connections: { mock: mockMcpStdio() } } }));
const changes = ({ files }) => files.map(({ name, change }) => `${change} ${name}`);

describe('definitions', () => {
  test('other content under one version needs --overwrite; retire and restore decide whether it starts', async () => {
    const saying = (word) => ({ 'say.yaml': { version: '1.0.0', steps: [{ set: word }] } });
    const { ok, cli, json, write } = workspace(service, saying('one'));
    expect(changes(await json('import', 'say.yaml'))).toEqual(['created say@1.0.0']);
    write({ 'say.yaml': `\uFEFF${stringify(saying('one')['say.yaml']).replaceAll('\n', '\r\n')}` });
    expect(changes(await json('import', 'say.yaml'))).toEqual(['unchanged say@1.0.0']);
    write(saying('two'));
    expect(await cli('import', 'say.yaml')).toMatchObject({ code: 1, stderr: expect.stringContaining('--overwrite') });
    expect(await ok('run', 'say')).toBe('one\n');
    await ok('import', 'say.yaml', '--overwrite');
    expect(await ok('list')).toMatch(/^say +saved$/m);
    await ok('retire', 'say@1.0.0', '--reason', 'Old.', '--as', 'pm');
    expect(await ok('audit')).toMatch(/^\S+ +pm \(via operator\) +\S+ +say@1\.0\.0.* Old\.$/m);
    expect(await cli('run', 'say')).toMatchObject({ code: 2, stderr: expect.stringContaining('is retired') });
    await ok('restore', 'say@1.0.0', '--reason', 'Needed.');
    expect(await ok('run', 'say@1.0.0')).toBe('two\n');
  });

  test('a pack gives what it includes, children first, past its broken files, and updates itself', async () => {
    const child = (word) => ({ name: 'pack.child', steps: [{ set: word }] });
    const { ok, cli, write } = workspace(service, {
      'p/pack.yaml': { schemaVersion: 1, pack: 'mine', name: 'Mine', includes: [{ path: 'flows' }, { path: 'gone' }] },
      'p/flows/a-parent.yaml': { name: 'pack.parent', steps: [{ call: 'pack.child' }] },
      'p/flows/b-broken.yaml': 'steps:\n\t- shell: date\n',
      'p/flows/c-empty.yaml': '\n',
      'p/flows/deep/child.yaml': child('old'),
      'p/flows/deep/twin.yaml': child('twin'),
      'p/flows/graph.workflow.yaml': graph('pack.graph', [commandStep('only', 'true')]),
      'p/flows/settings.json': '{"colour": "red"}',
      'p/drafts/left-out.yaml': { steps: [{ set: 1 }] },
    });
    const { code, stdout, stderr } = await cli('import', 'p');
    expect(code).toBe(1);
    expect(stdout.match(/\S+(?=@)/g)).toEqual(['pack.child', 'pack.parent', 'pack.graph']);
    for (const cause of [
      /b-broken\.yaml:2:1: error/,
      /c-empty\.yaml:\d+:1: error: The file is empty/,
      /twin\.yaml: error: .*child\.yaml/,
      /no file or folder p\/gone/,
    ]) {
      expect(stderr).toMatch(cause);
    }
    expect(stderr).toContain('settings.json: passed over');
    expect(stderr).not.toContain('warning');
    const { definition } = await service.pm('get', { workflowKey: 'pack.child' });
    expect(definition).toMatchObject({ packKey: 'mine', managedBy: 'pack', sourceRelpath: 'flows/deep/child.yaml' });

    write({ 'p/flows/deep/child.yaml': child('new') });
    await cli('import', 'p/pack.yaml');
    expect(await ok('run', 'pack.parent')).toBe('new\n');
  });

  test('a folder with nothing to import is refused', async () => {
    expect((await workspace(service, { 'README.md': 'Hi' }).cli('import', '.')).code).toBe(2);
  });
});

describe('user tools', () => {
  const manifest = (name, action = {}, files = [{ path: 'main.sh' }]) => ({
    schemaVersion: 1,
    id: `test.user.${name}`,
    revision: '1',
    name,
    description: '',
    files,
    process: { executable: 'sh', args: ['main.sh'] },
    limits: { timeoutSeconds: 30, maxInputBytes: 4096, maxResultBytes: 4096, maxLogBytes: 4096 },
    actions: [
      {
        id: 'go',
        path: ['go'],
        name: 'Go',
        description: '',
        inputSchema: { type: 'object' },
        outputSchema: { type: 'string' },
        execution: 'supported',
        sideEffects: 'read',
        retry: 'idempotent',
        ...action,
      },
    ],
  });
  const giving = (word) => `echo '{"ok":true,"data":"${word}"}'`;
  const pinIn = (printed) => parse(printed.slice(printed.indexOf('\n'))).tool;

  async function runPinned(key, tool, cwd = undefined) {
    const step = { key: 'use', name: 'Use', kind: 'tool', tool, cwd, outputs: { said: '$.normalized.data' } };
    const outputs = { outputs: { said: { type: 'string' } }, outputMappings: { said: '${steps.use.outputs.said}' } };
    const { diagnostics } = await service.pm('save_definition', { definitionJson: graph(key, [step], outputs) });
    const { run } = await service.pm('start', { workflowKey: key, waitSeconds: 45 });
    return { run, warnings: diagnostics.map(({ code }) => code) };
  }

  test('the printed pin runs its own content, also after an overwrite; a foreign hash binds to the latest', async () => {
    const { ok, cli, write } = workspace(service, { 'say.tool.yaml': manifest('say'), 'main.sh': giving('one') });
    const first = pinIn(await ok('import', 'say.tool.yaml'));
    expect(await ok('import', '.')).toMatch(/^unchanged/);
    write({ 'main.sh': giving('two') });
    expect(await cli('import', '.')).toMatchObject({ code: 1, stderr: expect.stringContaining('--overwrite') });
    const second = pinIn(await ok('import', '.', '--overwrite'));
    write({ 'main.sh': giving('never imported') });

    const foreign = { ...first, contentHash: 'f'.repeat(64) };
    const results = await Promise.all([first, second, foreign].map((pin, index) => runPinned(`tool.say${index}`, pin)));
    expect(results.map(({ run, warnings }) => [run.outputJson?.said, warnings])).toEqual([
      ['one', []],
      ['two', []],
      ['two', ['foreign_tool_hash']],
    ]);
    const unbound = [
      { ...foreign, outputSchema: { type: 'number' } },
      { ...first, action: 'other' },
    ];
    for (const [index, pin] of unbound.entries()) {
      expect(await runPinned(`tool.unbound${index}`, pin)).toEqual({ run: undefined, warnings: ['tool_missing'] });
    }
  });

  test('a manual action that fails after it has started needs attention, and is never repeated', async () => {
    const { ok, cli, cwd } = workspace(service, {
      'pay.tool.yaml': manifest('pay', { sideEffects: 'write', retry: 'manual' }),
      'main.sh': 'echo x >> paid; exit 1',
    });
    const { run } = await runPinned('tool.pay', pinIn(await ok('import', '.')), cwd);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category: 'needs_attention' } });
    const retried = await service.pm('retry_step', { runUlid: run.runUlid, stepKey: 'use', expectedAttempt: 1 });
    expect(retried.error.code).toBe('not_retryable');
    expect((await cli('retry', run.runUlid, '--force')).code).toBe(2);
    expect(await ok('show', run.runUlid)).not.toContain('holdfast retry');
    expect(readFileSync(join(cwd, 'paid'), 'utf8')).toBe('x\n');
  });

  test('a file that is missing, a link or unable to start is refused by name', async () => {
    const { cli, cwd } = workspace(service, {
      'a.tool.yaml': manifest('a', {}, [{ path: 'absent.sh' }]),
      'b.tool.yaml': manifest('b', {}, [{ path: 'linked/main.sh' }]),
      'c.tool.yaml': manifest('c', {}, [{ path: 'real/main.sh', executable: true }]),
      'real/main.sh': '#!/bin/sh\r\necho\r\n',
    });
    symlinkSync('real', join(cwd, 'linked'));
    const { code, stdout, stderr } = await cli('import', '.');
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(stderr).toMatch(/a\.tool.*"absent\.sh".*\nb\.tool.*is a link.*\nc\.tool.*LF line ends/);
  });
});

test("an Agent's instructions are its capabilities, wherever in the import they lie", async () => {
  const capability = (id, text) =>
    `\uFEFF<!--<capability id="${id}" pack="p" role="core">-->\r\n${text}\r\n<!--</capability>-->\r\n`;
  const agent = (handle, capabilities) => ({
    schemaVersion: 1,
    agent: { handle, name: 'Editor', kind: 'bot' },
    capabilities,
  });
  const { cli, ok, write } = workspace(service, {
    'agents/editor.agent.yaml': agent('editor', [
      { key: 'p.style', role: 'workflow', 'hot-load': true },
      { key: 'p.core', role: 'core' },
      { key: 'other.tools', role: 'integration', 'hot-load': true },
    ]),
    'agents/hollow.agent.yaml': agent('hollow', [{ key: 'p.absent', role: 'core' }]),
    'agents/core.md': capability('p.core', '# Editor\r\nYou edit.'),
    'shared/style.md': capability('p.style', 'Be brief.'),
  });
  const inspect = () => service.call('crewhelm_inspect_agents', { operation: { kind: 'inspect', id: 'editor' } });
  const { code, stderr } = await cli('import', '.');
  expect(code).toBe(1);
  expect(stderr).toMatch(
    /hollow\.agent\.yaml: error: .*"p\.absent".*\n.*editor\.agent\.yaml: warning: .*"other\.tools"/,
  );
  expect(await ok('list')).toMatch(/^editor +Editor +default +active$/m);
  expect((await inspect()).agent).toMatchObject({ revision: 1, instructions: '# Editor\nYou edit.\n\nBe brief.' });

  write({ 'shared/style.md': capability('p.style', 'Be kind.') });
  const paths = ['agents/editor.agent.yaml', 'shared'];
  expect((await cli('import', ...paths)).stderr).toContain('--overwrite');
  await ok('import', ...paths, '--overwrite');
  expect((await inspect()).agent).toMatchObject({ revision: 2, instructions: '# Editor\nYou edit.\n\nBe kind.' });
});

describe('runs with Agents', () => {
  const createAgent = async (name, more = {}) => {
    const operation = { kind: 'create', name, instructions: 'Help.', ...more };
    expect(await service.call('crewhelm_change_agents', { operation })).toMatchObject({ ok: true });
  };

  test('a tool call is shown with its input, and made once it is approved', async () => {
    await createAgent('caller', { connections: [{ name: 'mock', tools: ['say'] }] });
    model.script('Say it', callTool('say', { text: 'out loud' }), ({ results }) => `Said: ${results[0]}`);
    const { startUntil, ok } = workspace(service, { 'd.yaml': { steps: [{ dispatch: 'caller', task: 'Say it.' }] } });
    const runUlid = await startUntil('waiting', 'd.yaml');
    expect(await ok('show', runUlid)).toContain('"text": "out loud"');
    await ok('approve', runUlid);
    expect((await runWhen(service, runUlid, 'completed')).outputJson).toMatch(/^Said: .*out loud/s);
  });

  test("an Agent's Workflow is shown by its own id, with its deliverable, and no retry of one is promised", async () => {
    const crew = crewOf(service);
    const agent = await crew.agent();
    model.script('Name the boat', 'A draft.', 'Keepsake');
    model.script('Sink the boat', httpError(401));
    const [named, sunk] = await Promise.all(
      ['Name the boat', 'Sink the boat'].map(async (objective) => crew.ended(await crew.start(agent, objective))),
    );
    const { ok } = workspace(service);
    expect(await ok('show', named.workflowId)).toContain('Deliverable:\n  Keepsake');
    expect(await ok('show', sunk.runUlid)).not.toContain('holdfast retry');
    expect(await ok('retry', sunk.runUlid, '--dry-run')).toContain('would be refused');
  });

  test("delete takes a run's sessions with it, unless they are kept", async () => {
    await createAgent('idler');
    const session = { action: 'launch_prompt', agentHandle: 'idler', run: false };
    const launch = {
      key: 'launch',
      name: 'Launch',
      kind: 'session',
      session,
      outputs: { id: '$.normalized.session.sessionUlid' },
    };
    const outputs = { outputs: { id: { type: 'string' } }, outputMappings: { id: '${steps.launch.outputs.id}' } };
    const look = {
      params: { id: { type: 'string' } },
      steps: [{ tool: 'pm_session', with: { action: 'get', sessionUlid: '${{ params.id }}' } }],
    };
    const { json, ok, cli } = workspace(service, {
      's.yaml': graph('cli.session', [launch], outputs),
      'look.yaml': look,
    });
    async function outlivesDelete(...flags) {
      const { runUlid, outputJson } = await json('run', 's.yaml');
      await ok('delete', runUlid, ...flags);
      return (await cli('run', 'look.yaml', '-i', `id=${outputJson.id}`)).code === 0;
    }
    expect(await Promise.all([outlivesDelete(), outlivesDelete('--keep-sessions')])).toEqual([false, true]);
  });
});
