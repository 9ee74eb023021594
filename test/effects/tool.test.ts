import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Connections } from '../../dist/activities/connections/connections.js';
import { toolEffect } from '../../dist/activities/effects/tool.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { mockMcpStdio, startMockMcpHttp } from '../support/mock-mcp.js';
import { failure, isGroupAlive, lineOf, until, workbench } from './workbench.js';

const bench = workbench();
const { fillSecrets } = bench.context();
const connections = new Connections(bench.settings, bench.supervisor);
const effect = toolEffect(connections, { own: { repeatSafe: true, run: async (inputs) => inputs } });
const call = (id, inputs = {}, args = {}, context = {}) => bench.run(effect, { id, inputs, ...args }, context);
afterAll(() => connections.close());

describe.each(['stdio', 'http'])('over %s', (name) => {
  let http: Awaited<ReturnType<typeof startMockMcpHttp>> | undefined;
  beforeAll(async () => {
    bench.secrets.TOKEN = 'first-token';
    const token = '${{ secrets.TOKEN }}';
    if (name === 'http') http = await startMockMcpHttp();
    bench.config.connections = {
      [name]: http ? { url: http.url, headers: { Authorization: token } } : mockMcpStdio({ TOKEN: token }),
    };
    return () => http?.close();
  });

  test('sends the action, the inputs and only the defaults that the schema requires', async () => {
    const args = { action: 'get', defaults: { taskKey: 'T-1', actor: 'pm' } };
    expect((await call('scoped', { a: 1 }, args)).value).toEqual({ action: 'get', a: 1, taskKey: 'T-1' });
    expect((await call(`${name}.scoped`, { taskKey: 'mine' }, args)).value.taskKey).toBe('mine');
    expect((await call('identify')).value.meta).toEqual({ 'holdfast/idempotencyKey': 'key-1' });
  });

  test('reads text as JSON where it is, and fails on errors', async () => {
    expect((await call('say', { text: '[1]' })).value).toEqual([1]);
    expect((await call('say', { text: 'é\u2028', times: 600_000 })).value === 'é\u2028'.repeat(600_000)).toBe(true);
    expect(await call('fail', { text: 'no stock' })).toMatchObject(failure('tool_failed', /no stock/));
    expect(await call('reject', { text: 'bad first-token' })).toMatchObject(failure('tool_failed', /bad \[redacted\]/));
    expect(await call('absent')).toMatchObject(failure('tool_not_found', /no tool "absent"/));
    expect(await call(`${name}.identfy`)).toMatchObject(failure('tool_not_found', /has: identify, .*\.$/));
    expect(await call('say', { text: 'x', times: 34e6 })).toMatchObject(failure('output_too_large', /32 MiB/));
  });

  test('lists every page, and notices a new tool', async () => {
    const before = await connections.listTools(name, fillSecrets);
    expect(before).toHaveLength(9);
    await call('grow', { name: 'fresh' });
    await until(async () => (await connections.listTools(name, fillSecrets)).at(-1).name === 'fresh');
  });

  test('is repeat-safe by the annotations', async () => {
    const ids = ['echo', 'say', 'work', 'absent', 'own'];
    const answers = await Promise.all(ids.map((id) => effect.isRepeatSafe({ id }, bench.context())));
    expect(answers).toEqual([true, true, false, false, true]);
  });

  test('passes a cancellation on', async () => {
    const file = join(bench.home, `${name}-cancel`);
    const stop = new AbortController();
    const calling = call('work', { file, ms: 60_000 }, {}, { signal: stop.signal });
    await lineOf(file);
    stop.abort();
    expect((await calling).status).toBe('failed');
    await until(() => readFileSync(file, 'utf8') === 'started\ncancelled\n');
  });

  test('fills secrets on each call, and a changed one reconnects without cutting a call short', async () => {
    const { pid } = (await call('identify')).value;
    const spy = vi.fn(fillSecrets);
    expect((await call('identify', {}, {}, { fillSecrets: spy })).value).toMatchObject({ pid, token: 'first-token' });
    expect(spy).toHaveBeenCalledWith('${{ secrets.TOKEN }}');
    const file = join(bench.home, `${name}-change`);
    const calling = call('work', { file, ms: 300 });
    await lineOf(file);
    bench.secrets.TOKEN = 'second-token';
    expect((await call('identify')).value.token).toBe('second-token');
    expect((await calling).value).toBe('finished');
    if (!http) await until(() => !isGroupAlive(pid));
  });

  test('a server that dies in a call interrupts it, and the next call reconnects', async () => {
    expect(await call('die')).toMatchObject(failure('interrupted', http ? /broke off/ : /code 3: out of memory/));
    if (http) {
      await http.close();
      expect(await call('echo')).toMatchObject(failure('connection_failed', /refused/));
      http = await startMockMcpHttp({ port: http.port });
    }
    expect((await call('echo', { a: 1 })).value).toEqual({ a: 1 });
  });
});

test('a server that dies in a resumable stream interrupts the call', async () => {
  const http = await startMockMcpHttp({ env: { MOCK_RESUMABLE: '1' } });
  onTestFinished(() => http.close());
  bench.config.connections = { resumable: { url: http.url, headers: {} } };
  expect(await call('die')).toMatchObject(failure('interrupted', /broke off/));
});

test('broken and silent connections hide no other tools, and say why when asked for', async () => {
  const http = await startMockHttp({
    '/denied': (_, response) => response.writeHead(401).end('who?'),
    '/silent': () => {},
  });
  onTestFinished(() => http.close());
  bench.secrets.TOKEN = 'third-token';
  bench.config.connections = {
    missing: { command: './no-such-server', args: [], env: {} },
    crashing: { command: '/bin/sh', args: ['-c', 'echo bad $T >&2; exit 2'], env: { T: '${{ secrets.TOKEN }}' } },
    denied: { url: `${http.url}/denied`, headers: {} },
    silent: { url: `${http.url}/silent`, headers: {} },
    good: mockMcpStdio(),
  };
  expect((await call('echo')).status).toBe('succeeded');
  expect(await call('missing.echo')).toMatchObject(failure('connection_failed', /no-such-server: it was not found/));
  expect(await call('crashing.echo')).toMatchObject(failure('connection_failed', /code 2: bad \[redacted\]/));
  expect(await call('denied.echo')).toMatchObject(failure('connection_failed', /401.*who\?/));
});

test('a bare name that two connections have stays ambiguous when one goes down', async () => {
  bench.config.connections = { good: mockMcpStdio(), twin: mockMcpStdio() };
  const ambiguous = failure('ambiguous_tool', /"good.echo" or "twin.echo"/);
  for (const id of ['good.echo', 'twin.echo']) expect((await call(id)).status).toBe('succeeded');
  expect(await call('echo')).toMatchObject(ambiguous);
  bench.config.connections.twin.command = './no-such-server';
  expect(await call('echo')).toMatchObject(ambiguous);
});

test('reads what servers that are not built on the SDK send, and takes a gateway timeout for an unknown outcome', async () => {
  const tools = [
    { name: 'reply', description: null, inputSchema: { type: 'object', properties: { any: true } }, annotations: null },
    { name: 'other', inputSchema: {}, outputSchema: { type: 'array' } },
  ];
  const serverInfo = { name: 'plain', version: '1' };
  const http = await startMockHttp({
    '/mcp'({ body }, response) {
      const { id, method, params } = JSON.parse(body || '{}');
      if (id === undefined) return response.writeHead(body ? 202 : 405).end();
      if (params?.arguments?.status) return response.writeHead(params.arguments.status).end();
      const results = {
        initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo },
        'tools/list': { tools, nextCursor: null },
        'tools/call': params?.arguments,
      };
      sendJson(response, { jsonrpc: '2.0', id, result: results[method] });
    },
  });
  onTestFinished(() => http.close());
  bench.config.connections = { plain: { url: `${http.url}/mcp`, headers: {} } };
  const said = { type: 'text', text: 'Downloaded.' };
  const file = { type: 'resource', resource: { uri: 'repo://a.md', text: '# A' } };
  expect((await call('reply', { content: [said, file], structuredContent: null })).value).toBe('Downloaded.\n# A');
  expect((await call('reply', { content: [said], structuredContent: [1, 2], isError: null })).value).toEqual([1, 2]);
  const withId = [{ type: 'text', text: '{"id":1234567890123456789}' }];
  const rounded = JSON.parse(withId[0].text);
  expect((await call('reply', { content: withId, structuredContent: rounded })).value).toEqual({
    id: '1234567890123456789',
  });
  expect(await call('reply', { content: 'Done.' })).toMatchObject(failure('invalid_output', /not valid MCP/));
  expect(await call('reply', { status: 504 })).toMatchObject(failure('interrupted', /504/));
  expect(await call('reply', { status: 429 })).toMatchObject(failure('connection_failed', /429/));
});

test('a 64-bit id in a structured result keeps its digits over stdio', async () => {
  const server = `const results = {
    initialize: '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"ids","version":"1"}}',
    'tools/list': '{"tools":[{"name":"find","inputSchema":{}}]}',
    'tools/call': '{"structuredContent":{"id":1234567890123456789}}',
  };
  readline.createInterface(process.stdin).on('line', (line) => {
    const { id, method } = JSON.parse(line);
    if (id !== undefined) console.log('{"jsonrpc":"2.0","id":' + id + ',"result":' + results[method] + '}');
  });`;
  bench.config.connections = { ids: { command: process.execPath, args: ['-e', server], env: {} } };
  expect((await call('find')).value).toEqual({ id: '1234567890123456789' });
});

test('a built-in gets its action among the inputs', async () => {
  bench.config.connections = {};
  expect((await call('own', { a: 1 }, { action: 'list' })).value).toEqual({ action: 'list', a: 1 });
  expect(await call('constructor')).toMatchObject(failure('tool_not_found', /added under `connections`/));
});

test('works with the real filesystem server', async () => {
  const script = resolve('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');
  bench.config.connections = { files: { command: process.execPath, args: [script, bench.home], env: {} } };
  const path = join(bench.home, 'note.txt');
  expect((await call('files.write_file', { path, content: 'héllo' })).status).toBe('succeeded');
  expect((await call('read_text_file', { path })).value).toEqual({ content: 'héllo' });
  expect(await call('read_text_file', { path: `${path}.absent` })).toMatchObject(failure('tool_failed', /ENOENT/));
  expect(await effect.isRepeatSafe({ id: 'read_text_file' }, bench.context())).toBe(true);
  expect(await effect.isRepeatSafe({ id: 'move_file' }, bench.context())).toBe(false);
});
