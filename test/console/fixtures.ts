import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { Json } from '../support/mcp-client.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

export const unique = (name: string) => `${name}-${randomUUID().slice(0, 8)}`;

export function gate(humanGate: Json, fields: object = {}) {
  const expected = [humanGate.questions ? 'answered' : 'approved', 'rejected'];
  const waitsFor = { kind: 'workflow_input', expected, authorizedHandles: ['${runtime.actorHandle}'] };
  return { key: 'ask', name: 'Ask', kind: 'human_gate', humanGate, waitsFor, ...fields };
}

export function command(key: string, text: string, fields: object = {}) {
  return { key, name: key, kind: 'tool', tool: { id: 'command', action: 'run' }, inputs: { command: text }, ...fields };
}

export function graph(steps: object[], fields: object = {}) {
  const key = unique('test');
  return { schemaVersion: 1, workflow: { key, name: key, version: '1.0.0', steps, ...fields } };
}

export const pipeline = (steps: object[], fields: object = {}) => ({ name: unique('test'), steps, ...fields });

export function fixturesOf(service: TestService) {
  async function must(reply: Promise<Json>) {
    expect((await reply).error).toBeUndefined();
    return reply;
  }
  const read = (runUlid: string) =>
    must(service.pm('get_run', { runUlid, includeWaits: true, includeAcceptedInputs: true }));
  const reaches = (runUlid: string, status: string) =>
    until(async () => {
      const reply = await read(runUlid);
      expect(reply.run.status).toBe(status);
      return reply;
    });
  const save = async (definitionJson: object) =>
    (await must(service.pm('save_definition', { definitionJson }))).definition;

  return {
    must,
    read,
    reaches,
    save,
    /** Gives the run's id once it has the status. */
    async start(definition: object, status: string, args: object = {}): Promise<string> {
      const { workflowKey } = await save(definition);
      const { runUlid } = (await must(service.pm('start', { workflowKey, ...args }))).run;
      await reaches(runUlid, status);
      return runUlid;
    },
    token: async (access: string, name = unique(access)): Promise<string> =>
      (await must(service.api('admin', { action: 'create_token', name, access }))).token,
    link: async (token?: string, runUlid?: string): Promise<string> =>
      (await must(service.api('admin', { action: 'console_link', runUlid }, token))).url,
  };
}
