import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Json } from './mcp-client.js';
import type { TestService } from './service.js';
import { until } from './until.js';

/* Graph definitions as objects, and short ways to run them through `pm_workflow`. */

export const unique = (prefix = 'test.flow') => `${prefix}-${randomUUID().slice(0, 8)}`;

/** Each step needs the one before it, unless it has `needs` of its own. */
export function graph(steps: Json[], fields: Json = {}): Json {
  const chained = steps.map((step, index) => ({
    name: step.key,
    needs: index ? [steps[index - 1].key] : [],
    ...step,
  }));
  return { schemaVersion: 1, workflow: { key: unique(), name: 'Test', version: '1.0.0', steps: chained, ...fields } };
}

/** The `outputs` and `outputMappings` of a workflow, from `name: [type, value]`. */
export function gives(outputs: Record<string, [string, Json]>) {
  const mapped = (pick) => Object.fromEntries(Object.entries(outputs).map(([name, pair]) => [name, pick(pair)]));
  return { outputs: mapped(([type]) => ({ type })), outputMappings: mapped(([, value]) => value) };
}

export const takes = (types: Record<string, string>) => ({
  inputs: Object.fromEntries(Object.entries(types).map(([name, type]) => [name, { type }])),
});

export const tool = (key, id, action, inputs = {}, fields = {}) => ({
  key,
  kind: 'tool',
  tool: { id, action },
  inputs,
  ...fields,
});

export const command = (key, text, { inputs = {}, ...fields }: Json = {}) =>
  tool(key, 'command', 'run', { command: text, ...inputs }, fields);

export const http = (key, inputs, fields = {}) => tool(key, 'http', 'request', inputs, fields);

export const wait = (key, { waitsFor = {}, ...fields }: Json = {}) => ({
  key,
  kind: 'await_condition',
  waitsFor: { kind: 'workflow_input', expected: ['done'], ...waitsFor },
  ...fields,
});

export const gate = (key, { humanGate = {}, waitsFor = {}, ...fields }: Json = {}) => ({
  key,
  kind: 'human_gate',
  humanGate: { prompt: 'Go ahead?', ...humanGate },
  waitsFor: {
    kind: 'workflow_input',
    expected: [humanGate.questions ? 'answered' : 'approved', 'rejected'],
    authorizedHandles: ['${runtime.actorHandle}'],
    ...waitsFor,
  },
  ...fields,
});

export const equals = (value, expected, fields = {}) => ({ kind: 'value_equals', value, equals: expected, ...fields });

export const condition = (key, checks, fields = {}) => ({ key, kind: 'condition', checks, ...fields });

/** A step with no effect, which only sets its outputs. */
export const values = (key, outputs = {}, fields = {}) => condition(key, [equals(1, 1)], { outputs, ...fields });

/** Goes back to the step `to` until `value` is the first entry of `domain`. */
export const loop = (key, value, domain, onFailure, fields = {}) =>
  condition(key, [equals(value, domain[0], { domain })], {
    onFailure: { action: 'loop_back', ...onFailure },
    ...fields,
  });

export const child = (key, { workflow }, fields = {}) => ({
  key,
  kind: 'subworkflow',
  workflow: { key: workflow.key, version: workflow.version },
  ...fields,
});

export const forEach = (items, itemName, maxConcurrent = 1) => ({ forEach: { items, itemName, maxConcurrent } });

export function accepted(reply: Json): Json {
  expect(reply.error).toBeUndefined();
  return reply;
}

/** For `toMatchObject`. */
export const refusal = (code: string, message: string | RegExp = /./) => ({
  ok: false,
  error: {
    code,
    message: typeof message === 'string' ? expect.stringContaining(message) : expect.stringMatching(message),
  },
});

export async function post(url: string, body?: Json, contentType?: string) {
  const isRaw = body === undefined || contentType !== undefined || body instanceof FormData;
  const type = isRaw ? contentType : 'application/json';
  const headers = type ? { 'content-type': type } : undefined;
  const response = await fetch(url, { method: 'POST', headers, body: isRaw ? body : JSON.stringify(body) });
  return { status: response.status, ...((await response.json()) as Json) };
}

export function graphRuns(service: TestService) {
  const pm = async (action: string, args: object = {}) => accepted(await service.pm(action, args));
  const waitSeconds = 55;
  const save = async (definitionJson, args = {}) =>
    (await pm('save_definition', { definitionJson, ...args })).definition;
  const read = ({ runUlid }, args = {}) => pm('get_run', { runUlid, ...args });
  const stepsOf = async (run) =>
    Object.fromEntries((await read(run, { includeSteps: true })).steps.map((step) => [step.stepKey, step]));
  return {
    /** Fails the test on a refusal. */
    pm,
    save,
    read,
    stepsOf,
    /** Saves and starts a definition, and gives the run once it has stopped or needs an input. */
    async run(definition, args = {}) {
      const { workflowKey, version } = await save(definition);
      return (await pm('start', { workflowKey, version, waitSeconds, ...args })).run;
    },
    settled: async (run) => (await read(run, { waitSeconds })).run,
    reaches: (run, status: string) =>
      until(async () => {
        const current = (await read(run)).run;
        expect(current).toMatchObject({ status });
        return current;
      }),
    attemptsOf: async (run) =>
      (await read(run, { includeSteps: true })).attempts.map((it) => `${it.stepKey} ${it.attempt} ${it.status}`),
    childrenOf: async (run) => (await read(run, { includeChildren: true })).children.runs,
    openWait: (run, stepKey?: string) =>
      until(async () =>
        (await read(run, { includeWaits: true })).waits.find(
          (it) => it.status === 'waiting' && (stepKey ?? it.stepKey) === it.stepKey,
        ),
      ),
    eventsOf: async ({ runUlid }, ...eventTypes: string[]) =>
      (await pm('events', { runUlid, eventTypes, includePayload: true })).events,
    retry: ({ runUlid }, stepKey: string, expectedAttempt = 1, args = {}) =>
      service.pm('retry_step', { runUlid, stepKey, expectedAttempt, waitSeconds, ...args }),
    decide: ({ runUlid }, outcome: string, args = {}) =>
      service.api('admin', { action: 'decide', runUlid, outcome, waitSeconds, ...args }),
    operator: (action: string, args: object) => service.api('pm_workflow', { action, ...args }),
    /** A client whose token has this access. */
    async clientWith(access: string, name = unique(access)) {
      const { token } = accepted(await service.api('admin', { action: 'create_token', name, access }));
      return service.connect({ token });
    },
    /** The path of a file that does not exist yet. */
    newFile: () => join(service.work, unique('file')),
  };
}

export const linesOf = (file: string) => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []);
