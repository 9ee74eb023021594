import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, vi } from 'vitest';
import { processTable } from '../../dist/activities/processes/process-table.js';
import { Supervisor } from '../../dist/activities/processes/supervisor.js';
import { fillSecrets } from '../../dist/activities/redaction.js';
import { StepFailure } from '../../dist/interpreter/failure.js';

/** What an effect needs around it. Built code is used, because the supervisor forks a file of it. */
export function workbench() {
  vi.setConfig({ testTimeout: 30_000 });
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'holdfast-effects-')));
  const supervisor = new Supervisor(join(home, 'groups'));
  const config = { inheritEnv: [], connections: {} };
  const secrets = {};
  const settings = { home, config: () => config, secret: (name) => secrets[name] };
  afterAll(async () => {
    await supervisor.close();
    rmSync(home, { recursive: true, force: true });
  });

  const context = (overrides = {}) => ({
    runId: 'run-1',
    cwd: home,
    path: 'deploy[3].done',
    idempotencyKey: 'key-1',
    signal: new AbortController().signal,
    log() {},
    fillSecrets: (text) => fillSecrets(text, settings.secret),
    ...overrides,
  });
  /** A thrown `StepFailure` becomes a failed result, as in the runner. */
  const run = (effect, args, overrides = {}) =>
    effect.run(args, context(overrides)).catch((thrown) => {
      if (thrown instanceof StepFailure) return { status: 'failed', error: thrown.error };
      throw thrown;
    });
  return { home, supervisor, config, secrets, settings, context, run };
}

export function failure(category: string, message: RegExp, extra = {}) {
  return { status: 'failed', error: { category, message: expect.stringMatching(message), ...extra } };
}

export function until<T>(condition: () => T) {
  return vi.waitUntil(condition, { timeout: 20_000, interval: 10 });
}

/** Waits for the file to hold a whole line. */
export function lineOf(path: string) {
  return until(() => existsSync(path) && readFileSync(path, 'utf8').match(/^(.+)\n/)?.[1]);
}

export function isGroupAlive(group: number | string) {
  return processTable.membersOf(Number(group)).length > 0;
}
