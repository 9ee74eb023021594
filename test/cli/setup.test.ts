import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { emptyHome } from '../host/fixtures.js';
import { blocksOf, filesOf, inCheckout, runScript } from '../support/docs.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { hasPostgres, startPostgres } from '../support/postgres.js';
import { start } from '../support/processes.js';
import { TestService } from '../support/service.js';
import { workspace } from './workspace.js';

const service = new TestService();
const secret = 'very/secret+token';
beforeAll(async () => {
  const files = { command: inCheckout('node_modules/.bin/mcp-server-filesystem'), args: [service.work] };
  await service.prepare({ config: { connections: { files } }, secrets: { TRACKER: secret } });
});
afterAll(() => service.stop());

test('the demo starts the service, does its job, and can be run again', async () => {
  const sources = readdirSync(inCheckout('src'), { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  );
  for (const _ of ['first', 'again']) {
    const { code, stdout, stderr } = await start(process.execPath, [inCheckout('scripts/demo.mjs')], {
      env: service.env,
    }).done;
    expect(code, stderr).toBe(0);
    const { run } = await service.pm('get_run', { runUlid: /Run (\w{26})/.exec(stdout)[1] });
    expect(run).toMatchObject({ status: 'completed', outputJson: { files: sources.length } });
    for (const said of [run.outputJson.sha256, run.temporalUrl, 'claude mcp add', 'main.js stop']) {
      expect(stdout).toContain(said);
    }
  }
});

describe.concurrent('the examples', () => {
  test('hello.yaml greets', async () => {
    expect(await workspace(service).ok('run', inCheckout('examples/demo/hello.yaml'))).toMatch(
      /^Hello, world, from \w+\.\n$/,
    );
  });

  test('docs/cli.md: the first run', async () => {
    const { cwd } = workspace(service, filesOf('docs/cli.md'));
    const { stdout } = await runScript(service, blocksOf('docs/cli.md', 'sh')[0], cwd);
    expect(stdout).toMatch(/publish +completed +2 /);
    expect(readFileSync(join(cwd, 'published/notes.txt'), 'utf8')).toBe('Hello there\n');
  });

  test('README.md, whose reader sees the question before approving', async () => {
    const { cwd } = workspace(service, filesOf('README.md'));
    const { stdout, stderr } = await runScript(service, blocksOf('README.md', 'sh')[1], cwd);
    expect(stderr).toMatch(/Pack these 1 files\?.*is completed\./s);
    expect(stdout).toContain('Packed.');
  });

  test("docs/cli.md: an MCP host's settings", async () => {
    const settings = JSON.parse(blocksOf('docs/cli.md', 'json')[0].replace('/path/to/holdfast/', inCheckout('')));
    const client = new Client({ name: 'host', version: '1' });
    await client.connect(new StdioClientTransport({ ...service.bridgeCommand(), ...settings.mcpServers.holdfast }));
    const { tools } = await client.listTools().finally(() => client.close());
    expect(tools.map(({ name }) => name)).toContain('pm_workflow');
  });

  test('docs/tools.md', async () => {
    const { ok, cli, cwd } = workspace(service, { ...filesOf('docs/tools.md'), 'note.txt': 'A note.' });
    const tracker = await startMockHttp({ '/tickets': (_request, response) => sendJson(response, { id: 7 }) });
    const ticket = await ok('run', 'ticket.yaml', '-i', `api=${tracker.url}`).finally(tracker.close);
    expect(JSON.parse(ticket)).toEqual({ id: 7 });
    expect(tracker.requests).toMatchObject([
      { path: '/tickets?label=ops&label=urgent', headers: { authorization: `Bearer ${secret}` } },
    ]);
    expect(await ok('run', 'read.yaml', '-i', `path=${join(cwd, 'note.txt')}`)).toBe('A note.\n');
    expect(await ok('run', 'echo.yaml')).toBe('The token is [redacted]\n');
    // A pin with any other hash would be warned of.
    expect(await cli('import', 'count.workflow.yaml', 'words.tool.yaml')).toMatchObject({ code: 0, stderr: '' });
    expect(JSON.parse(await ok('run', 'text.count'))).toEqual({ words: 3 });
  });
});

test('every command has help, and those that print data have --json', async () => {
  const { ok } = workspace(service);
  const commandsOf = async (...group) =>
    [...(await ok(...group, '--help')).matchAll(/^ {2}(?!help)([a-z]+) /gm)].map(([, name]) => [...group, name]);
  const commands = (await Promise.all([commandsOf(), commandsOf('schedule'), commandsOf('token')])).flat();
  const withoutJson = [];
  for (const command of commands) {
    const help = await ok(...command, '--help');
    expect(help).toContain(`Usage: holdfast ${command.join(' ')}`);
    if (!/^ {2}--json/m.test(help)) withoutJson.push(command.join(' '));
  }
  expect(withoutJson).toEqual(['schedule', 'session', 'mcp', 'serve', 'stop', 'token', 'token revoke']);
});

test('a token works from its creation until it is revoked, and both are on record', async () => {
  const { ok, json } = workspace(service);
  const token = (await ok('token', 'create', 'ci', '--access', 'view')).trim();
  expect((await service.api('pm_workflow', { action: 'list' }, token)).ok).toBe(true);
  expect(await json('token', 'list')).toEqual({
    tokens: [{ name: 'ci', access: 'view', createdAt: expect.any(Number) }],
  });
  await ok('token', 'revoke', 'ci');
  expect((await service.api('pm_workflow', { action: 'list' }, token)).error.code).toBe('unauthorized');
  expect((await json('audit', '--limit', '2')).entries).toMatchObject([
    { actor: 'operator', action: 'revoke_token', target: 'ci' },
    { actor: 'operator', action: 'create_token', target: 'ci (view)' },
  ]);
});

test.runIf(hasPostgres)('the first token is made in the database, with no service', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const home = await emptyHome({ env: { HOLDFAST_DATABASE_URL: postgres.url } });
  const { stdout } = await home.cli(['token', 'create', 'first', '--access', 'operator']);
  expect(home.record).toBeUndefined();
  await home.start();
  expect((await home.api('admin', { action: 'list_tokens' }, stdout.trim())).tokens).toMatchObject([{ name: 'first' }]);
});

test('doctor passes a sound service, and names each fault of another without a secret', async () => {
  const { ok, cli } = workspace(service);
  expect(await ok('doctor')).toMatch(/✓ Connection files +It answers/);
  service.writeConfig({
    models: {
      good: { provider: 'anthropic', model: 'm', apiKey: '${{ secrets.TRACKER }}' },
      keyless: { provider: 'openai', model: 'm' },
      unset: { provider: 'openai', model: 'm', apiKey: '${{ secrets.ABSENT }}' },
      coder: { provider: 'acp', command: 'no-such-agent' },
    },
    connections: { dead: { command: 'sh', args: ['-c', 'echo $KEY >&2'], env: { KEY: '${{ secrets.TRACKER }}' } } },
  });
  const { code, stdout } = await cli('doctor', '--json');
  expect(code).toBe(1);
  const faults = JSON.parse(stdout).checks.flatMap(({ name, ok }) => (ok ? [] : name));
  expect(faults).toEqual(['Model keyless', 'Model unset', 'Model coder', 'Connection dead']);
  expect(stdout).not.toContain(secret);
});
