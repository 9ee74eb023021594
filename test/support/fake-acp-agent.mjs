// A coding agent that speaks the Agent Client Protocol and does what its prompt's line `DO [steps]` says.
// It keeps its sessions in FAKE_DIR, and notes there, in events.jsonl, what it sees.
// FAKE_CONTINUES is `load`, `resume` or neither.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';

const { FAKE_DIR: folder, FAKE_CONTINUES: continues, HOLDFAST_RUN_ID: run } = process.env;
const cancels = new EventEmitter();
const options = ['allow_always', 'allow_once', 'reject_once'].map((kind) => ({ kind, optionId: kind, name: kind }));
let setting;

function note(event, facts = {}) {
  appendFileSync(join(folder, 'events.jsonl'), `${JSON.stringify({ event, run, pid: process.pid, ...facts })}\n`);
}

function reopen(event, params) {
  if (!existsSync(join(folder, params.sessionId))) throw acp.RequestError.resourceNotFound(params.sessionId);
  setting = params;
  note(event, params);
}

/** It gives up on the call when the file `giveUpAt` appears. */
async function callTool({ call: name, input, giveUpAt }) {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
  const [{ command, args }] = setting.mcpServers;
  const client = new Client({ name: 'fake-agent', version: '1' });
  await client.connect(new StdioClientTransport({ command, args }));
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const patience = new AbortController();
  const watch = setInterval(() => giveUpAt && existsSync(giveUpAt) && patience.abort(), 50);
  await client.callTool({ name, arguments: input }, undefined, { signal: patience.signal }).then(
    ({ content, isError }) => note('called', { name, tools, isError, text: content[0].text }),
    () => note('gave up'),
  );
  clearInterval(watch);
  await client.close();
}

function speakerOf(client, sessionId) {
  const update = (sessionUpdate, fields) =>
    client.notify('session/update', { sessionId, update: { sessionUpdate, ...fields } });
  return { update, say: (text) => update('agent_message_chunk', { content: { type: 'text', text } }) };
}

async function takeTurn({ params: { sessionId, prompt }, client }) {
  const { text } = prompt[0];
  const { update, say } = speakerOf(client, sessionId);
  note('prompt', { sessionId, text, cwd: process.cwd() });
  for (const step of JSON.parse(/^DO (.*)$/m.exec(text)?.[1] ?? '[]')) {
    if (step.when && !text.includes(step.when)) continue;
    if (step.unless && existsSync(step.unless)) continue;
    if (step.ask) {
      const toolCallId = randomUUID();
      await update('tool_call', { toolCallId, kind: step.ask, title: step.title ?? step.ask, rawInput: step.input });
      const asked = { sessionId, toolCall: { toolCallId }, options };
      const { outcome } = await client.request('session/request_permission', asked);
      note('permission', { kind: step.ask, answer: outcome.optionId ?? outcome.outcome });
      const isAllowed = outcome.optionId?.startsWith('allow');
      await update('tool_call_update', { toolCallId, status: isAllowed ? 'completed' : 'failed' });
      if (!isAllowed) continue;
    }
    if (step.recall) await say(readFileSync(join(folder, sessionId), 'utf8'));
    if (step.remember) writeFileSync(join(folder, sessionId), step.remember);
    if (step.write) writeFileSync(step.write, step.text ?? '');
    if (step.call) await callTool(step);
    for (const character of step.say ?? (step.sayVariable ? process.env[step.sayVariable] : '')) await say(character);
    for (let said = 0; said < step.sayKiB; said += 64) await say('x'.repeat(64 * 1024));
    if (step.crash) {
      console.error('segmentation fault');
      process.exit(139);
    }
    if (step.hang) {
      note('hanging');
      await once(cancels, 'cancel');
      return { stopReason: 'cancelled' };
    }
    if (step.stop) return { stopReason: step.stop };
  }
  return { stopReason: 'end_turn' };
}

acp
  .agent({ name: 'fake-agent' })
  .onRequest('initialize', () => ({
    protocolVersion: acp.PROTOCOL_VERSION,
    agentCapabilities: {
      loadSession: continues === 'load',
      sessionCapabilities: continues === 'resume' ? { resume: {} } : {},
    },
  }))
  .onRequest('session/new', ({ params }) => {
    const sessionId = randomUUID();
    writeFileSync(join(folder, sessionId), '');
    reopen('new', { ...params, sessionId });
    return { sessionId };
  })
  .onRequest('session/load', async ({ params, client }) => {
    reopen('load', params);
    await speakerOf(client, params.sessionId).say('Said in an earlier turn.');
    return {};
  })
  .onRequest('session/resume', ({ params }) => reopen('resume', params) ?? {})
  .onRequest('session/prompt', takeTurn)
  .onNotification('session/cancel', () => {
    note('cancel');
    cancels.emit('cancel');
  })
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
