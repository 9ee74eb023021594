import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import type { Json } from './mcp-client.js';

const script = join(import.meta.dirname, 'fake-acp-agent.mjs');

/** A prompt that has the fake agent take these steps. They are listed in fake-acp-agent.mjs. */
export const doing = (...steps: object[]) => `Please.\nDO ${JSON.stringify(steps)}`;

export function useFakeAcpAgent() {
  const folder = mkdtempSync(join(tmpdir(), 'fake-acp-'));
  const file = join(folder, 'events.jsonl');
  writeFileSync(file, '');
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return {
    /** An entry for `models` in config.yaml. */
    model: (continues: 'load' | 'resume' | 'never', env = {}) => ({
      provider: 'acp',
      command: process.execPath,
      args: [script],
      env: { FAKE_DIR: folder, FAKE_CONTINUES: continues, ...env },
    }),
    /** What the agent has noted in a run. */
    events(runUlid: string, ...kinds: string[]): Json[] {
      const lines = readFileSync(file, 'utf8').split('\n').slice(0, -1);
      return lines.map((line) => JSON.parse(line)).filter(({ run, event }) => run === runUlid && kinds.includes(event));
    },
    forget: (sessionId: string) => rmSync(join(folder, sessionId)),
  };
}
