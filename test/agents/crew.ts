import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Callers, Json } from '../support/mcp-client.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

export const unique = (name: string) => `${name}-${randomUUID().slice(0, 8)}`;

export const noteServer = {
  command: process.execPath,
  args: [join(import.meta.dirname, 'note-server.mjs')],
};

export const twoStages = [
  { name: 'Draft', prompt: 'Write a draft.' },
  { name: 'Polish', prompt: 'Polish the draft.' },
];

export const refusal = (code: string, message: RegExp = /./) => ({
  ok: false,
  error: { code, message: expect.stringMatching(message) },
});

export function must(reply: Json): Json {
  expect(reply.error).toBeUndefined();
  return reply;
}

/** The six tools, in the form that the guide uses, and the steps that most tests share. */
export function crewOf({ call }: Pick<Callers, 'call'>) {
  const tool =
    (name: string) =>
    (kind: string, fields: object = {}) =>
      call(`crewhelm_${name}`, { operation: { kind, ...fields } });
  const crew = {
    work: tool('change_work'),
    readWork: tool('inspect_work'),
    agents: tool('change_agents'),
    readAgents: tool('inspect_agents'),
    context: tool('change_context'),
    readContext: tool('inspect_context'),

    agent: async (fields: object = {}) =>
      must(await crew.agents('create', { name: unique('Writer'), instructions: 'Write well.', ...fields })).agent,
    brief: async (content: string) =>
      must(await crew.context('create_brief', { name: unique('Notes'), mediaType: 'text/markdown', content })),
    start: async (agent: Json, objective: string, fields: object = {}) =>
      must(await crew.work('start_workflow', { agent, objective, stages: twoStages, ...fields })).workflow,
    inspect: async ({ workflowId }: Json, fields: object = {}) =>
      must(await crew.readWork('inspect_workflow', { workflowId, ...fields })).workflow,
    when: (workflow: Json, holds: (workflow: Json) => unknown): Promise<Json> =>
      until(async () => {
        const now = await crew.inspect(workflow, { includeDeliverable: true });
        return (holds(now) || now.completedAt) && now;
      }),
    ended: (workflow: Json) => crew.when(workflow, () => false),
    async waiting(workflow: Json) {
      const now = await crew.when(workflow, ({ status }) => status === 'waiting');
      expect(now).toMatchObject({ status: 'waiting', failure: null });
      return now;
    },
    runEnded: (runId: string): Promise<Json> =>
      until(async () => {
        const reply = await crew.readWork('inspect_run', { runId, includeDeliverable: true });
        return reply.run.completedAt && reply;
      }),
  };
  return crew;
}

/** A file for the mock MCP server's `work` tool to write to, and so a count of its effects. */
export function effectLog(service: TestService) {
  const file = join(service.work, unique('effects'));
  return { file, lines: () => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []) };
}

/** The run's Temporal history, with every payload decoded. */
export async function historyOf(service: TestService, runUlid: string): Promise<string> {
  const { stdout, code } = await service.temporal(['workflow', 'show', '--workflow-id', runUlid, '--output', 'json']);
  expect(code).toBe(0);
  const decoded = [...stdout.matchAll(/"data": ?"([\w+/=]+)"/g)].map(([, data]) => Buffer.from(data, 'base64'));
  return [stdout, ...decoded].join('\n');
}

/** A promise and the function that resolves it, to hold a model's answer back. */
export function held<T = string>() {
  let release: (value: T) => void = () => {};
  const promise = new Promise<T>((resolve) => {
    release = resolve;
  });
  return { answer: () => promise, release };
}
