import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import type { Json } from '../support/mcp-client.js';
import { startMockHttp } from '../support/mock-http.js';
import type { TestService } from '../support/service.js';
import { until } from '../support/until.js';

/** A placeholder: `cel('params.x')` is the text `${{ params.x }}`. */
export const cel = (expression: string) => `\${{ ${expression} }}`;

export const uniqueName = () => `w${randomUUID().slice(0, 8)}`;

/** The lines of a file that a step appends to, which is how tests count effects. */
export function linesOf(file: string): string[] {
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : [];
}

export async function post(url: string, body: unknown = {}): Promise<{ status: number; body: Json }> {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body) });
  return { status: response.status, body: await response.json() };
}

/** Call it before `useService`, whose options may then read its URL. */
export function useMockHttp() {
  const mock = {} as Awaited<ReturnType<typeof startMockHttp>>;
  beforeAll(async () => {
    Object.assign(mock, await startMockHttp());
  });
  afterAll(() => mock.close());
  return mock;
}

export function pipelinesOf(service: TestService) {
  /** Puts a file in the home's workflow folder, and gives its name. A list is the steps of a pipeline. */
  function write(pipeline: string | object, name = uniqueName()): string {
    const folder = join(service.home, 'workflows');
    const whole = Array.isArray(pipeline) ? { steps: pipeline } : pipeline;
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `.${name}`), typeof whole === 'string' ? whole : JSON.stringify(whole));
    renameSync(join(folder, `.${name}`), join(folder, `${name}.yaml`));
    return name;
  }

  const run = (pipeline: string | object, args: object = {}) =>
    service.gc('run', { workflow: write(pipeline), timeout: 'none', ...args }, { timeout: 90_000 });

  return {
    write,
    run,
    start: async (pipeline: string | object, args: object = {}): Promise<string> =>
      (await run(pipeline, { ...args, async: true })).execution_id,
    /** A path in the runs' working directory where nothing is yet. */
    newFile: () => join(service.work, uniqueName()),
    /** Waits until the execution has an open wait of that step id or path, and gives it. */
    openWait: (id: string, step: string) =>
      until(async () => {
        const { execution } = await service.gc('show', { id, return: 'summary' });
        return execution.waiting_on?.find(
          (wait: Json) => (wait.path ?? wait.step) === step && /callback|gate/.test(wait.kind),
        );
      }),
    decide: (id: string, outcome: string, more: object = {}) =>
      service.api('admin', { action: 'decide', runUlid: id, outcome, ...more }),
  };
}
