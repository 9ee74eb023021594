// What each provider insists on, checked in the bytes that are sent to it. The mock model lets all of this pass.
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { tablesMentioning } from '../support/graph-store.js';
import type { Json } from '../support/mcp-client.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { crewOf, historyOf } from './crew.js';

const http = await startMockHttp();
afterAll(() => http.close());

const paths = { anthropic: '/messages', openai: '/responses', 'openai-compatible': '/chat/completions' };
const models = Object.fromEntries(
  Object.keys(paths).map((provider) => [provider, { provider, model: 'gpt-6', baseUrl: http.url, apiKey: 'k3y' }]),
);
models['openai-compatible'].baseUrl += '/v1';
const awkward = { command: process.execPath, args: [join(import.meta.dirname, 'awkward-server.mjs')] };
const secret = 'hunter2/"key"';
const astray = { provider: 'openai-compatible', model: 'm', baseUrl: http.url, apiKey: '${{ secrets.KEY }}' };
const service = useService({
  config: { models: { ...models, astray }, connections: { awkward } },
  secrets: { KEY: secret },
});
const crew = crewOf(service);

/** Runs a Workflow of two stages. The server gives these replies in order, and then repeats the last. */
async function converse(model: keyof typeof paths, replies: Json[], fields: object = {}) {
  const sent: Json[] = [];
  http.routes[`/v1${paths[model]}`] = ({ body }, response) => {
    const reply = replies[Math.min(sent.push(JSON.parse(body)), replies.length) - 1];
    sendJson(response, reply, reply.error ? 400 : 200);
  };
  const agent = await crew.agent({ model, connections: [{ name: 'awkward' }], ...fields });
  return { sent, workflow: await crew.ended(await crew.start(agent, 'Find it.')) };
}

const done = { status: 'completed', deliverableContent: 'Done.' };
const usage = { input_tokens: 1, output_tokens: 1 };

describe('Anthropic', () => {
  const reply = (...content: object[]) => ({ type: 'message', content, stop_reason: 'end_turn', usage });
  const thinking = { type: 'thinking', thinking: '', signature: 'signed' };
  const use = { type: 'tool_use', id: 'toolu_1', name: 'find', input: { id: 1 } };
  const answer = reply({ type: 'text', text: 'Done.' });

  test('gets a plain schema, no empty error, and its thinking back for the length of a Run', async () => {
    const { sent, workflow } = await converse('anthropic', [reply(thinking, use), answer]);
    expect(workflow).toMatchObject(done);
    expect(sent[0].tools[0].input_schema).toEqual({
      type: 'object',
      properties: {
        by: { anyOf: [{ const: 'id' }, { const: 'chance' }] },
        id: { type: 'integer' },
        tags: { type: 'array', items: {} },
      },
    });
    expect(sent[0].tools[0].description).toMatch(/^Finds\..*"oneOf".*"required":\["id"]/s);
    expect(sent[1].messages[1].content).toEqual([thinking, use]);
    expect(sent[1].messages[2].content).toMatchObject([{ is_error: true, content: '(No output.)' }]);
    expect(sent[2].messages[1].content).toEqual([use]);
  });

  test('is asked again without the thinking whose signature it refuses', async () => {
    const error = { type: 'invalid_request_error', message: 'Invalid `signature` in `thinking` block.' };
    const { sent, workflow } = await converse('anthropic', [reply(thinking, use), { type: 'error', error }, answer]);
    expect(workflow).toMatchObject(done);
    expect([sent[1], sent[2]].map(({ messages }) => messages[1].content)).toEqual([[thinking, use], [use]]);
  });

  test('is shown no call with a repeated or odd id, an odd name or an input that is no object', async () => {
    const odd = { ...use, id: 'functions.find:0', name: 'awkward.find', input: [1] };
    const { sent } = await converse('anthropic', [reply(use, use, odd), answer]);
    const ids = ['toolu_1', 'renamed_1', 'renamed_2'];
    expect(sent[1].messages[1].content).toEqual([
      use,
      { ...use, id: ids[1] },
      { ...use, id: ids[2], name: 'awkward_find', input: {} },
    ]);
    expect(sent[1].messages[2].content.map(({ tool_use_id }) => tool_use_id)).toEqual(ids);
  });
});

describe('OpenAI', () => {
  const reply = (...output: object[]) => ({ id: 'resp_1', created_at: 1, status: 'completed', output, usage });
  const message = (phase: string, text: string) => {
    const content = [{ type: 'output_text', text, annotations: [] }];
    return { type: 'message', role: 'assistant', id: `msg_${phase}`, phase, content };
  };

  test('stores nothing, keeps optional inputs optional, and gets its reasoning back', async () => {
    const reasoning = { type: 'reasoning', id: 'rs_1', encrypted_content: 'sealed', summary: [] };
    const call = { type: 'function_call', call_id: 'call_1', name: 'find', arguments: '{}' };
    const replies = [
      reply(reasoning, { ...call, id: 'fc_1' }),
      reply(message('commentary', 'Nearly there.'), message('final_answer', 'Done.')),
    ];
    const { sent, workflow } = await converse('openai', replies, { executionLimits: { maxModelTokens: 10 } });
    expect(workflow).toMatchObject(done);
    expect(sent[0]).toMatchObject({ store: false, max_output_tokens: 16, tools: [{ name: 'find', strict: false }] });
    expect(sent[1].input.slice(2)).toMatchObject([reasoning, call, { type: 'function_call_output' }]);
  });
});

describe('a compatible server', () => {
  const reply = (message: object, finish_reason = 'stop') => ({
    choices: [{ message: { role: 'assistant', ...message }, finish_reason }],
  });
  const call = { id: 'functions.find:0', type: 'function', function: { name: 'find', arguments: '{}' } };
  const answer = reply({ content: 'Done.' });

  test('gets back its ids, thought signatures and reasoning_content, and no other reasoning', async () => {
    const signed = { ...call, extra_content: { google: { thought_signature: 'signed' } } };
    const first = { reasoning_content: 'Hm.', tool_calls: [signed] };
    const replies = [reply(first), reply({ reasoning: 'Well.', tool_calls: [call] }), answer];
    const { sent } = await converse('openai-compatible', replies);
    expect(sent).toHaveLength(4);
    for (const { messages } of sent.slice(2)) {
      expect(messages[2]).toEqual({ role: 'assistant', content: null, ...first });
      expect(messages[4]).toEqual({ role: 'assistant', content: null, tool_calls: [call] });
    }
  });

  test('that is not at its baseUrl is named, with the path and its own words, and without the key', async () => {
    http.routes['/chat/completions'] = ({ headers: { authorization = '' } }, response) =>
      sendJson(response, { detail: 'No such route.', authorization, link: encodeURIComponent(authorization) }, 404);
    const { failure, runUlid } = await crew.ended(await crew.start(await crew.agent({ model: 'astray' }), 'Find it.'));
    expect(failure.message).toMatch(/"astray".*404.*No such route.*redacted.*\/chat\/completions.*ends in \/v1/s);
    expect(failure.message + service.log + (await historyOf(service, runUlid))).not.toContain('hunter2');
    expect(await tablesMentioning(service, 'hunter2')).toEqual([]);
  });

  test.each(['error', 'insufficient_system_resource'])('is asked again after a reply that ends in %s', async (why) => {
    const { sent, workflow } = await converse('openai-compatible', [answer, reply({ content: 'Do' }, why), answer]);
    expect(workflow).toMatchObject(done);
    expect(sent).toHaveLength(3);
  });

  test.each([
    ['cut off', reply({ content: 'Do' }, 'model_length')],
    ['refused', reply({ content: null, refusal: 'No.' })],
  ])('gives no result with a reply that is %s', async (_, unusable) => {
    const { workflow } = await converse('openai-compatible', [unusable]);
    expect(workflow).toMatchObject({ completedStages: 0, failure: { code: 'run_failed' } });
  });
});
