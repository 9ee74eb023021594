import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, test } from 'vitest';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { emptyHome, held, saveCommands } from './fixtures.js';

const line = (id, method, params) => JSON.stringify({ jsonrpc: '2.0', id, method, params });

async function exchange(service, lines) {
  const { stdout } = await service.cli(['mcp'], { input: lines.join('\r\n') });
  return stdout
    .trim()
    .split('\n')
    .map((reply) => JSON.parse(reply));
}

describe('with no service', () => {
  test('the handshake is answered in every protocol version, and starts nothing', async () => {
    const service = await emptyHome();
    const asked = [...SUPPORTED_PROTOCOL_VERSIONS, '2999-01-01'];
    const replies = await exchange(
      service,
      asked.map((protocolVersion, id) => line(id, 'initialize', { protocolVersion })),
    );
    const agreed = replies.map(({ result }) => result.protocolVersion);
    expect(agreed).toEqual([...SUPPORTED_PROTOCOL_VERSIONS, SUPPORTED_PROTOCOL_VERSIONS[0]]);
    expect(existsSync(join(service.home, 'service.lock'))).toBe(false);
  });

  test('a bad line gets an error, and the next one is still answered', async () => {
    const replies = await exchange(await emptyHome(), ['{oops', '', '7', line(1, 'prompts/list'), line(2, 'ping')]);
    expect(replies.map(({ error }) => error?.code)).toEqual([-32700, -32600, -32601, undefined]);
  });

  test('the reason why the service cannot start reaches the caller, and a fix needs no new bridge', async () => {
    const service = await emptyHome({ config: 'inheritEnv: []\nmodles: {}\n' });
    const bridge = await service.connect({ transport: 'stdio' });
    expect((await bridge.pm('help')).error.message).toMatch(/config\.yaml:2:1: .*Did you mean "models"/);
    service.writeConfig('');
    expect((await bridge.pm('help')).ok).toBe(true);
  });
});

describe('with a service', () => {
  const service = useService();
  const file = (name) => join(service.work, name);

  test("a run works in the bridge's directory, and a remote caller's in the home", async () => {
    const cwd = join(service.home, 'é 100%');
    mkdirSync(cwd);
    const args = { ...(await saveCommands(service, 'bridge.where', 'pwd -P')), waitSeconds: 50 };
    const directory = async (options) => {
      const bridge = await service.connect({ transport: 'stdio', cwd, ...options });
      return (await bridge.pm('start', args)).run.outputJson.text.trim();
    };
    expect(await directory({})).toBe(cwd);
    const env = { HOLDFAST_HOME: file('unused'), HOLDFAST_URL: service.url, HOLDFAST_TOKEN: service.tokens.local };
    expect(await directory({ env })).toBe(service.work);
    expect(existsSync(file('unused'))).toBe(false);
  });

  test('a wrong token is reported as such', async () => {
    const bridge = await service.connect({ transport: 'stdio', env: { HOLDFAST_TOKEN: 'wrong' } });
    expect((await bridge.pm('help')).error.code).toBe('unauthorized');
  });

  test.each(['stdio', 'http'])(
    'over %s, progress arrives and a cancelled call leaves the run going',
    async (transport) => {
      const caller = await service.connect({ transport });
      const args = await saveCommands(service, `bridge.${transport}`, held(transport));
      const request = { ...args, clientRequestId: transport, waitSeconds: 50 };
      const cancel = new AbortController();
      const onprogress = ({ message }) => cancel.abort(`progress: ${message}`);
      await expect(caller.pm('start', request, { onprogress, signal: cancel.signal })).rejects.toThrow('progress: ');
      writeFileSync(file(`${transport}.release`), '');
      expect(await caller.pm('start', request)).toMatchObject({ created: false, run: { status: 'completed' } });
    },
  );

  test.each(['stdio', 'http'])('over %s, progress sent just before the reply is not lost', async (transport) => {
    const caller = await service.connect({ transport });
    const errors = [];
    caller.client.onerror = (error) => errors.push(error.message);
    const args = await saveCommands(service, `bridge.burst.${transport}`, 'true');
    const { run } = await caller.pm('start', { ...args, waitSeconds: 50 });
    for (let round = 0; round < 20; round++) {
      const heard = [];
      const onprogress = ({ message }) => heard.push(message.split(' ')[0]);
      const { events } = await caller.gc('watch', { id: run.runUlid }, { onprogress });
      expect(heard).toEqual(events.map(({ event }) => event));
      expect(heard.at(-1)).toBe('final');
    }
    expect(errors).toEqual([]);
  });

  test('a host that answers no ping still gets its reply', async () => {
    const { run } = await service.pm('start', {
      ...(await saveCommands(service, 'bridge.deaf', 'true')),
      waitSeconds: 50,
    });
    const call = {
      name: 'gc_workflow',
      arguments: { action: 'watch', id: run.runUlid },
      _meta: { progressToken: 'p' },
    };
    const messages = await exchange(service, [line(1, 'tools/call', call)]);
    expect(messages.slice(-3)).toMatchObject([
      { method: 'notifications/progress' },
      { method: 'ping' },
      { id: 1, result: { structuredContent: { ok: true } } },
    ]);
  });

  test('a call that a crash cuts off is reported and not repeated; the next call restarts the service', async () => {
    const bridge = await service.connect({ transport: 'stdio' });
    const args = await saveCommands(bridge, 'bridge.crash', held('crash'));
    const cutOff = bridge.pm('start', { ...args, waitSeconds: 50 });
    await until(() => existsSync(file('crash.started')));
    await service.kill9();
    expect((await cutOff).error.code).toBe('connection_lost');
    expect((await bridge.pm('list_runs', args)).runs).toHaveLength(1);
    expect(readFileSync(file('crash.started'), 'utf8')).toBe('x\n');
  });
});
