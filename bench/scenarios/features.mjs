import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { report, timesInTurns } from '../measure.mjs';
import { startPlain } from '../plain/interpreter.mjs';
import { fanOut, Rig, times } from '../rig.mjs';

const filesServer = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
const files = { command: process.execPath, args: [filesServer, tmpdir()] };

export async function startInstantModel() {
  const choices = [{ index: 0, finish_reason: 'stop', message: { role: 'assistant', content: 'Done.' } }];
  const answer = JSON.stringify({ id: 'x', choices, usage: { prompt_tokens: 1, completion_tokens: 1 } });
  const server = createServer((request, response) =>
    request.resume().on('end', () => response.setHeader('content-type', 'application/json').end(answer)),
  ).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  return {
    config: { provider: 'openai-compatible', baseUrl, model: 'instant' },
    stop: () => server.close().closeAllConnections(),
  };
}

export default async function features(use) {
  const model = await use(startInstantModel());
  const rig = await use(new Rig({ config: { connections: { files }, models: { default: model.config } } }).start());
  const plain = await use(startPlain(rig.record.temporal.address, files));
  const against = 'plain interpreter';

  await rig.saved({ name: 'child', steps: times(2, () => ({ shell: 'echo hi' })) });
  const children = await rig.saved(fanOut(100, { call: 'child' }));
  const child = times(2, () => ({ command: 'echo hi' }));
  const plainChildren = () => plain.run('interpret', [{ each: { child }, times: 100, concurrency: 16 }]);
  report.faster(
    '100 children of 2 commands, 16 at once',
    await timesInTurns({ rounds: 3 }, children, plainChildren),
    against,
  );

  const tools = await rig.saved({ name: 'tools', steps: times(8, () => ({ tool: 'files.list_allowed_directories' })) });
  const plainTools = () =>
    plain.run(
      'interpret',
      times(8, () => ({ tool: 'list_allowed_directories', with: {} })),
    );
  report.faster('8 MCP tool steps', await timesInTurns({ rounds: 45 }, tools, plainTools), against, 2);

  const operation = (tool, kind, fields) => rig.call(tool, { operation: { kind, ...fields } });
  const { agent } = await operation('crewhelm_change_agents', 'create', { name: 'Bench', instructions: 'Answer.' });
  const stages = times(8, (index) => ({ name: `Stage ${index}`, prompt: 'Go on.' }));
  const staged = async () => {
    const { workflow } = await operation('crewhelm_change_work', 'start_workflow', {
      agent,
      objective: 'Finish.',
      stages,
    });
    assert.equal((await rig.pm('get_run', { runUlid: workflow.runUlid, waitSeconds: 60 })).run.status, 'completed');
  };
  const eightCalls = () =>
    plain.run(
      'interpret',
      times(8, () => ({ get: `${model.config.baseUrl}/chat/completions` })),
    );
  const perStage = (await timesInTurns({ rounds: 21 }, staged, eightCalls)).map((totalMs) => totalMs / 8);
  report.within(
    'An 8-stage Workflow on an instant model: each stage',
    perStage,
    'a bare activity that calls the model',
  );
}
