import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { callTool, httpError, useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { crewOf, effectLog, held, historyOf, noteServer, refusal, unique } from './crew.js';

const secret = 'hunter2/"key"';
const model = useMockModel();
const service = useService(() => ({
  config: {
    models: {
      ...model.models,
      keyless: { provider: 'anthropic', model: 'm', baseUrl: 'http://127.0.0.1:1', apiKey: '${{ secrets.UNSET }}' },
    },
    connections: { desk: mockMcpStdio(), pad: noteServer },
  },
  secrets: { X: secret, A: 'xt', B: 'll', C: 'or', D: 'us' },
}));
const crew = crewOf(service);

function run(steps: object[], more: object = {}, args: object = {}) {
  const workflow = unique('pipeline');
  mkdirSync(join(service.home, 'workflows'), { recursive: true });
  writeFileSync(join(service.home, 'workflows', `${workflow}.json`), JSON.stringify({ steps, ...more }));
  return service.gc('run', { workflow, ...args });
}

const schema = { type: 'object', properties: { ok: { type: 'boolean' } }, required: ['ok'] };
const failedWith = (category: string, message = /./) => ({
  status: 'failed',
  error: { category, message: expect.stringMatching(message) },
});

test.concurrent('prompt gives up after six tries, and does not quote its key', async () => {
  const prompt = unique('prompt');
  const calls = model.script(prompt, httpError(503, { message: 'No luck for literal-openai-key.' }));
  expect(await run([{ prompt, model: 'openai' }])).toMatchObject(
    failedWith('model_unavailable', /6 times.*No luck for \[redacted]/),
  );
  expect(calls).toHaveLength(6);
});

describe.concurrent.each(['default', 'openai', 'anthropic'])('prompt on the %s model', (modelKey) => {
  const ask = (prompt: string, more: object = {}) => run([{ prompt, model: modelKey, ...more }]);

  test('gives the text of one call', async () => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, 'Grüße 😀');
    expect(await ask(prompt, { system: 'Be kind.' })).toMatchObject({ status: 'complete', result: 'Grüße 😀' });
    expect(calls).toMatchObject([{ prompt, system: 'Be kind.', tools: [], model: model.models[modelKey].model }]);
  });

  test('recovers from a 503, and waits as a 429 tells it to', async () => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, httpError(503), httpError(429, { retryAfter: 2 }), 'At last.');
    expect(await ask(prompt)).toMatchObject({ status: 'complete', result: 'At last.' });
    expect(calls).toHaveLength(3);
    expect(calls[2].at).toBeGreaterThanOrEqual(calls[1].at + 2000);
  });

  test('asks for a shorter reply where the server refuses the length', async () => {
    const prompt = unique('prompt');
    const message = {
      default: "This model's maximum context length is 8192 tokens. However, you requested 16400 tokens.",
      openai: 'max_output_tokens is too large: 16384.',
      anthropic: 'max_tokens: 16384 > 4096, which is the maximum allowed number of output tokens.',
    }[modelKey];
    const calls = model.script(prompt, ({ maxTokens = 0 }) =>
      maxTokens > 4096 ? httpError(400, { message }) : 'Short.',
    );
    expect(await ask(prompt)).toMatchObject({ status: 'complete', result: 'Short.' });
    expect(calls.map(({ maxTokens }) => maxTokens)).toEqual([16_384, 8192, 4096]);
  });

  test.each([400, 401])('tries a %i once, even where the step has retries', async (status) => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, httpError(status));
    expect(await ask(prompt, { retry: 3 })).toMatchObject(failedWith('model_failed', new RegExp(`${status}`)));
    expect(calls).toHaveLength(1);
  });

  test.each([
    ['cut off', { content: '{"ok": true}', finishReason: 'length' }, 'output_truncated'],
    [
      'refused',
      { content: '{"ok": true}', finishReason: modelKey === 'anthropic' ? 'refusal' : 'content_filter' },
      'model_refused',
    ],
    ['empty', { content: ' ' }, 'output_empty'],
  ])('takes no reply that is %s for a result', async (_, answer, category) => {
    const prompt = unique('prompt');
    model.script(prompt, answer);
    expect(await ask(prompt, { schema })).toMatchObject(failedWith(category));
  });
});

describe('prompt', () => {
  test.each([
    ['```json\r\n{"ok": true}\r\n```\n', 1],
    ['\ufeff```\n{"ok": true}\n```', 1],
    ['Sure! {"ok": false} MARK', 2],
    ['{"ok": fal MARK', 2],
  ])('with a schema, turns %j into a checked object', async (answer, callCount) => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, answer.replace('MARK', prompt), '{"ok": true}');
    expect(await run([{ prompt, schema }])).toMatchObject({ status: 'complete', result: { ok: true } });
    expect(calls).toHaveLength(callCount);
  });

  test('fails where the repair is no better, and what follows does not run', async () => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, `Here: {"ok": true} ${prompt}`);
    const reply = await run([
      { id: 'check', prompt, schema },
      { if: 'steps.check.ok', set: 'went on' },
    ]);
    expect(reply).toMatchObject(failedWith('output_validation_failed', /not JSON/));
    expect(calls).toHaveLength(2);
  });

  test('gives up on a server that refuses even the shortest reply', async () => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, httpError(400, { message: 'This exceeds the maximum context length.' }));
    expect(await run([{ prompt, retry: 3 }])).toMatchObject(failedWith('model_failed', /maximum context length/));
    expect(calls.map(({ maxTokens }) => maxTokens)).toEqual([16_384, 8192, 4096, 2048, 1024]);
  });

  test('fails with a short message where the server gives one of 3 MB', async () => {
    const prompt = unique('prompt');
    model.script(prompt, httpError(400, { message: 'x'.repeat(3_000_000) }));
    expect(await run([{ prompt }])).toMatchObject(failedWith('model_failed', /^.{0,2000}$/s));
  });

  test('gives up on a wait that its time does not allow', async () => {
    const prompt = unique('prompt');
    const calls = model.script(prompt, httpError(429, { retryAfter: 86_400 }));
    expect(await run([{ prompt }])).toMatchObject(failedWith('model_unavailable', /86400 s.*429/));
    expect(calls).toHaveLength(1);
  });

  test('times out, and a retry is a new call', async () => {
    const [prompt, never] = [unique('prompt'), held()];
    model.script(prompt, never.answer, 'Second.');
    expect(await run([{ prompt, timeout: '2s', retry: { attempts: 5, delay: '10ms' } }])).toMatchObject({
      result: 'Second.',
    });
    never.release('Too late.');
  });

  test('passes on unchanged what looks like a template, from an input, a model and a callback', async () => {
    const text = `${unique('text')} \${workflow.inputs.x} \${{ secrets.X }} {{callback_url}} $& $1`;
    const calls = model.script(text, ({ prompt }) => prompt);
    const steps = [
      { id: 'hook', wait: {} },
      { id: 'one', prompt: '${{ params.x }}|${{ steps.hook.payload }}' },
      { id: 'two', dispatch: (await crew.agent()).handle, task: '${{ steps.one }}' },
    ];
    const waiting = await run(steps, { params: { x: { type: 'string' } } }, { params: { x: text } });
    const [url] = JSON.stringify(waiting.waiting_on).match(/http[^"]*hfcb_[\w-]+/) ?? [''];
    await fetch(url, { method: 'POST', body: text });
    expect((await service.gc('wait', { execution_id: waiting.execution_id })).result).toBe(`${text}|${text}`);
    expect(calls.map(({ prompt }) => prompt)).toEqual(Array(2).fill(`${text}|${text}`));
  });

  test.each([
    [{ prompt: 'Hi.', model: 'strong' }, /no model "strong".*config\.yaml:\nmodels:\n {2}strong: /s],
    [{ prompt: 'Hi.', model: 'keyless' }, /secrets\.env:\nUNSET=/],
    [{ dispatch: 'nobody', task: 'Hi.' }, /no Agent "nobody"/],
  ])('%j is refused before anything runs', async (step, message) => {
    const log = effectLog(service);
    expect(await run([{ shell: `echo ran > ${log.file}` }, step])).toMatchObject(refusal('preflight_failed', message));
    expect(log.lines()).toEqual([]);
  });
});

describe.concurrent.each(['prompt', 'dispatch'])('the policy of a %s step', (kind) => {
  const stepOf = async (text: string) =>
    kind === 'prompt' ? { prompt: text } : { dispatch: (await crew.agent()).handle, task: text };

  test('times out, and on_error lets the run go on', async () => {
    const [text, never] = [unique('text'), held()];
    model.script(text, never.answer);
    const step = { ...(await stepOf(text)), timeout: '300ms' };
    expect(await run([step])).toMatchObject(failedWith('timeout'));
    expect((await run([{ ...step, on_error: 'continue' }, { set: 'went on' }])).result).toBe('went on');
    never.release('Too late.');
  });

  test('retries with a new call', async () => {
    const text = unique('text');
    model.script(text, ' ', 'Second.');
    expect((await run([{ ...(await stepOf(text)), retry: { attempts: 2, delay: '10ms' } }])).result).toBe('Second.');
  });
});

describe('dispatch', () => {
  test('runs an Agent with its tools, and one session name is one conversation within the run', async () => {
    const instructions = unique('instructions');
    const { handle } = await crew.agent({ instructions, connections: [{ name: 'desk', tools: ['echo'] }] });
    const answer = ({ prompt, results }) =>
      prompt === 'Look.' && results.length === 0
        ? callTool('echo', { found: 42 })
        : prompt === 'Judge.'
          ? '{"ok":true}'
          : 'Seen.';
    const calls = model.script(instructions, answer);
    const steps = [
      { dispatch: handle, task: 'Look.', session: 'main' },
      { dispatch: handle, task: 'Aside.' },
      { dispatch: handle, task: 'Judge.', session: 'main', schema },
    ];
    for (const _ of ['first run', 'second run']) expect((await run(steps)).result).toEqual({ ok: true });
    expect(calls.map(({ text }) => text.includes('{"found":42}'))).toEqual([
      false,
      true,
      false,
      true,
      false,
      true,
      false,
      true,
    ]);
  });

  test('gives the steps that share a session one turn at a time', async () => {
    const [instructions, first] = [unique('instructions'), held()];
    const { id, handle } = await crew.agent({ instructions });
    const calls = model.script(instructions, first.answer, 'Later.');
    const reply = run([
      { each: '[1, 2, 3]', concurrency: 3, steps: [{ dispatch: handle, task: 'Item ${{ item }}.', session: 's' }] },
    ]);
    await until(
      async () =>
        (await crew.readWork('list_runs', { agentId: id, status: 'queued' })).runs.length === 2 && calls.length === 1,
    );
    first.release('First.');
    expect((await reply).result.toSorted()).toEqual(['First.', 'Later.', 'Later.']);
    expect(calls.map(({ text }) => text.match(/Item/g)?.length)).toEqual([1, 2, 3]);
  });

  test('gives the tool calls of a list that starts over idempotency keys of their own', async () => {
    const instructions = unique('instructions');
    const connections = [{ name: 'desk', tools: ['identify'], allow: ['identify'] }];
    const { handle } = await crew.agent({ instructions, connections });
    const calls = model.script(instructions, ({ results }) => (results.length === 0 ? callTool('identify') : 'Done.'));
    const inner = { branch: [{ if: 'true', steps: [{ dispatch: handle, task: 'Go.' }] }] };
    await run([{ each: [1], retry: { attempts: 2, delay: 0 }, steps: [inner, { fail: 'Again.' }] }]);
    const keys = calls
      .flatMap(({ results }) => results)
      .map((text) => JSON.parse(text).meta['holdfast/idempotencyKey']);
    expect([keys.length, new Set(keys).size]).toEqual([2, 2]);
  });

  test('is not misled by secrets that are parts of the words that it acts on', async () => {
    const instructions = unique('instructions');
    const { handle } = await crew.agent({ instructions, connections: [{ name: 'desk', tools: ['echo'] }] });
    const calls = model.script(instructions, callTool('echo', { n: 1 }), 'Fine.', ' ');
    const step = { dispatch: handle, task: [...'ABCD'].map((name) => `\${{ secrets.${name} }}`).join(' ') };
    expect(await run([step])).toMatchObject({ status: 'complete', result: 'Fine.' });
    expect(calls[1].results).toEqual(['{"n":1}']);
    expect(await run([step])).toMatchObject(failedWith('output_empty'));
  });

  test('takes a secret in its task to the model and the tool, and to no store or history', async () => {
    const [instructions, log] = [unique('instructions'), effectLog(service)];
    const { handle } = await crew.agent({ instructions, connections: [{ name: 'pad', allow: ['note'] }] });
    const calls = model.script(
      instructions,
      ({ prompt }) => callTool('note', { file: log.file, text: prompt }),
      `I used ${secret}.`,
    );
    const reply = await run([{ dispatch: handle, task: 'Use ${{ secrets.X }}.' }]);
    expect(reply.result).toBe('I used [redacted].');
    expect(calls[1]).toMatchObject({ prompt: `Use ${secret}.`, results: [`Noted: Use ${secret}.`] });
    expect(log.lines()).toEqual([`Use ${secret}.`]);
    const databases = readdirSync(service.home, { recursive: true, encoding: 'utf8' }).filter((name) =>
      /\.(db|sqlite)(-wal)?$/.test(name),
    );
    const kept = databases.map((name) => readFileSync(join(service.home, name), 'latin1')).join();
    expect(databases).not.toEqual([]);
    expect(kept + service.log + (await historyOf(service, reply.execution_id))).not.toMatch(/hunter2|literal-\w+-key/);
  });
});
