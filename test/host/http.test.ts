import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { describe, expect, onTestFinished, test } from 'vitest';
import { start } from '../support/processes.js';
import { useService } from '../support/service.js';
import { saveCommands } from './fixtures.js';

const service = useService({
  env: { HOLDFAST_PUBLIC_URL: 'https://holdfast.example/', HOLDFAST_ALLOWED_HOSTS: 'gateway' },
});
const ping = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });
const bearer = () => ({ authorization: `Bearer ${service.tokens.local}` });

/** Not `fetch`, which will not send a Host of the caller's choice. */
async function send(method, path, headers = {}, body = method === 'POST' ? ping : undefined) {
  const types = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const sent = request(service.url + path, { method, agent: false, headers: { ...types, ...headers } });
  const [response] = await once(sent.end(body), 'response');
  return { status: response.statusCode, body: await text(response) };
}

describe.each([
  ['POST', '/mcp'],
  ['POST', '/api/pm_workflow'],
  ['POST', '/api/service_status'],
  ['GET', '/metrics'],
])('%s %s', (method, path) => {
  const statusWith = async (headers) => (await send(method, path, headers)).status;

  test('needs a token', async () => {
    expect(await statusWith({})).toBe(401);
    expect(await statusWith({ authorization: `Bearer ${service.tokens.local}x` })).toBe(401);
    expect(await statusWith({ authorization: service.tokens.local })).toBe(401);
    expect(await statusWith(bearer())).toBe(200);
  });

  test.each([
    [{ host: 'localhost:9000' }, 200],
    [{ host: 'gateway:7400' }, 200],
    [{ host: 'holdfast.example', origin: 'https://holdfast.example' }, 200],
    [{ host: 'other.example' }, 403],
    [{ host: 'localhost.other.example' }, 403],
    [{ origin: 'https://other.example' }, 403],
    [{ origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
  ])('with %j answers %i', async (headers, status) => {
    expect(await statusWith({ ...bearer(), ...headers })).toBe(status);
  });
});

test.each(['/healthz', '/readyz'])('%s needs no token and no known host', async (path) => {
  expect((await send('GET', path, { host: 'probe.example' })).status).toBe(200);
});

test('a callback arrives through any host, with no bearer token', async () => {
  const waitsFor = { kind: 'workflow_input', expected: ['done'] };
  const steps = [{ key: 'wait', name: 'Wait', kind: 'await_condition', waitsFor }];
  const workflow = { key: 'host.callback', name: 'Callback', version: '1.0.0', steps };
  await service.pm('save_definition', { definitionJson: { schemaVersion: 1, workflow } });
  const { runUlid } = (await service.pm('start', { workflowKey: workflow.key, waitSeconds: 50 })).run;
  const { waits } = await service.pm('get_run', { runUlid, includeWaits: true });
  const { origin, pathname } = new URL(waits[0].callbackUrl);
  expect(origin).toBe('https://holdfast.example');
  expect((await send('POST', pathname, { host: 'tunnel.example' }, '{}')).status).toBe(200);
  expect((await service.pm('get_run', { runUlid, waitSeconds: 50 })).run.status).toBe('completed');
});

test('bad requests get an error that names the cause', async () => {
  const refusal = async (...args) => {
    const { status, body } = await send(...args);
    return [status, JSON.parse(body).error.code];
  };
  expect(await refusal('POST', '/mcp', bearer(), '{"jsonrpc":')).toEqual([400, 'invalid_json']);
  expect(await refusal('POST', '/api/nothing', bearer())).toEqual([404, 'not_found']);
  expect(await refusal('GET', '/mcp', bearer())).toEqual([405, 'method_not_allowed']);
  expect(await refusal('POST', '/mcp', { ...bearer(), 'content-length': 20_000_000 })).toEqual([413, 'too_large']);
  await expect(service.call('nothing')).rejects.toThrow('pm_workflow');
});

test.each(['http', 'stdio'])('a 64-bit id keeps its digits over %s', async (transport) => {
  const definitionYaml = 'params: { data: { type: object } }\nsteps: [{ set: "${{ params.data }}" }]';
  const args = {
    action: 'test_definition',
    definitionYaml: `name: wide\n${definitionYaml}`,
    inputs: { data: { id: 'ID' } },
    waitSeconds: 50,
  };
  const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'pm_workflow', arguments: args } };
  const input = JSON.stringify(call).replace('"ID"', '12345678901234567890');
  const reply =
    transport === 'http'
      ? (await send('POST', '/mcp', bearer(), input)).body
      : (await service.cli(['mcp'], { input })).stdout;
  expect(JSON.parse(reply).result.structuredContent.run.outputJson).toEqual({ id: '12345678901234567890' });
});

test.each([
  [{ set: 1 }, 'completed', 'completed'],
  [{ fail: 'No.' }, 'failed', 'failed'],
  [{ halt: 'Look.' }, 'blocked', 'halted'],
  [{ wait: {} }, 'waiting', 'waiting'],
  ['false', 'blocked', 'failed'],
])('a run of %j is %s to pm_workflow and %s to gc_workflow', async (step, pmStatus, gcStatus) => {
  const workflowKey = `host.${pmStatus}.${gcStatus}`;
  if (typeof step === 'string') await saveCommands(service, workflowKey, step);
  else await service.pm('save_definition', { definitionJson: { name: workflowKey, steps: [step] } });
  const { run } = await service.pm('start', { workflowKey, waitSeconds: 50 });
  const { executions } = await service.gc('list_executions', { workflow: workflowKey });
  expect([run.status, executions[0].status]).toEqual([pmStatus, gcStatus]);
});

test('the token of the bridge cannot stop the service', async () => {
  expect((await service.api('service_stop', {}, service.tokens.local)).error.code).toBe('forbidden');
});

test('a large result is replaced over MCP, and whole over /api', async () => {
  const large = await saveCommands(service, 'host.large', 'yes | head -c 200000');
  const reply = await service.pm('start', { ...large, waitSeconds: 50 });
  expect(reply.run.status).toBe('completed');
  expect(JSON.stringify(reply).length).toBeLessThan(64 * 1024);
  expect(JSON.stringify(reply.run.outputJson)).toContain('"truncated":true');
  const whole = await service.api('pm_workflow', { action: 'get_run', runUlid: reply.run.runUlid });
  expect(whole.run.outputJson.text).toHaveLength(200_000);
});

describe.each(['legacy', 'auto'])('a version 2 client that negotiates as %s', (mode) => {
  test.each(['stdio', 'http'])('works over %s', async (transport) => {
    const client = new Client({ name: 'second', version: '2.0.0' }, { versionNegotiation: { mode } });
    onTestFinished(() => client.close());
    await client.connect(
      transport === 'stdio'
        ? new StdioClientTransport(service.bridgeCommand())
        : new StreamableHTTPClientTransport(new URL(`${service.url}/mcp`), { requestInit: { headers: bearer() } }),
    );
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain('pm_workflow');
    const result = await client.callTool({ name: 'pm_workflow', arguments: { action: 'help' } });
    expect(result.structuredContent.ok).toBe(true);
  });
});

test.each(['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection', 'server-sse-multiple-streams'])(
  'passes the conformance scenario %s',
  async (scenario) => {
    // The suite cannot send a token, so a proxy adds one and passes everything else on, Host included.
    const proxy = createServer((incoming, outgoing) => {
      const options = { method: incoming.method, headers: { ...incoming.headers, ...bearer() } };
      incoming.pipe(
        request(service.url + incoming.url, options, (reply) =>
          reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    }).listen(0, '127.0.0.1');
    onTestFinished(() => proxy.close().closeAllConnections());
    await once(proxy, 'listening');
    const args = ['server', '--url', `http://127.0.0.1:${proxy.address().port}/mcp`, '--scenario', scenario];
    const { code, stdout } = await start('node_modules/.bin/conformance', args).done;
    expect(stdout).toMatch(/Passed: \d+\/\d+, 0 failed/);
    expect(code).toBe(0);
  },
);
