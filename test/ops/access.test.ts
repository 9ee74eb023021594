import { beforeAll, describe, expect, test } from 'vitest';
import type { Json } from '../support/mcp-client.js';
import { type Connection, useService } from '../support/service.js';
import { installPipeline } from './fixtures.js';

const levels = ['view', 'use', 'full', 'operator'] as const;
type Level = (typeof levels)[number];

/** The least access for each action. A new action fails the test until it is entered here. */
const policy: Record<string, Partial<Record<Level, string>>> = {
  pm_workflow: {
    view: 'help list get validate delete_definition get_run list_runs events',
    use: 'start rerun input advance retry_step cancel',
    full: 'save_definition test_definition delete_run',
    operator: 'restore_definition override_wait',
  },
  gc_workflow: {
    view: 'list list_workflows list_executions report show get_execution detail context wait watch',
    use: 'run resume cancel dismiss',
    full: 'delete prune repair_stale schedule_add schedule_list schedule_pause schedule_resume schedule_remove',
  },
  crewhelm_change_work: {
    use: 'start_workflow cancel_workflow run cancel_run',
    full: 'delete_workflow delete_conversation',
  },
  crewhelm_inspect_work: { view: 'list_workflows inspect_workflow list_runs inspect_run list_conversations' },
  crewhelm_change_agents: { full: 'create replace disable' },
  crewhelm_inspect_agents: { view: 'list inspect' },
  crewhelm_change_context: { full: 'create_brief revise_brief delete_brief' },
  crewhelm_inspect_context: { view: 'list_briefs inspect_brief inspect_brief_revision read_brief' },
  admin: {
    view: 'progress show logs events open_waits retry_offer catalog list_sessions console_link',
    use: 'run retry',
    full: 'import_definition import_tool import_agent delete_session doctor delete run_schedule',
    operator: 'decide audit create_token list_tokens revoke_token',
  },
};

const service = useService();
const tokens = {} as Record<Level, string>;
const clients = {} as Record<Level, Connection>;

beforeAll(async () => {
  for (const access of levels) {
    tokens[access] = (await service.api('admin', { action: 'create_token', name: `${access}-token`, access })).token;
    clients[access] = await service.connect({ token: tokens[access] });
  }
});

const from = (least: Level) => levels.slice(levels.indexOf(least));
const isDenied = (reply: Json) => ['forbidden', 'insufficient_scope'].includes(reply.error?.code);
const callOf = (tool: string, name: string, args = {}) =>
  tool.startsWith('crewhelm') ? { request: 'execute', name, input: args } : { action: name, ...args };

async function levelsThatMay(attempt: (level: Level) => Promise<boolean>): Promise<Level[]> {
  const allowed = await Promise.all(levels.map(attempt));
  return levels.filter((_, index) => allowed[index]);
}

function send(method: string, path: string, token?: string, body?: object) {
  const types = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const headers = { ...types, ...(token && { authorization: `Bearer ${token}` }) };
  return fetch(service.url + path, { method, headers, body: body && JSON.stringify(body) });
}

const actionsOf = (tool: string) =>
  levels.flatMap((least) => (policy[tool][least]?.split(' ') ?? []).map((name) => ({ name, least })));

test('the policy names every action of every tool', async () => {
  const { tools } = await clients.operator.client.listTools();
  const offered = tools.map(({ name, inputSchema: { properties } }: Json) => [
    name,
    (properties.action ?? properties.name).enum.sort(),
  ]);
  const [, adminActions] = /Its actions: (.*)\./.exec((await service.api('admin')).error.message) ?? [];
  const named = Object.keys(policy).map((tool) => [
    tool,
    actionsOf(tool)
      .map(({ name }) => name)
      .sort(),
  ]);
  expect(Object.fromEntries([...offered, ['admin', adminActions.split(', ').sort()]])).toEqual(
    Object.fromEntries(named),
  );
});

// Access is checked before the arguments, so a call without any shows whether it is let in.
test.for(Object.keys(policy))('each action of %s lets in its level and those above', async (tool) => {
  for (const { name, least } of actionsOf(tool)) {
    const call = callOf(tool, name);
    const overApi = await levelsThatMay(async (level) => !isDenied(await service.api(tool, call, tokens[level])));
    expect(overApi, name).toEqual(from(least));
    expect((await send('POST', `/api/${tool}`, undefined, call)).status, name).toBe(401);
    if (tool === 'admin') continue;
    const overMcp = await levelsThatMay(async (level) => !isDenied(await clients[level].call(tool, call)));
    expect(overMcp, name).toEqual(from(least));
    const message = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: tool, arguments: call } };
    expect((await send('POST', '/mcp', undefined, message)).status, name).toBe(401);
  }
});

test.for([
  [
    'pm_workflow',
    { action: 'delete_definition', workflowKey: 'a.b', version: '1', expectedContentHash: 'x', reason: 'Old.' },
    'operator',
  ],
  ['admin', { action: 'run', name: 'inline', text: 'steps: [{set: 1}]' }, 'full'],
  ['service_status', {}, 'view'],
  ['service_stop', { drainMs: -1 }, 'operator'],
] as const)('%s with %j needs %s', async ([tool, args, least]) => {
  const allowed = await levelsThatMay(async (level) => !isDenied(await service.api(tool, args, tokens[level])));
  expect(allowed).toEqual(from(least));
  expect((await send('POST', `/api/${tool}`, undefined, args)).status).toBe(401);
});

test('no named token runs or schedules a file by its path', async () => {
  const workflow = installPipeline(service, 'by-path', { steps: [{ set: 1 }] });
  for (const args of [{ action: 'run' }, { action: 'schedule_add', schedule: 'by-path', every: '1h' }]) {
    const reply = (level: Level) => service.api('gc_workflow', { ...args, workflow }, tokens[level]);
    expect(await levelsThatMay(async (level) => !isDenied(await reply(level)))).toEqual([]);
  }
});

test('the admin tool is not served over MCP', async () => {
  const result = await clients.operator.client
    .callTool({ name: 'admin', arguments: { action: 'list_tokens' } })
    .catch((error) => error.message);
  expect(JSON.stringify(result)).not.toContain('view-token');
});

test.for([
  ['GET', '/healthz', 200, 200],
  ['GET', '/readyz', 200, 200],
  ['GET', '/metrics', 401, 200],
  ['GET', '/mcp', 401, 405],
  ['DELETE', '/mcp', 401, 405],
  ['POST', '/callbacks/not-issued', 404, 404],
] as const)('%s %s answers %i with no token, and %i with any', async ([method, path, without, withAny]) => {
  const statuses = [undefined, ...Object.values(tokens)].map(async (token) => (await send(method, path, token)).status);
  expect(await Promise.all(statuses)).toEqual([without, withAny, withAny, withAny, withAny]);
});

test('a revoked token is refused at once', async () => {
  const { token } = await service.api('admin', { action: 'create_token', name: 'leaver', access: 'view' });
  expect((await send('GET', '/metrics', token)).status).toBe(200);
  await service.api('admin', { action: 'revoke_token', name: 'leaver' });
  expect((await send('GET', '/metrics', token)).status).toBe(401);
});

test('no read shows a callback token to view', async () => {
  const steps = [{ shell: 'echo ${{ callbacks.reply.url }}' }, { id: 'reply', wait: {} }];
  installPipeline(service, 'waiting', { steps });
  const { execution_id: id } = await service.gc('run', { workflow: 'waiting' });
  const reads: [string, object][] = [
    ['pm_workflow', { action: 'get_run', runUlid: id, includeWaits: true, includeSteps: true }],
    ['pm_workflow', { action: 'events', runUlid: id }],
    ['pm_workflow', { action: 'list_runs' }],
    ['gc_workflow', { action: 'list_executions', return: 'full' }],
    ...['show', 'detail', 'context', 'wait', 'watch'].map((action): [string, object] => [
      'gc_workflow',
      { action, id, timeout: 1, return: 'full' },
    ]),
    ...['progress', 'show', 'logs', 'events', 'open_waits'].map((action): [string, object] => [
      'admin',
      { action, runUlid: id },
    ]),
  ];
  const seenBy = (level: Level) => Promise.all(reads.map(([tool, args]) => service.api(tool, args, tokens[level])));
  const [{ waits }] = await seenBy('use');
  const seen = await seenBy('view');
  expect(seen.filter(({ ok }) => !ok)).toEqual([]);
  expect(waits[0].callbackToken.length).toBeGreaterThan(20);
  expect(JSON.stringify(seen)).not.toContain(waits[0].callbackToken);
});

describe('tools/list', () => {
  test('is under 16 KiB as a whole, with each description under 2 KB', async () => {
    const reply = await send('POST', '/mcp', tokens.operator, { jsonrpc: '2.0', id: 1, method: 'tools/list' });
    const body = await reply.text();
    expect(body).toContain('schedule_add');
    expect(Buffer.byteLength(body)).toBeLessThan(16 * 1024);
    const { tools } = await clients.view.client.listTools();
    for (const { name, description = '' } of tools) expect(Buffer.byteLength(description), name).toBeLessThan(2000);
  });

  test('has flat schemas, in which every argument has one plain type', async () => {
    const { tools } = await clients.view.client.listTools();
    for (const { name, inputSchema } of tools) {
      expect(JSON.stringify(inputSchema), name).not.toMatch(/"(oneOf|anyOf|allOf|\$ref)"|\{\}/);
      for (const [argument, schema] of Object.entries<Json>(inputSchema.properties ?? {})) {
        expect(schema.type, `${name} ${argument}`).toMatch(/^(string|integer|number|boolean|object|array)$/);
      }
    }
  });
});
