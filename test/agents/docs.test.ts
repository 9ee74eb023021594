import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { callTool, useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';

const page = readFileSync(new URL('../../docs/agents.md', import.meta.url), 'utf8');
const [config, pipeline] = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text);
const calls = [...page.matchAll(/(?:with|of) `(crewhelm_\w+)`(?:[^\n]*\n){1,2}\n```json\n(.*?)```/gs)];

const model = useMockModel();
const service = useService(() => ({
  config: config.replace('http://127.0.0.1:11434/v1', model.models.default.baseUrl),
}));

test('the examples of docs/agents.md work as they are written', async () => {
  model.script('Release notes for version 2', 'A draft.', 'Version 2 starts faster.');
  const known: Record<string, unknown> = {};
  const send = ([, tool, text]: string[]) =>
    service.call(tool, JSON.parse(text.replace(/"<(\w+)>"/g, (_, name) => JSON.stringify(known[name]))));
  expect(calls).toHaveLength(5);
  for (const call of calls.slice(0, 3)) {
    const reply = await send(call);
    expect(reply.error).toBeUndefined();
    Object.assign(known, reply, reply.workflow && { workflowId: reply.workflow.workflowId });
  }
  expect((await send(calls[3])).workflow.deliverableContent).toBe('Version 2 starts faster.');

  model.script(
    'Announce build 42',
    callTool('workflow_stage_checkpoint', { state: 'done' }),
    'Green.',
    '{"headline": "Out now"}',
  );
  known.workflowId = (await send(calls[4])).workflow.workflowId;
  expect((await send(calls[3])).workflow.deliverableContent).toEqual({ headline: 'Out now' });

  model.script('Suggest a name', 'Keepsake');
  model.script('Is this a good name? Keepsake', '{"good": true}');
  mkdirSync(join(service.home, 'workflows'), { recursive: true });
  writeFileSync(join(service.home, 'workflows', 'naming.yaml'), pipeline);
  expect((await service.gc('run', { workflow: 'naming' })).result).toEqual({ good: true });
});
