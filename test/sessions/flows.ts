import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { must, unique } from '../agents/crew.js';
import type { Json } from '../support/mcp-client.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

export const git = (cwd: string, ...args: string[]) =>
  execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], { cwd })
    .toString()
    .trim();

/** Makes `folder` a repository with one commit, on the branch `main`. */
export function initRepository(folder: string): string {
  mkdirSync(join(folder, 'src'), { recursive: true });
  writeFileSync(join(folder, 'src', 'answer.txt'), '41\n');
  git(folder, 'init', '--quiet', '--initial-branch=main');
  git(folder, 'add', 'src');
  git(folder, 'commit', '--quiet', '--no-gpg-sign', '--message=First');
  return folder;
}

export const sessionOf = (key: string) => `\${steps.${key}.outputs.session.sessionUlid}`;
export const expecting = (...expected: string[]) => ({ waitsFor: { kind: 'workflow_input', expected } });
export const reviewed = expecting('review_approved', 'review_changes_requested');

export const launch = (key: string, fields: object, more: object = {}) => ({
  key,
  kind: 'session',
  session: { action: 'launch_prompt', ...fields },
  ...more,
});

export const input = (key: string, sessionUlid: string, prompt: string, more: object = {}) => ({
  key,
  kind: 'session',
  session: { action: 'input', sessionUlid, prompt },
  ...more,
});

export const tool = (key: string, id: string, action: string, inputs: object) => ({
  key,
  kind: 'tool',
  tool: { id, action },
  inputs,
});

/** A definition whose steps run in order, and whose outputs are those of its steps, by key. */
export function definitionOf(steps: Json[]): string {
  const byKey = (entryOf: (key: string) => unknown) => Object.fromEntries(steps.map(({ key }) => [key, entryOf(key)]));
  const workflow = {
    key: unique('flow'),
    name: 'Flow',
    version: '1.0.0',
    outputs: byKey(() => ({ type: 'object' })),
    outputMappings: byKey((key) => `\${steps.${key}.outputs}`),
    steps: steps.map((step, index) => ({ name: step.key, needs: index ? [steps[index - 1].key] : [], ...step })),
  };
  return JSON.stringify({ schemaVersion: 1, workflow });
}

export function flowsOf(service: TestService) {
  const flows = {
    async agent(fields: object = {}): Promise<string> {
      const operation = { kind: 'create', name: unique('agent'), instructions: 'Be careful.', ...fields };
      return must(await service.call('crewhelm_change_agents', { operation })).agent.handle;
    },
    async save(definitionYaml: string): Promise<string> {
      return must(await service.pm('save_definition', { definitionYaml })).definition.workflowKey;
    },
    /** Gives the run once it has stopped or needs an answer, or at once with `waitSeconds: 0`. */
    async start(steps: Json[] | string, fields: object = {}): Promise<Json> {
      const workflowKey = await flows.save(typeof steps === 'string' ? steps : definitionOf(steps));
      return must(await service.pm('start', { workflowKey, waitSeconds: 50, ...fields })).run;
    },
    async outputs(steps: Json[] | string, fields: object = {}): Promise<Json> {
      const run = await flows.start(steps, fields);
      expect(run).toMatchObject({ status: 'completed', errorJson: null });
      return run.outputJson;
    },
    stopped: (runUlid: string): Promise<Json> =>
      until(async () => {
        const { run } = await service.pm('get_run', { runUlid, waitSeconds: 5 });
        return !['pending', 'running', 'waiting'].includes(run.status) && run;
      }),
    decide: async (runUlid: string, outcome: string, fields: object = {}): Promise<Json> =>
      must(await service.api('admin', { action: 'decide', runUlid, outcome, waitSeconds: 50, ...fields })).run,
    retry: async (runUlid: string): Promise<Json> =>
      must(await service.api('admin', { action: 'retry', runUlid, waitSeconds: 50 })).run,
  };
  return flows;
}
