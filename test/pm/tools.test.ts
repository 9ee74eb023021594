import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { command, gives, graph, graphRuns, http, post, refusal, takes, tool, unique, wait } from '../support/graph.js';
import { tablesMentioning } from '../support/graph-store.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { httpError, useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';

const secret = `zq7"Xk/9 'p\\w+&é=Lm4`;
const require = createRequire(import.meta.url);
const filesystemServer = require.resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
const model = useMockModel();
const service = useService(() => ({
  secrets: { KEY: secret },
  config: {
    models: model.models,
    connections: { mock: mockMcpStdio(), files: { command: process.execPath, args: [filesystemServer, service.work] } },
  },
}));
const { pm, run, read, settled, stepsOf, attemptsOf, openWait, eventsOf, retry } = graphRuns(service);

let site: Awaited<ReturnType<typeof startMockHttp>>;
beforeAll(async () => {
  site = await startMockHttp();
});
afterAll(() => site.close());

/** `step` has the key `slow`, and never ends by itself. */
async function expectTimeouts(step) {
  const policy = {
    timeoutSeconds: 0.5,
    autoRetry: { maxAttempts: 2, initialSeconds: 0.01 },
    onFailure: { action: 'fail' },
  };
  const ended = await run(graph([{ ...step, ...policy }]));
  expect(ended).toMatchObject({ status: 'failed', errorJson: { category: 'timeout' } });
  expect(await attemptsOf(ended)).toEqual(['slow 1 failed', 'slow 2 failed']);
}

describe.concurrent('http', () => {
  test('sends values as data, and gives the parsed response', async () => {
    const request = {
      method: 'POST',
      url: '${workflow.inputs.base}/items/${workflow.inputs.id}',
      query: { q: 'a&b' },
      headers: { 'X-Id': 7 },
      json: { id: '${workflow.inputs.id}' },
    };
    const ended = await run(graph([http('send', request)], takes({ base: 'string', id: 'string' })), {
      inputs: { base: site.url, id: '../a b?c' },
    });
    expect((await stepsOf(ended)).send.outputJson).toMatchObject({
      status: 200,
      headers: { 'content-type': 'application/json' },
      body: {
        method: 'POST',
        path: '/items/..%2Fa%20b%3Fc?q=a%26b',
        headers: { 'x-id': '7' },
        body: '{"id":"../a b?c"}',
      },
    });
  });

  test('fails from status 400, and waits as Retry-After says before it retries', async () => {
    const answers = [[429, { 'retry-after': '1' }], [503], [200]];
    site.routes['/busy'] = (_, response) => sendJson(response, {}, ...answers.shift());
    site.routes['/gone'] = (_, response) => sendJson(response, { why: 'moved away' }, 404);
    const autoRetry = { maxAttempts: 3, initialSeconds: 0.01 };
    const ended = await run(
      graph([http('busy', { url: `${site.url}/busy` }, { autoRetry }), http('gone', { url: `${site.url}/gone` })]),
    );
    expect(await attemptsOf(ended)).toEqual(['busy 1 failed', 'busy 2 failed', 'busy 3 completed', 'gone 1 blocked']);
    expect(ended.errorJson).toMatchObject({
      category: 'http_error',
      message: expect.stringMatching(/404.*moved away/s),
    });
    const [first, second] = (await read(ended, { includeSteps: true })).attempts;
    expect(second.startedAt - first.endedAt).toBeGreaterThanOrEqual(1000);
  });

  test('a request and an MCP call time out, and follow the policy', async () => {
    site.routes['/never'] = () => {};
    await expectTimeouts(http('slow', { url: `${site.url}/never` }));
    await expectTimeouts(tool('slow', 'mock.work', 'call', { file: join(service.work, 'slow'), ms: 60_000 }));
  });
});

describe.concurrent('tools', () => {
  test('a step calls the filesystem server from npm', async () => {
    const path = join(service.work, 'note.txt');
    const ended = await run(
      graph([
        tool('write', 'files.write_file', 'call', { path, content: 'Run ${runtime.runUlid}' }),
        tool('read', 'read_text_file', 'call', { path }, { outputs: { text: '$.normalized.content' } }),
        tool('missing', 'read_text_file', 'call', { path: `${path}.none` }),
      ]),
    );
    expect(readFileSync(path, 'utf8')).toBe(`Run ${ended.runUlid}`);
    expect((await stepsOf(ended)).read.outputJson).toEqual({ text: `Run ${ended.runUlid}` });
    expect(ended.errorJson).toMatchObject({
      category: 'tool_failed',
      stepKey: 'missing',
      message: expect.stringContaining('ENOENT'),
    });
  });

  test('an MCP tool gets its action and the scope that it requires; its text is parsed where it is JSON', async () => {
    const steps = [
      tool('scoped', 'scoped', 'get', { n: 1 }),
      tool('json', 'say', 'call', { text: '{"a":1}' }),
      tool('text', 'say', 'call', { text: 'plain' }, { outputs: { text: '$.raw' } }),
    ];
    const { scoped, json, text } = await stepsOf(await run(graph(steps), { taskKey: 'T-1', projectKey: 'P' }));
    expect([scoped, json, text].map(({ outputJson }) => outputJson)).toEqual([
      { action: 'get', n: 1, taskKey: 'T-1' },
      { a: 1 },
      { text: 'plain' },
    ]);
    expect(scoped.inputJson).toMatchObject({ action: 'get', n: 1 });
  });

  test('validation offers the tools that exist, and names a required input that a step does not give', async () => {
    const steps = [
      tool('misspelt', 'files.read_txt_file', 'call'),
      tool('wrong', 'files.read_text_file', 'call', { file: 'a' }),
      tool('right', 'files.read_text_file', 'call', { path: '${runtime.runUlid}' }),
      tool('injected', 'mock.scoped', 'get'),
      tool('stray', 'files.read_text_file', 'call', { path: 'a', haed: '${runtime.attempt}' }),
    ];
    expect((await pm('validate', { definitionJson: graph(steps) })).diagnostics).toMatchObject([
      { code: 'tool_missing', message: expect.stringContaining('"files" has: read_text_file, ') },
      { code: 'tool_input_missing', message: expect.stringContaining('"path"'), path: 'workflow.steps[1]' },
      { code: 'tool_input_unknown', message: expect.stringContaining('Did you mean "head"?') },
    ]);
  });

  test('an input that the tool spells otherwise refuses the start, and the CLI warns of one that it lacks', async () => {
    const path = join(service.work, 'dry.txt');
    writeFileSync(path, 'kept');
    const editing = (more) => {
      const step = { tool: 'files.edit_file', with: { path, edits: [{ oldText: 'kept', newText: 'gone' }], ...more } };
      writeFileSync(join(service.work, 'dry.yaml'), JSON.stringify({ steps: [step] }));
      return service.cli(['run', 'dry.yaml']);
    };
    expect(await editing({ dry_run: true })).toMatchObject({ code: 2, stderr: expect.stringContaining('as "dryRun"') });
    const { code, stderr } = await editing({ dryRun: true, backup: true });
    expect([code, stderr]).toEqual([0, expect.stringMatching(/dry\.yaml:1:\d+: warning: .*no input "backup"/)]);
    expect(readFileSync(path, 'utf8')).toBe('kept');
  });

  test('a user tool times out, and follows the retry and the policy of its step', async () => {
    const action = {
      id: 'go',
      path: ['go'],
      name: 'Go',
      description: '',
      inputSchema: { type: 'object' },
      outputSchema: true,
    };
    const manifest = {
      ...{ schemaVersion: '1', id: 'test.user.slow', revision: '1', name: 'Slow', description: '', files: [] },
      process: { executable: 'sleep', args: ['60'] },
      limits: { timeoutSeconds: 300, maxInputBytes: 4096, maxResultBytes: 4096, maxLogBytes: 4096 },
      actions: [{ ...action, execution: 'supported', sideEffects: 'read', retry: 'idempotent' }],
    };
    writeFileSync(join(service.work, 'slow.tool.json'), JSON.stringify(manifest).replace('"sleep"', '"sleep "'));
    expect((await service.cli(['import', 'slow.tool.json'])).stderr).toMatch(/"executable".*no space/);
    writeFileSync(join(service.work, 'slow.tool.json'), JSON.stringify(manifest));
    const { stdout } = await service.cli(['import', 'slow.tool.json']);
    await expectTimeouts({ key: 'slow', kind: 'tool', ...parse(stdout.slice(stdout.indexOf('\n'))) });
  });

  test('the built-ins make an id and read runs, and see no callback token', async () => {
    const other = await run(graph([wait('hold')]));
    const ended = await run(
      graph([
        tool('id', 'pm_generate_ulid', 'call', {}, { outputs: { ulid: '$.raw.ulid' } }),
        tool('self', 'pm_workflow', 'get_run'),
        tool('other', 'pm_workflow', 'get_run', { runUlid: other.runUlid, includeWaits: true }),
        tool('runs', 'pm_workflow', 'list_runs', { workflowKey: other.workflowKey }),
      ]),
    );
    const steps = await stepsOf(ended);
    expect(steps.id.outputJson.ulid).toMatch(/^[0-9A-Z]{26}$/);
    expect(steps.self.outputJson.run.runUlid).toBe(ended.runUlid);
    expect(steps.other.outputJson.waits[0]).not.toHaveProperty('callbackToken');
    expect(steps.runs.outputJson.runs).toMatchObject([{ runUlid: other.runUlid }]);
    expect(await pm('validate', { definitionJson: graph([tool('stop', 'pm_workflow', 'cancel')]) })).toMatchObject({
      valid: false,
    });
  });
});

describe.concurrent('session steps', () => {
  /** A step whose model gives these answers. */
  function asking(answers, fields = {}) {
    const prompt = unique('prompt');
    const step = { key: 'ask', kind: 'session', session: { action: 'launch_prompt', prompt }, ...fields };
    return { step, calls: model.script(prompt, ...answers) };
  }
  const message = '${steps.ask.outputs.input.payload.message}';

  test('recover from a 503, wait as a 429 says, and try a 401 once', async () => {
    const [busy, limited, denied] = [
      [httpError(503), 'Fine.'],
      [httpError(429, { retryAfter: 2 }), 'Fine.'],
      [httpError(401)],
    ].map((answers) => asking(answers));
    const ended = await Promise.all([busy, limited, denied].map(({ step }) => run(graph([step]))));
    expect(ended.map(({ status }) => status)).toEqual(['completed', 'completed', 'blocked']);
    expect([busy, limited, denied].map(({ calls }) => calls.length)).toEqual([2, 2, 1]);
    expect(limited.calls[1].at - limited.calls[0].at).toBeGreaterThanOrEqual(2000);
    expect(ended[2].errorJson.message).toContain('401');
  });

  test('of one task cannot be named as the source of an input to another', async () => {
    const launch = (taskKey) => ({
      key: taskKey,
      kind: 'session',
      session: { action: 'launch_task', taskKey, run: false },
    });
    const started = await run(graph([launch('own'), launch('other'), wait('reply')]), { taskKey: 'own' });
    const [steps, { runUlid, callbackToken }] = [await stepsOf(started), await openWait(started)];
    const from = (key) =>
      service.pm('input', { runUlid, callbackToken, sourceSessionUlid: steps[key].outputJson.session.sessionUlid });
    expect(await from('other')).toMatchObject(refusal('invalid_request', 'task "other"'));
    expect(await from('own')).toMatchObject({ input: { accepted: true } });
  });

  test('pass on unchanged a reply that looks like a reference', async () => {
    const text = '${workflow.inputs.x} ${{ secrets.KEY }} ${secrets.KEY}';
    const steps = [
      asking([text]).step,
      command('first', `printf %s ${message}`),
      command('second', 'cat', { inputs: { stdin: '${steps.first.outputs.stdout}' } }),
    ];
    const ended = await run(graph(steps, takes({ x: 'string' })), { inputs: { x: 'leaked' } });
    expect((await stepsOf(ended)).second.outputJson.stdout).toBe(text);
  });

  test.for([
    ['fenced JSON', '```json\n{"state":"done"}\n```', 'completed'],
    ['prose around JSON', 'Here it is: {"state":"done"} Enjoy.', 'gate_invalid'],
    ['cut-off JSON', '{"state":"done","notes":"It wa', 'gate_invalid'],
  ])('with a gate check %s, and never pass over it', async ([, answer, ending]) => {
    const source = { event: 'final_agent_message' };
    const gates = [
      {
        key: 'g',
        kind: 'session_output',
        source,
        extract: { format: 'json', path: '$.state' },
        outcomes: { done: 'ok' },
      },
    ];
    const ended = await run(graph([asking([answer], { gates, waitsFor: { expected: ['ok'] } }).step]));
    expect(ended.errorJson?.category ?? ended.status).toBe(ending);
  });

  test('a wait for a detached turn times out, and follows its policy', async () => {
    const waitsFor = {
      sourceSessionUlid: '${steps.ask.outputs.session.sessionUlid}',
      sourceTurnClientRequestId: '${steps.ask.outputs.input.turnClientRequestId}',
    };
    const joining = wait('join', { waitsFor, timeoutSeconds: 0.5, onFailure: { action: 'fail' } });
    const started = await run(graph([asking([() => new Promise(() => {})], { detached: true }).step, joining]));
    expect(started).toMatchObject({ status: 'failed', errorJson: { category: 'timeout', stepKey: 'join' } });
    await pm('cancel', { runUlid: started.runUlid });
  });

  test.for(['session', 'review'])('a %s step times out, and follows its retry and its policy', async (kind) => {
    const { prompt } = asking([() => new Promise(() => {})]).step.session;
    const action = kind === 'review' ? 'launch_reviewer' : 'launch_prompt';
    await expectTimeouts({ key: 'slow', kind, [kind]: { action, prompt } });
  });
});

describe('large values', () => {
  test('a 3 MB result feeds the next step', async () => {
    const steps = [
      command('make', 'head -c 3000000 /dev/zero | tr "\\0" x'),
      command('count', 'wc -c', { inputs: { stdin: '${steps.make.outputs.stdout}' } }),
    ];
    const ended = await run(graph(steps, gives({ bytes: ['string', '${steps.count.outputs.stdout}'] })));
    expect(Number(ended.outputJson.bytes)).toBe(3_000_000);
  });

  test('64 steps at once take 200 KB each', async () => {
    const inputs = { stdin: '${workflow.inputs.text}' };
    const steps = Array.from({ length: 64 }, (_, n) =>
      command(`s${n}`, '[ $(wc -c) -eq 200000 ]', { inputs, needs: [] }),
    );
    const ended = await run(graph(steps, { ...takes({ text: 'string' }), maxConcurrent: 64 }), {
      inputs: { text: 'x'.repeat(200_000) },
    });
    expect(ended.status).toBe('completed');
  });

  test.for([
    [command('fail', 'head -c 3000000 /dev/zero | tr "\\0" x >&2; exit 1'), 'command_failed'],
    [tool('fail', 'mock.fail', 'call', { text: '${workflow.inputs.text}' }), 'tool_failed'],
    [command('fail', 'head -c 9000000 /dev/zero | tr "\\0" x'), 'output_too_large'],
  ])('megabytes of error or excess output stop the run clearly (%#)', async ([step, category]) => {
    const ended = await run(graph([{ ...step, onFailure: { action: 'fail' } }], takes({ text: 'string' })), {
      inputs: { text: 'x'.repeat(3_000_000) },
    });
    expect(ended).toMatchObject({ status: 'failed', errorJson: { category } });
  });
});

test('a secret reaches its effects, and no history, table, log or reply; nor does a callback token', async () => {
  const [key, copy] = ['${secrets.KEY}', join(service.work, 'secret')];
  site.routes[`/leak/${encodeURIComponent(secret)}`] = (request, response) => sendJson(response, request, 500);
  const started = await run(
    graph([
      command('shell', `printf %s "$KEY" | tee ${copy}; echo ${key} \${callbacks.hold.url} >&2`, {
        inputs: { env: { KEY: key } },
      }),
      tool('mcp', 'mock.echo', 'call', { key }),
      wait('hold'),
      http('leak', { url: `${site.url}/leak/${key}`, query: { key }, headers: { 'X-Key': key } }),
    ]),
  );
  const { callbackUrl, callbackToken } = await openWait(started);
  await post(callbackUrl);
  expect((await settled(started)).errorJson).toMatchObject({
    category: 'http_error',
    message: expect.stringContaining('/leak/'),
  });
  expect(readFileSync(copy, 'utf8')).toBe(secret);
  const sent = site.requests.find(({ path }) => path.startsWith('/leak/'));
  expect(new URL(sent.path, site.url).searchParams.get('key')).toBe(secret);

  const { stdout } = await service.temporal(['workflow', 'show', '-w', started.runUlid, '-o', 'json']);
  const history = [...stdout.matchAll(/"data": "(.*?)"/g)].map(([, data]) => Buffer.from(data, 'base64')).join();
  expect(history).toContain('/leak/');
  const replies = JSON.stringify([
    await read(started, { includeSteps: true, includeWaits: true }),
    await eventsOf(started),
  ]);
  // The ends of the secret read the same however it is escaped or encoded.
  const traces = ['zq7"', 'zq7\\', 'zq7%', '=Lm4', '%3DLm4', callbackToken];
  for (const trace of traces)
    for (const text of [history, stdout, replies, service.log]) expect(text).not.toContain(trace);
  expect(await tablesMentioning(service, ...traces)).toEqual([]);

  service.writeSecrets({ KEY: 'replaced-key' });
  expect((await retry(started, 'leak')).run.status).toBe('completed');
  expect(site.requests.at(-1).headers['x-key']).toBe('replaced-key');
});
